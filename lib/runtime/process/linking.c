#include "runtime/process/linking.h"

#include "core/format/host_protocol.h"

#include <link.h>
#include <stdlib.h>

/* glibc has made the addresses in a dynamic section absolute, and musl has not. */
static bool needs_library(const Elf64_Dyn *entries, uintptr_t bias)
{
    uintptr_t names = 0;
    for (const Elf64_Dyn *entry = entries; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_STRTAB)
            names = entry->d_un.d_ptr + (entry->d_un.d_ptr < bias ? bias : 0);
    }
    for (const Elf64_Dyn *entry = entries; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_NEEDED && names &&
            strstr((char *)names + entry->d_un.d_val, LIBRARY_PREFIX))
            return true;
    }
    return false;
}

/* A module that holds this very code has the static library. */
static int is_linked(struct dl_phdr_info *module, size_t bytes, void *unused)
{
    (void)bytes, (void)unused;
    if (module->dlpi_name && strstr(module->dlpi_name, LIBRARY_PREFIX))
        return false;
    for (const Elf64_Phdr *part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum;
         part++) {
        uintptr_t start = module->dlpi_addr + part->p_vaddr;
        if ((part->p_type == PT_LOAD && (uintptr_t)is_linked - start < part->p_memsz) ||
            (part->p_type == PT_DYNAMIC && needs_library((const void *)start, module->dlpi_addr)))
            return true;
    }
    return false;
}

bool linking_is_only_preloaded(void)
{
    const char *preloaded = getenv("LD_PRELOAD");
    return preloaded && strstr(preloaded, LIBRARY_PREFIX) && !dl_iterate_phdr(is_linked, NULL);
}
