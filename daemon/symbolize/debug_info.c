#include "symbolize/debug_info.h"

#include "core/format/limits.h"
#include "core/util/print.h"
#include "symbolize/plt.h"

#include <demangle.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <stdio.h>
#include <unistd.h>

struct unit_range {
    Dwarf_Addr start, end;
    Dwarf_Die unit;
};

struct debug_info {
    Dwfl *session;
    Dwfl_Module *module;
    GElf_Addr bias;
    char identity[IDENTITY_BYTES];
    int (*open_debug)(const char *identity);
    bool has_asked, has_read_units;
    Dwarf_Addr dwarf_bias;
    /* libdw's own search needs .debug_aranges, which clang leaves out. */
    ARRAY(struct unit_range) units;
};

bool debug_info_is_possible(void)
{
    return true;
}

/* Only the first search is for the module's own debug file. */
static int find_debug_file(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
                           const char *path, const char *link, GElf_Word checksum, char **found)
{
    struct debug_info *file = *context;
    int fd = dwfl_standard_find_debuginfo(module, context, name, base, path, link, checksum, found);
    bool is_own = !file->has_asked &&
                  dwfl_module_build_id(module, &(const unsigned char *){NULL}, &(GElf_Addr){0}) > 0;
    Dwarf_Addr dwarf_bias;
    dwfl_module_info(module, NULL, NULL, NULL, &dwarf_bias, NULL, NULL, NULL);
    file->has_asked = true;
    return fd < 0 && is_own && dwarf_bias == (Dwarf_Addr)-1 ? file->open_debug(file->identity) : fd;
}

static void spell_identity(struct debug_info *file, int fd, bool is_build_id)
{
    const unsigned char *bytes;
    struct stat status;
    int count = is_build_id ? dwfl_module_build_id(file->module, &bytes, &(GElf_Addr){0}) : 0;
    for (int i = 0; i < count && 2 * i + 2 < IDENTITY_BYTES; i++)
        print_hex(file->identity + 2 * i, bytes[i], 2);
    if (count <= 0 && fstat(fd, &status) == 0)
        print_file_identity(file->identity, &status);
}

struct debug_info *debug_info_open(int fd, const char *path, const char *identity,
                                   int (*open_debug)(const char *identity))
{
    static const Dwfl_Callbacks callbacks = {.find_elf = dwfl_build_id_find_elf,
                                             .find_debuginfo = find_debug_file,
                                             .section_address = dwfl_offline_section_address};
    struct debug_info *file = calloc(1, sizeof *file);
    int copy = file && (file->session = dwfl_begin(&callbacks)) ? dup(fd) : -1;
    if (copy >= 0 && !(file->module = dwfl_report_elf(file->session, path, path, copy, 0, true)))
        close(copy);
    if (copy >= 0 && file->module && dwfl_report_end(file->session, NULL, NULL) == 0) {
        void **context;
        dwfl_module_info(file->module, &context, NULL, NULL, NULL, NULL, NULL, NULL);
        *context = file;
        file->open_debug = open_debug;
        dwfl_module_getelf(file->module, &file->bias);
        spell_identity(file, fd, !strchr(identity, '-'));
        if (strcmp(file->identity, identity) == 0)
            return file;
    }
    debug_info_close(file);
    return NULL;
}

void debug_info_close(struct debug_info *file)
{
    if (!file)
        return;
    dwfl_end(file->session);
    free(file->units.at);
    free(file);
}

void debug_info_add_symbols(struct debug_info *file, struct symtab *symtab)
{
    for (int i = 0, count = dwfl_module_getsymtab(file->module); i < count; i++) {
        GElf_Sym entry;
        GElf_Addr address;
        const char *name =
            dwfl_module_getsym_info(file->module, i, &entry, &address, NULL, NULL, NULL);
        int type = name ? GELF_ST_TYPE(entry.st_info) : STT_NOTYPE;
        if ((type == STT_FUNC || type == STT_GNU_IFUNC) && entry.st_size && entry.st_shndx)
            symtab_add(symtab, address - file->bias, entry.st_size, name, strcspn(name, "@"));
    }
    symtab_sort(symtab);
    plt_add_symbols(dwfl_module_getelf(file->module, &file->bias), symtab);
}

static int compare_starts(const void *first, const void *second)
{
    return compare_u64(((const struct unit_range *)first)->start,
                       ((const struct unit_range *)second)->start);
}

/* What the linker has discarded is left at address 0. */
bool debug_info_has_lines(struct debug_info *file)
{
    if (file->has_read_units)
        return file->units.count;
    file->has_read_units = true;
    for (Dwarf_Die *unit = NULL;
         (unit = dwfl_module_nextcu(file->module, unit, &file->dwarf_bias));) {
        struct unit_range range = {.unit = *unit};
        Dwarf_Addr base;
        for (ptrdiff_t at = 0;
             (at = dwarf_ranges(unit, at, &base, &range.start, &range.end)) > 0;) {
            if (range.start > 1 && range.start < range.end && !array_push(&file->units, range))
                break;
        }
    }
    if (file->units.count)
        qsort(file->units.at, file->units.count, sizeof *file->units.at, compare_starts);
    return file->units.count;
}

static int compare_with_range(const void *address, const void *element)
{
    const struct unit_range *range = element;
    return *(const Dwarf_Addr *)address < range->start ? -1
                                                       : *(const Dwarf_Addr *)address >= range->end;
}

static char *whole_path(Dwarf_Die *unit, const char *path)
{
    Dwarf_Attribute attribute;
    const char *folder = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
    char *whole;
    if (!path || path[0] == '/' || !folder || folder[0] != '/')
        return strdup(path ? path : "");
    return asprintf(&whole, "%s/%s", folder, path) < 0 ? NULL : whole;
}

static Dwarf_Word number_of(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr(entry, name, &attribute), &number);
    return number;
}

static char *function_name(Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    const char *name =
        dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));
    name = name ? name : dwarf_diename(function);
    return debug_info_demangle(name ? name : "(inlined)");
}

uint32_t debug_info_lines(struct debug_info *file, uint64_t address,
                          struct source_line lines[MOST_INLINED])
{
    if (!debug_info_has_lines(file))
        return 0;
    Dwarf_Addr wanted = address + file->bias - file->dwarf_bias;
    struct unit_range *range =
        bsearch(&wanted, file->units.at, file->units.count, sizeof *range, compare_with_range);
    Dwarf_Line *line = range ? dwarf_getsrc_die(&range->unit, wanted) : NULL;
    Dwarf_Files *files;
    int number;
    if (!line || dwarf_lineno(line, &number) != 0 ||
        dwarf_getsrcfiles(&range->unit, &files, NULL) != 0)
        return 0;
    uint32_t count = 1;
    lines[0] = (struct source_line){NULL, whole_path(&range->unit, dwarf_linesrc(line, NULL, NULL)),
                                    (uint32_t)number};
    /* The first list leads from an inlined function to where it was defined, not to its caller. */
    Dwarf_Die *innermost = NULL, *scopes = NULL;
    int depth = dwarf_getscopes(&range->unit, wanted, &innermost) > 0
                    ? dwarf_getscopes_die(innermost, &scopes)
                    : 0;
    for (int i = 0; i < depth && count < MOST_INLINED && dwarf_tag(&scopes[i]) != DW_TAG_subprogram;
         i++) {
        if (dwarf_tag(&scopes[i]) != DW_TAG_inlined_subroutine)
            continue;
        const char *path = dwarf_filesrc(files, number_of(&scopes[i], DW_AT_call_file), NULL, NULL);
        lines[count - 1].function = function_name(&scopes[i]);
        lines[count++] = (struct source_line){NULL, whole_path(&range->unit, path),
                                              (uint32_t)number_of(&scopes[i], DW_AT_call_line)};
    }
    free(innermost);
    free(scopes);
    return count;
}

char *debug_info_demangle(const char *name)
{
    const char *suffix = strchrnul(name, '@');
    char *mangled = name[0] == '_' ? strndup(name, (size_t)(suffix - name)) : NULL, *whole;
    char *readable = mangled ? cplus_demangle(mangled, DMGL_AUTO | DMGL_PARAMS | DMGL_ANSI) : NULL;
    if (asprintf(&whole, "%s%s", readable ? readable : name, readable ? suffix : "") < 0)
        whole = NULL;
    free(mangled);
    free(readable);
    return whole;
}
