/* libdw's own searches are not used. That for a unit needs .debug_aranges, which clang leaves out.
 * That for scopes skips namespaces, and fails if a function was declared in another unit, as it is
 * under LTO and dwz. */
#include "symbolize/dwarf_lines.h"

#include "symbolize/confine.h"
#include "util/array.h"

#include <dwarf.h>
#include <stdio.h>
#include <sys/stat.h>

#define MOST_NESTED 256

struct die_range {
    Dwarf_Addr start, end;
    Dwarf_Die die;
    uint32_t unit;
};
typedef ARRAY(struct die_range) die_ranges;

struct unit {
    bool is_read, lacks_functions;
    die_ranges functions;
};

struct dwarf_lines {
    const char *path;
    bool has_all_parts, is_roots;
    die_ranges ranges; /* of the units */
    ARRAY(struct unit) units;
};

/* What the linker has discarded is left at address 0. */
static void add_ranges(die_ranges *ranges, Dwarf_Die *die, uint32_t unit)
{
    struct die_range range = {.die = *die, unit};
    Dwarf_Addr base;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &range.start, &range.end)) > 0;) {
        if (range.start > 1 && range.start < range.end && !array_push(ranges, range))
            break;
    }
}

static int compare_starts(const void *first, const void *second)
{
    return compare_u64(((const struct die_range *)first)->start,
                       ((const struct die_range *)second)->start);
}

static void sort_ranges(die_ranges *ranges)
{
    if (ranges->count)
        qsort(ranges->at, ranges->count, sizeof *ranges->at, compare_starts);
}

static int compare_with_range(const void *address, const void *element)
{
    const struct die_range *range = element;
    return *(const Dwarf_Addr *)address < range->start ? -1
                                                       : *(const Dwarf_Addr *)address >= range->end;
}

static struct die_range *find_range(const die_ranges *ranges, Dwarf_Addr address)
{
    return ranges->count ? bsearch(&address, ranges->at, ranges->count, sizeof *ranges->at,
                                   compare_with_range)
                         : NULL;
}

struct dwarf_lines *dwarf_lines_open(Dwarf *dwarf, const char *path, bool has_all_parts,
                                     bool is_roots)
{
    struct dwarf_lines *index = calloc(1, sizeof *index);
    Dwarf_Die die;
    if (!index)
        return NULL;
    *index = (struct dwarf_lines){path, has_all_parts, is_roots};
    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0 &&
                                array_add(&index->units);) {
        if (die.cu)
            add_ranges(&index->ranges, &die, index->units.count - 1);
    }
    sort_ranges(&index->ranges);
    if (index->ranges.count)
        return index;
    dwarf_lines_close(index);
    return NULL;
}

void dwarf_lines_close(struct dwarf_lines *index)
{
    if (!index)
        return;
    for (uint32_t i = 0; i < index->units.count; i++)
        free(index->units.at[i].functions.at);
    free(index->units.at);
    free(index->ranges.at);
    free(index);
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr(die, name, &attribute), &number);
    return number;
}

static char *whole_path(Dwarf_Die *unit, const char *path)
{
    const char *folder = text_of(unit, DW_AT_comp_dir);
    char *whole;
    if (!path || path[0] == '/' || !folder || folder[0] != '/')
        return strdup(path ? path : "");
    return asprintf(&whole, "%s/%s", folder, path) < 0 ? NULL : whole;
}

/* A function may be defined in a namespace, a class or another function. */
static void add_functions(die_ranges *functions, Dwarf_Die *unit)
{
    Dwarf_Die path[MOST_NESTED];
    for (int depth = dwarf_child(unit, path) == 0 ? 0 : -1; depth >= 0;) {
        int tag = dwarf_tag(&path[depth]);
        if (tag == DW_TAG_subprogram)
            add_ranges(functions, &path[depth], 0);
        if (tag != DW_TAG_inlined_subroutine && depth + 1 < MOST_NESTED &&
            dwarf_child(&path[depth], &path[depth + 1]) == 0) {
            depth++;
            continue;
        }
        while (depth >= 0 && dwarf_siblingof(&path[depth], &path[depth]) != 0)
            depth--;
    }
    sort_ranges(functions);
}

static bool is_special_file(const char *module, int length, const char *folder, const char *name)
{
    struct stat status;
    char *path;
    if (asprintf(&path, "%.*s/%s/%s", length, module, folder, name) < 0)
        return true;
    bool is_special = stat(path, &status) == 0 && !S_ISREG(status.st_mode);
    free(path);
    return is_special;
}

/* libdw opens whatever the unit names, and a device or a pipe could wait, or act. It takes a
 * relative name from the module's folder and from the compiler's, which may be relative too. */
static bool may_open_split(const struct dwarf_lines *index, Dwarf_Die *skeleton)
{
    const char *name = text_of(skeleton, DW_AT_dwo_name), *slash = strrchr(index->path, '/');
    const char *folders[] = {"", text_of(skeleton, DW_AT_comp_dir)};
    name = name ? name : text_of(skeleton, DW_AT_GNU_dwo_name);
    bool may_open = name && slash;
    for (size_t i = 0; may_open && i < COUNT_OF(folders) && folders[i]; i++)
        may_open = !is_special_file("", 0, folders[i], name) &&
                   !is_special_file(index->path, (int)(slash - index->path), folders[i], name);
    return may_open;
}

/* With split DWARF the unit in the file is a skeleton, and its functions are in a .dwo file. */
static void read_unit(const struct dwarf_lines *index, struct unit *unit, Dwarf_Die *die)
{
    Dwarf_Die split = {0};
    uint8_t type = 0;
    dwarf_cu_info(die->cu, NULL, &type, NULL, NULL, NULL, NULL, NULL);
    if (type == DW_UT_skeleton && may_open_split(index, die)) {
        confine_lend_capabilities(index->is_roots);
        dwarf_cu_info(die->cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
        confine_lend_capabilities(true);
    }
    if (index->has_all_parts)
        add_functions(&unit->functions, split.cu ? &split : die);
    unit->is_read = true;
    unit->lacks_functions =
        !index->has_all_parts || (type == DW_UT_skeleton && !unit->functions.count);
}

/* Gives how many inlined calls hold the address; the outermost comes first. */
static uint32_t find_calls(Dwarf_Die scope, Dwarf_Addr address, Dwarf_Die calls[MOST_NESTED])
{
    uint32_t count = 0;
    for (bool has_next = dwarf_child(&scope, &scope) == 0; has_next && count < MOST_NESTED;) {
        int tag = dwarf_tag(&scope);
        if ((tag != DW_TAG_inlined_subroutine && tag != DW_TAG_lexical_block) ||
            dwarf_haspc(&scope, address) != 1) {
            has_next = dwarf_siblingof(&scope, &scope) == 0;
            continue;
        }
        if (tag == DW_TAG_inlined_subroutine)
            calls[count++] = scope;
        has_next = dwarf_child(&scope, &scope) == 0;
    }
    return count;
}

static char *function_name(Dwarf_Die *call)
{
    const char *name = text_of(call, DW_AT_linkage_name);
    name = name ? name : text_of(call, DW_AT_name);
    return strdup(name ? name : "(inlined)");
}

uint32_t dwarf_lines_find(struct dwarf_lines *index, uint64_t address,
                          struct source_line lines[MOST_INLINED], enum frame_lack *lack)
{
    struct die_range *range = find_range(&index->ranges, address);
    Dwarf_Line *line = range ? dwarf_getsrc_die(&range->die, address) : NULL;
    Dwarf_Files *files;
    int number;
    if (!line || dwarf_lineno(line, &number) != 0 ||
        dwarf_getsrcfiles(&range->die, &files, NULL) != 0)
        return 0;
    lines[0] = (struct source_line){NULL, whole_path(&range->die, dwarf_linesrc(line, NULL, NULL)),
                                    (uint32_t)number};
    struct unit *unit = &index->units.at[range->unit];
    if (!unit->is_read)
        read_unit(index, unit, &range->die);
    if (unit->lacks_functions)
        *lack = LACK_DEBUG_PART;
    const struct die_range *function = find_range(&unit->functions, address);
    Dwarf_Die calls[MOST_NESTED];
    uint32_t count = 1, depth = function ? find_calls(function->die, address, calls) : 0;
    for (; depth && count < MOST_INLINED; count++) {
        /* If there are too many, the outer ones go, but for the call in the function itself. */
        Dwarf_Die *callee = &calls[--depth], *call = count + 1 < MOST_INLINED ? callee : calls;
        const char *path = dwarf_filesrc(files, number_of(call, DW_AT_call_file), NULL, NULL);
        lines[count - 1].function = function_name(callee);
        lines[count] = (struct source_line){NULL, whole_path(&range->die, path),
                                            (uint32_t)number_of(call, DW_AT_call_line)};
    }
    return count;
}
