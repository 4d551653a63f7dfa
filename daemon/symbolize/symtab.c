#include "symbolize/symtab.h"

#include "core/util/print.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#ifdef HAVE_LIBDW
#include <demangle.h>
#include <elfutils/libdwfl.h>

#define IDENTITY_BYTES 72

bool symtab_is_possible(void)
{
    return true;
}

static bool is_the_one(Dwfl_Module *module, const struct stat *status, const char *identity)
{
    char found[IDENTITY_BYTES] = "";
    const unsigned char *bytes;
    GElf_Addr where;
    int count = dwfl_module_build_id(module, &bytes, &where);
    for (int i = 0; i < count && 2 * i + 2 < IDENTITY_BYTES; i++)
        print_hex(found + 2 * i, bytes[i], 2);
    if (count <= 0)
        print_file_identity(found, status);
    return strcmp(found, identity) == 0;
}

static void take_symbols(struct symtab *symtab, Dwfl_Module *module)
{
    GElf_Addr bias = 0;
    dwfl_module_getelf(module, &bias);
    for (int i = 0, count = dwfl_module_getsymtab(module); i < count; i++) {
        GElf_Sym entry;
        GElf_Addr address;
        const char *name = dwfl_module_getsym_info(module, i, &entry, &address, NULL, NULL, NULL);
        int type = name ? GELF_ST_TYPE(entry.st_info) : STT_NOTYPE;
        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || !entry.st_size || !entry.st_shndx)
            continue;
        char *copy = strndup(name, strcspn(name, "@"));
        struct symbol *symbol = copy ? array_add(&symtab->symbols) : NULL;
        if (!symbol) {
            free(copy);
            return;
        }
        *symbol = (struct symbol){address - bias, entry.st_size, copy,
                                  (uint32_t)(1000 * strspn(copy, "_") + strlen(copy))};
    }
}

static bool try_file(struct symtab *symtab, const char *path, const char *identity)
{
    static const Dwfl_Callbacks callbacks = {.find_elf = dwfl_build_id_find_elf,
                                             .find_debuginfo = dwfl_standard_find_debuginfo,
                                             .section_address = dwfl_offline_section_address};
    struct stat status;
    /* Opening a device or a pipe could wait, or act. */
    int fd = stat(path, &status) == 0 && S_ISREG(status.st_mode)
                 ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)
                 : -1;
    Dwfl *session = fd >= 0 && fstat(fd, &status) == 0 ? dwfl_begin(&callbacks) : NULL;
    Dwfl_Module *module = session ? dwfl_report_elf(session, path, path, fd, 0, true) : NULL;
    if (!module && fd >= 0)
        close(fd);
    bool is_right = module && dwfl_report_end(session, NULL, NULL) == 0 &&
                    is_the_one(module, &status, identity);
    if (is_right)
        take_symbols(symtab, module);
    dwfl_end(session);
    return is_right;
}

static char *demangled(const char *name)
{
    return cplus_demangle(name, DMGL_AUTO | DMGL_PARAMS | DMGL_ANSI);
}

#else

bool symtab_is_possible(void)
{
    return false;
}

static bool try_file(struct symtab *symtab, const char *path, const char *identity)
{
    (void)symtab;
    (void)path;
    (void)identity;
    return false;
}

static char *demangled(const char *name)
{
    (void)name;
    return NULL;
}

#endif

static int compare_symbols(const void *first, const void *second)
{
    const struct symbol *a = first, *b = second;
    int order = compare_u64(a->address, b->address);
    return order                ? order
           : a->rank != b->rank ? compare_u64(b->rank, a->rank)
                                : strcmp(b->name, a->name);
}

void symtab_open(struct symtab *symtab, const char *path, const char *identity, pid_t pid)
{
    char inside[PATH_BYTES], running[64], debug[PATH_BYTES];
    snprintf(inside, sizeof inside, "/proc/%ld/root%s", (long)pid, path);
    snprintf(running, sizeof running, "/proc/%ld/exe", (long)pid);
    snprintf(debug, sizeof debug, "/usr/lib/debug/.build-id/%.2s/%s.debug", identity,
             identity + strnlen(identity, 2));
    /* libdw would ask the servers named there. */
    unsetenv("DEBUGINFOD_URLS");
    const char *const places[] = {path, pid ? inside : NULL, pid ? running : NULL, debug};
    bool is_plain = identity[0] && !identity[strspn(identity, "0123456789abcdef-")];
    for (size_t i = 0; i < COUNT_OF(places) && is_plain && path[0] == '/'; i++) {
        if (places[i] && try_file(symtab, places[i], identity))
            break;
    }
    if (symtab->symbols.count)
        qsort(symtab->symbols.at, symtab->symbols.count, sizeof(struct symbol), compare_symbols);
}

void symtab_close(struct symtab *symtab)
{
    for (uint32_t i = 0; i < symtab->symbols.count; i++)
        free(symtab->symbols.at[i].name);
    free(symtab->symbols.at);
}

struct symbol *symtab_find(struct symtab *symtab, uint64_t address)
{
    uint32_t low = 0, high = symtab->symbols.count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (symtab->symbols.at[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    struct symbol *symbol = low ? &symtab->symbols.at[low - 1] : NULL;
    if (!symbol || address - symbol->address >= symbol->bytes)
        return NULL;
    char *readable = symbol->name[0] == '_' ? demangled(symbol->name) : NULL;
    if (readable) {
        free(symbol->name);
        symbol->name = readable;
    }
    return symbol;
}
