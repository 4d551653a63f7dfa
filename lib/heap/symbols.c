#include "heap/symbols.h"

#include "heap/draw.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>

struct change {
    const char *name;
    uintptr_t function, hook; /* with no hook, the function is withdrawn */
    bool is_made;             /* in the definition */
};

struct module {
    const struct dl_phdr_info *info;
    uintptr_t bias, tags[DT_JMPREL + 1];
    Elf64_Sym *symbols;
    const char *names;
};

void *symbols_find(void *scope, const char *name)
{
    int saved = errno;
    void *found = dlsym(scope, name);
    dlerror();
    errno = saved;
    return found;
}

/* glibc has added the module's bias to these addresses, and musl has not. */
static void *table_of(const struct module *module, int tag)
{
    uintptr_t address = module->tags[tag];
    return (void *)(address < module->bias ? module->bias + address : address);
}

static const Elf64_Phdr *segment_at(const struct module *module, uint32_t type, uintptr_t address)
{
    const Elf64_Phdr *all = module->info->dlpi_phdr;
    for (const Elf64_Phdr *at = all; at < all + module->info->dlpi_phnum; at++) {
        if (at->p_type == type && (!address || address - module->bias - at->p_vaddr < at->p_memsz))
            return at;
    }
    return NULL;
}

static struct module module_of(const struct dl_phdr_info *info)
{
    struct module module = {info, info->dlpi_addr};
    const Elf64_Phdr *dynamic = segment_at(&module, PT_DYNAMIC, 0);
    for (const Elf64_Dyn *entry = dynamic ? (void *)(module.bias + dynamic->p_vaddr) : NULL;
         entry && entry->d_tag; entry++) {
        if ((size_t)entry->d_tag < COUNT_OF(module.tags))
            module.tags[entry->d_tag] = entry->d_un.d_val;
    }
    module.symbols = table_of(&module, DT_SYMTAB);
    module.names = table_of(&module, DT_STRTAB);
    return module;
}

/* Leaves a page alone that may have code. There is none before the end of the symbols' names. */
static bool store(const struct module *module, uintptr_t *at, uintptr_t value)
{
    uintptr_t page_bytes = getauxval(AT_PAGESZ), page = (uintptr_t)at & -page_bytes;
    const Elf64_Phdr *segment = segment_at(module, PT_LOAD, (uintptr_t)at);
    uintptr_t names_end = (uintptr_t)module->names + module->tags[DT_STRSZ];
    bool is_before_code =
        page + page_bytes <= names_end && segment == segment_at(module, PT_LOAD, names_end - 1);
    if (!segment || (segment->p_flags & PF_X && !is_before_code))
        return false;
    bool is_read_only =
        !(segment->p_flags & PF_W) || segment_at(module, PT_GNU_RELRO, page + page_bytes - 1);
    if (is_read_only && mprotect((void *)page, 1, PROT_READ | PROT_WRITE) != 0)
        return false;
    store_relaxed(at, value);
    if (is_read_only)
        mprotect((void *)page, 1, PROT_READ);
    return true;
}

/* The loaders pass over a symbol whose value is 0. Linkers put the symbols before their names. */
static int change_definition(struct dl_phdr_info *info, size_t bytes, void *argument)
{
    struct change *change = argument;
    struct module module = module_of(info);
    (void)bytes;
    if (!segment_at(&module, PT_LOAD, change->hook ? change->function : (uintptr_t)__ehdr_start))
        return 0;
    const Elf64_Phdr *segment = segment_at(&module, PT_LOAD, (uintptr_t)module.symbols);
    uintptr_t end = segment ? module.bias + segment->p_vaddr + segment->p_memsz : 0;
    end = min_u64(end, (uintptr_t)module.names);
    for (Elf64_Sym *symbol = module.symbols; symbol && (uintptr_t)(symbol + 1) <= end; symbol++) {
        if ((!change->hook || module.bias + symbol->st_value == change->function) &&
            ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_name < module.tags[DT_STRSZ] &&
            strcmp(module.names + symbol->st_name, change->name) == 0) {
            change->is_made =
                store(&module, &symbol->st_value, change->hook ? change->hook - module.bias : 0);
            break;
        }
    }
    return 1;
}

static void change_slots(const struct module *module, const struct change *change, int table,
                         int size)
{
    const Elf64_Rela *uses = table_of(module, table);
    for (size_t i = 0; i < module->tags[size] / sizeof *uses; i++) {
        const Elf64_Sym *symbol = &module->symbols[ELF64_R_SYM(uses[i].r_info)];
        uintptr_t *slot = (uintptr_t *)(module->bias + uses[i].r_offset);
        if (symbol == module->symbols || strcmp(module->names + symbol->st_name, change->name) != 0)
            continue;
        /* A lazy call that has not been made yet points at a stub in its own module's code. */
        bool is_unbound =
            *slot - module->bias < uses[i].r_offset && *slot - module->bias != symbol->st_value;
        if (change->hook ? *slot == change->function : is_unbound)
            store(module, slot, change->hook ? change->hook : change->function);
    }
}

static int change_uses(struct dl_phdr_info *info, size_t bytes, void *argument)
{
    const struct change *change = argument;
    struct module module = module_of(info);
    (void)bytes;
    change_slots(&module, change, DT_JMPREL, DT_PLTRELSZ);
    if (change->hook)
        change_slots(&module, change, DT_RELA, DT_RELASZ);
    return 0;
}

void symbols_withdraw(const char *name, void *function)
{
    struct change change = {name, (uintptr_t)function};
    dl_iterate_phdr(change_uses, &change);
    dl_iterate_phdr(change_definition, &change);
}

void symbols_redirect(const char *name, void *function, void *hook)
{
    struct change change = {name, (uintptr_t)function, (uintptr_t)hook};
    if (function && hook)
        dl_iterate_phdr(change_definition, &change);
    if (change.is_made)
        dl_iterate_phdr(change_uses, &change);
}
