#include "symbolize/debug_info.h"

#include "core/util/print.h"
#include "symbolize/confine.h"
#include "symbolize/dwarf_lines.h"
#include "symbolize/go_table.h"
#include "symbolize/plt.h"

#include <demangle.h>
#include <elfutils/libdwelf.h>
#include <elfutils/libdwfl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* ELFCOMPRESS_ZSTD, which older headers lack. */
#define COMPRESSED_WITH_ZSTD 2
/* The demangler takes stack in proportion to a name's length. */
#define MOST_MANGLED_BYTES (16 * KIB)

struct debug_info {
    Dwfl *session;
    Dwfl_Module *module;
    GElf_Addr bias;
    char identity[IDENTITY_BYTES];
    int (*ask_parent)(enum child_message what, const char *text);
    bool has_asked, has_sought_lines;
    bool is_roots; /* so the paths in it may be opened with all our rights */
    enum frame_lack lack;
    Dwarf_Addr dwarf_bias;
    struct dwarf_lines *lines;
    Dwarf *shared; /* dwz's part, if libdw has not found it itself */
    int shared_fd;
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
    return fd < 0 && is_own && dwarf_bias == (Dwarf_Addr)-1
               ? file->ask_parent(CHILD_DEBUG_FILE, file->identity)
               : fd;
}

static void spell_build_id(char identity[IDENTITY_BYTES], const unsigned char *bytes, ssize_t count)
{
    for (ssize_t i = 0; i < count && 2 * i + 2 < IDENTITY_BYTES; i++)
        print_hex(identity + 2 * i, bytes[i], 2);
}

static void spell_identity(struct debug_info *file, int fd, bool is_build_id)
{
    const unsigned char *bytes = NULL;
    struct stat status;
    int count = is_build_id ? dwfl_module_build_id(file->module, &bytes, &(GElf_Addr){0}) : 0;
    spell_build_id(file->identity, bytes, count);
    if (count <= 0 && fstat(fd, &status) == 0)
        print_file_identity(file->identity, &status);
}

struct debug_info *debug_info_open(int fd, const char *path, const char *identity,
                                   int (*ask_parent)(enum child_message what, const char *text))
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
        struct stat status;
        file->is_roots = fstat(fd, &status) == 0 && !status.st_uid;
        file->ask_parent = ask_parent;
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
    dwarf_lines_close(file->lines);
    dwfl_end(file->session);
    if (file->shared) {
        dwarf_end(file->shared);
        close(file->shared_fd);
    }
    free(file);
}

/* A hidden function has become local in the link. An old version, and the symbol of an indirect
 * function, stand for another as a weak one does. */
static enum binding binding_of(const GElf_Sym *entry, const char *name)
{
    const char *version = strchr(name, '@');
    if (GELF_ST_BIND(entry->st_info) == STB_WEAK || GELF_ST_TYPE(entry->st_info) == STT_GNU_IFUNC ||
        (version && version[1] != '@'))
        return BINDING_WEAK;
    return GELF_ST_BIND(entry->st_info) == STB_LOCAL &&
                   GELF_ST_VISIBILITY(entry->st_other) == STV_DEFAULT
               ? BINDING_STATIC
               : BINDING_GLOBAL;
}

static bool holds_text(Elf_Scn *section, const char *text)
{
    const Elf_Data *data = elf_getdata(section, NULL);
    return data && data->d_buf && memmem(data->d_buf, data->d_size, text, strlen(text));
}

/* gold, lld and mold can fold functions, and leave their marks. GNU ld does neither. */
static void read_section(struct debug_info *file, Elf_Scn *section, const char *name,
                         struct symtab *symtab)
{
    GElf_Chdr compression;
    if (strcmp(name, ".note.gnu.gold-version") == 0 ||
        (strcmp(name, ".comment") == 0 &&
         (holds_text(section, "LLD") || holds_text(section, "mold"))))
        symtab->folding = FOLDED_BY_LINKER;
    if (gelf_getchdr(section, &compression) && compression.ch_type == COMPRESSED_WITH_ZSTD)
        file->lack = LACK_ZSTD;
    if (strcmp(name, ".go.buildinfo") == 0)
        file->lack = LACK_GO_DEBUG_INFO;
    const Elf_Data *table = strstr(name, ".gopclntab") ? elf_getdata(section, NULL) : NULL;
    if (table && table->d_buf)
        go_table_add_symbols(table->d_buf, table->d_size, symtab);
}

static void read_sections(struct debug_info *file, Elf *elf, struct symtab *symtab)
{
    GElf_Shdr header;
    size_t names = 0;
    elf_getshdrstrndx(elf, &names);
    file->lack = names ? LACK_DEBUG_INFO : LACK_SECTIONS;
    symtab->folding = FOLDED_BY_COMPILER;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        if (name)
            read_section(file, section, name, symtab);
    }
}

/* Static symbols follow that of their source file. */
void debug_info_add_symbols(struct debug_info *file, struct symtab *symtab, struct symtab *unsized)
{
    const char *source = NULL;
    for (int i = 0, count = dwfl_module_getsymtab(file->module); i < count; i++) {
        GElf_Sym entry;
        GElf_Addr address;
        const char *name =
            dwfl_module_getsym_info(file->module, i, &entry, &address, NULL, NULL, NULL);
        int type = name ? GELF_ST_TYPE(entry.st_info) : STT_NOTYPE;
        if (type == STT_FILE)
            source = name[0] ? basename(name) : NULL;
        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || !entry.st_shndx)
            continue;
        struct symbol symbol = {address - file->bias, entry.st_size, binding_of(&entry, name)};
        symtab->has_statics |= symbol.binding == BINDING_STATIC;
        symbol.file = symbol.binding == BINDING_STATIC ? source : NULL;
        symtab_add(symbol.bytes ? symtab : unsized, symbol, name, strcspn(name, "@"));
    }
    symtab_find_namesakes(symtab);
    symtab_find_namesakes(unsized);
    Elf *elf = dwfl_module_getelf(file->module, &file->bias);
    read_sections(file, elf, symtab);
    plt_add_symbols(elf, symtab);
}

enum frame_lack debug_info_lack(const struct debug_info *file)
{
    return file->lack;
}

static bool has_build_id(Dwarf *dwarf, const char *wanted)
{
    char identity[IDENTITY_BYTES] = "";
    const void *bytes = NULL;
    ssize_t count = dwarf ? dwelf_elf_gnu_build_id(dwarf_getelf(dwarf), &bytes) : 0;
    spell_build_id(identity, bytes, count);
    return count > 0 && strcmp(identity, wanted) == 0;
}

/* False if dwz has moved a part to a file that cannot be had. libdw takes any that is at the path.
 */
static bool find_shared_part(struct debug_info *file, Dwarf *dwarf)
{
    char identity[IDENTITY_BYTES] = "";
    const char *path;
    const void *bytes = NULL;
    ssize_t count = dwelf_dwarf_gnu_debugaltlink(dwarf, &path, &bytes);
    spell_build_id(identity, bytes, count);
    if (count <= 0)
        return true;
    confine_lend_capabilities(file->is_roots);
    Dwarf *found = dwarf_getalt(dwarf);
    confine_lend_capabilities(true);
    if (has_build_id(found, identity))
        return true;
    int fd = file->ask_parent(CHILD_SHARED_DEBUG_FILE, path);
    if (fd < 0 && (fd = file->ask_parent(CHILD_DEBUG_FILE, identity)) < 0)
        return false;
    if (!(file->shared = dwarf_begin(file->shared_fd = fd, DWARF_C_READ)))
        close(fd);
    if (!has_build_id(file->shared, identity))
        return false;
    dwarf_setalt(dwarf, file->shared);
    return true;
}

bool debug_info_has_lines(struct debug_info *file)
{
    Dwarf *dwarf =
        file->has_sought_lines ? NULL : dwfl_module_getdwarf(file->module, &file->dwarf_bias);
    file->has_sought_lines = true;
    if (dwarf)
        file->lines = dwarf_lines_open(
            dwarf, dwfl_module_info(file->module, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
            find_shared_part(file, dwarf), file->is_roots);
    return file->lines;
}

uint32_t debug_info_lines(struct debug_info *file, uint64_t address,
                          struct source_line lines[MOST_INLINED], enum frame_lack *lack)
{
    if (!debug_info_has_lines(file))
        return 0;
    uint32_t count =
        dwarf_lines_find(file->lines, address + file->bias - file->dwarf_bias, lines, lack);
    for (uint32_t i = 0; i < count; i++) {
        char *mangled = lines[i].function;
        lines[i].function = mangled ? debug_info_demangle(mangled) : NULL;
        free(mangled);
    }
    return count;
}

char *debug_info_demangle(const char *name)
{
    const char *suffix = strchrnul(name, '@');
    char *mangled = name[0] == '_' ? strndup(name, (size_t)(suffix - name)) : NULL, *whole;
    /* Its own limit on recursion refuses any name of over 1,024 bytes. */
    int options = DMGL_AUTO | DMGL_PARAMS | DMGL_ANSI |
                  (strlen(name) <= MOST_MANGLED_BYTES ? DMGL_NO_RECURSE_LIMIT : 0);
    char *readable = mangled ? cplus_demangle(mangled, options) : NULL;
    if (asprintf(&whole, "%s%s", readable ? readable : name, readable ? suffix : "") < 0)
        whole = NULL;
    free(mangled);
    free(readable);
    return whole;
}
