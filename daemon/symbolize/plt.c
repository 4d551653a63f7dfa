#include "symbolize/plt.h"

#include <stdio.h>

#define STUB_BYTES 16

/* Linkers lay stubs out in many ways, but each jumps through a slot that has a relocation. */
struct stub {
    uint64_t slot, address;
};

struct stubs {
    ARRAY(struct stub) list;
};

/* `jmp *slot(%rip)`. A stub of eight bytes starts with it. */
static struct stub stub_on_x86(const unsigned char *code, uint64_t address)
{
    int32_t distance;
    memcpy(&distance, code + 2, sizeof distance);
    return (struct stub){code[0] == 0xff && code[1] == 0x25 ? address + 6 + (uint64_t)distance : 0,
                         address % 8 ? address / STUB_BYTES * STUB_BYTES : address};
}

/* `adrp x16, page` and then `ldr x17, [x16, offset]`. */
static struct stub stub_on_arm64(const unsigned char *code, uint64_t address)
{
    uint32_t words[2];
    memcpy(words, code, sizeof words);
    uint64_t pages = (words[0] >> 5 & 0x7ffff) << 2 | (words[0] >> 29 & 3), sign = 1 << 20;
    uint64_t slot = (address / 4096 + (pages ^ sign) - sign) * 4096 + (words[1] >> 10 & 0xfff) * 8;
    bool is_stub = (words[0] & 0x9f00001f) == 0x90000010 && (words[1] & 0xffc003ff) == 0xf9400211;
    return (struct stub){is_stub && address % 4 == 0 ? slot : 0, address};
}

static void find_stubs(struct stubs *stubs, const Elf_Data *code, uint64_t address, bool is_x86)
{
    for (size_t at = 0; code && code->d_buf && at + (is_x86 ? 6 : 8) <= code->d_size; at++) {
        struct stub stub = (is_x86 ? stub_on_x86 : stub_on_arm64)(
            (const unsigned char *)code->d_buf + at, address + at);
        if (stub.slot && !array_push(&stubs->list, stub))
            return;
    }
}

static int compare_slots(const void *first, const void *second)
{
    return compare_u64(((const struct stub *)first)->slot, ((const struct stub *)second)->slot);
}

/* A relocation without a symbol has the address of the function that chooses among several. */
static const char *target_of(Elf *file, const GElf_Shdr *section, const GElf_Rela *relocation,
                             const struct symtab *symtab)
{
    Elf_Scn *symbols = elf_getscn(file, section->sh_link);
    GElf_Shdr header;
    GElf_Sym symbol;
    if (!GELF_R_SYM(relocation->r_info)) {
        const struct symbol *chooser = symtab_find(symtab, (uint64_t)relocation->r_addend);
        return chooser ? chooser->name : NULL;
    }
    return symbols && gelf_getshdr(symbols, &header) &&
                   gelf_getsym(elf_getdata(symbols, NULL), (int)GELF_R_SYM(relocation->r_info),
                               &symbol)
               ? elf_strptr(file, header.sh_link, symbol.st_name)
               : NULL;
}

static void name_stubs(Elf *file, const struct stubs *stubs, const struct symtab *symtab,
                       struct symtab *named)
{
    GElf_Shdr header;
    GElf_Rela relocation;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file, section));) {
        bool is_wanted = gelf_getshdr(section, &header) && header.sh_type == SHT_RELA;
        Elf_Data *data = is_wanted ? elf_getdata(section, NULL) : NULL;
        for (int i = 0; data && gelf_getrela(data, i, &relocation); i++) {
            const struct stub *stub = bsearch(&(struct stub){relocation.r_offset}, stubs->list.at,
                                              stubs->list.count, sizeof *stub, compare_slots);
            const char *target = stub ? target_of(file, &header, &relocation, symtab) : NULL;
            char *name;
            if (!target || asprintf(&name, "%s@plt", target) < 0)
                continue;
            symtab_add(named,
                       (struct symbol){stub->address, STUB_BYTES - stub->address % STUB_BYTES},
                       name, strlen(name));
            free(name);
        }
    }
}

void plt_add_symbols(Elf *file, struct symtab *symtab)
{
    struct stubs stubs = {0};
    struct symtab named = {0};
    GElf_Ehdr program;
    GElf_Shdr header;
    size_t names;
    if (!gelf_getehdr(file, &program) || elf_getshdrstrndx(file, &names) != 0)
        return;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file, section));) {
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(file, names, header.sh_name) : NULL;
        if (name && (strncmp(name, ".plt", strlen(".plt")) == 0 || strcmp(name, ".iplt") == 0))
            find_stubs(&stubs, elf_getdata(section, NULL), header.sh_addr,
                       program.e_machine == EM_X86_64);
    }
    if (stubs.list.count) {
        qsort(stubs.list.at, stubs.list.count, sizeof *stubs.list.at, compare_slots);
        name_stubs(file, &stubs, symtab, &named);
    }
    for (uint32_t i = 0; i < named.symbols.count; i++) {
        const struct symbol *stub = &named.symbols.at[i];
        symtab_add(symtab, *stub, stub->name, strlen(stub->name));
    }
    symtab_sort(symtab);
    symtab_close(&named);
    free(stubs.list.at);
}
