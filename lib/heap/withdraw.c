#include "heap/withdraw.h"

#include "heap/draw.h"

#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>

struct definition {
    const char *name;
    uintptr_t address;
};

/* glibc has added the module's bias to these addresses, and musl has not. */
static void *table_at(const struct dl_phdr_info *module, uintptr_t address)
{
    return (void *)(address < module->dlpi_addr ? module->dlpi_addr + address : address);
}

/* The loaders pass over a symbol whose value is 0. */
static void clear_value(Elf64_Sym *symbol)
{
    uintptr_t value = (uintptr_t)&symbol->st_value;
    void *page = (void *)(value - value % getauxval(AT_PAGESZ));
    /* The library is linked so that no code shares this page. */
    if (mprotect(page, 1, PROT_READ | PROT_WRITE) == 0) {
        symbol->st_value = 0;
        mprotect(page, 1, PROT_READ);
    }
}

static int withdraw_in(struct dl_phdr_info *module, size_t bytes, void *argument)
{
    const struct definition *ours = argument;
    uintptr_t bias = module->dlpi_addr, tags[DT_JMPREL + 1] = {0};
    (void)bytes;
    for (const Elf64_Phdr *at = module->dlpi_phdr; at < module->dlpi_phdr + module->dlpi_phnum;
         at++) {
        if (at->p_type != PT_DYNAMIC)
            continue;
        for (const Elf64_Dyn *entry = (void *)(bias + at->p_vaddr); entry->d_tag; entry++) {
            if ((size_t)entry->d_tag < COUNT_OF(tags))
                tags[entry->d_tag] = entry->d_un.d_val;
        }
    }
    Elf64_Sym *symbols = table_at(module, tags[DT_SYMTAB]);
    const char *names = table_at(module, tags[DT_STRTAB]);
    const Elf64_Rela *calls = table_at(module, tags[DT_JMPREL]);
    for (size_t i = 0; i < tags[DT_PLTRELSZ] / sizeof *calls; i++) {
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(calls[i].r_info)];
        uintptr_t *slot = (uintptr_t *)(bias + calls[i].r_offset);
        /* A lazy call that has not been made yet points at a stub in its own module's code. */
        bool is_unbound = *slot - bias < calls[i].r_offset && *slot - bias != symbol->st_value;
        if (is_unbound && strcmp(names + symbol->st_name, ours->name) == 0)
            *slot = ours->address;
    }
    if (bias != (uintptr_t)__ehdr_start)
        return 0;
    uint32_t symbol_count = ((const uint32_t *)table_at(module, tags[DT_HASH]))[1];
    for (Elf64_Sym *symbol = symbols; symbol < symbols + symbol_count; symbol++) {
        if (strcmp(names + symbol->st_name, ours->name) == 0)
            clear_value(symbol);
    }
    return 0;
}

void withdraw_symbol(const char *name, void *function)
{
    dl_iterate_phdr(withdraw_in, &(struct definition){name, (uintptr_t)function});
}
