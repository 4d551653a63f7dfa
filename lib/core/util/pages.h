/* Memory straight from the kernel, which is used only as it is touched. Callers: all that may run
 * in a host. */
#pragma once

#include <errno.h>
#include <sys/mman.h>

/* For a mapping that is new, and best not yet accessible. After the host's mlockall it would be
 * made resident, and count against the host's limit; only locked pages cannot be dropped. */
static inline void pages_disown(void *memory, size_t bytes)
{
    if (madvise(memory, bytes, MADV_DONTNEED) != 0 && errno == EINVAL)
        munlock(memory, bytes);
}

/* Zeroed private memory, or NULL. */
static inline void *pages_map(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    pages_disown(memory, bytes);
    /* One huge page would be more than an idle host needs in all. */
    madvise(memory, bytes, MADV_NOHUGEPAGE);
    /* The mark by which interpose/mlockall.c knows our mappings. For memory that has no file, no
     * reserve and no huge pages, this advice is of no use to anybody else. */
    madvise(memory, bytes, MADV_SEQUENTIAL);
    if (mprotect(memory, bytes, PROT_READ | PROT_WRITE) == 0)
        return memory;
    munmap(memory, bytes);
    return NULL;
}
