/* Memory straight from the kernel, which is used only as it is touched. Callers: all that may run
 * in a host. */
#pragma once

#include <sys/mman.h>

/* Zeroed private memory, or NULL. */
static inline void *pages_map(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    /* One huge page would be more than an idle host needs in all. */
    madvise(memory, bytes, MADV_NOHUGEPAGE);
    return memory;
}
