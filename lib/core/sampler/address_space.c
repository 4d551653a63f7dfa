#include "core/sampler/address_space.h"

#include "core/sampler/mapped_file.h"
#include "core/util/pages.h"
#include "core/util/print.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

/* Parts of the segment's size: for the map, for the modules, and for the tables that we sort. */
#define MAP_PART 32
#define MODULES_PART 128
#define INDEX_PART 32
#define PATH_ROOM (NAME_MAX_BYTES - IDENTITY_BYTES)
/* A frame's address has too few bits for all of memory, so anonymous code comes in regions. */
#define REGION_BYTES (UINT64_C(1) << 38)
#define KERNEL_LINES_TRIED 2000

bool address_space_open(struct address_space *space, struct target *target)
{
    size_t whole = target->segment->geometry.bytes, map_bytes = whole / MAP_PART;
    *space = (struct address_space){
        target, .capacity = (uint32_t)(whole / MODULES_PART / sizeof *space->modules)};
    space->bytes = map_bytes + space->capacity * sizeof *space->modules;
    char *memory = target_charge(target, space->bytes) ? pages_map(space->bytes) : NULL;
    if (!memory)
        return false;
    space->modules = (struct module *)memory;
    code_map_start(&space->map, space->modules + space->capacity, map_bytes);
    space->inner_pid =
        target->pid ? (pid_t)proc_inner_id(target->pid, (uint32_t)target->pid) : getpid();
    return true;
}

static void forget_modules(struct address_space *space)
{
    while (space->count) {
        struct module_tables *tables = &space->modules[--space->count].tables;
        module_tables_close(tables);
        if (tables->fd >= 0)
            close(tables->fd);
    }
    for (uint32_t i = 0; i < space->map.count; i++)
        space->map.ranges[i].module = NULL;
}

void address_space_close(struct address_space *space)
{
    forget_modules(space);
    if (space->modules)
        munmap(space->modules, space->bytes);
    *space = (struct address_space){0};
}

bool address_space_refresh(struct address_space *space)
{
    if (space->count == space->capacity)
        forget_modules(space);
    bool is_read = code_map_refresh(&space->map, target_reader(space->target));
    space->target->segment->header->info.unknown_code |= space->map.is_cut;
    return is_read;
}

/* Takes `fresh->tables.fd` over. `text` is the path, with room for the rest of a name. */
static struct module *intern(struct address_space *space, struct module *fresh,
                             char text[NAME_MAX_BYTES], size_t length)
{
    text[length++] = '\0';
    memcpy(text + length, fresh->identity, strlen(fresh->identity));
    length += strlen(fresh->identity);
    uint64_t key = fresh->tables.table.key;
    for (size_t i = 0; i < length; i++)
        key = (key ^ key >> 29 ^ (unsigned char)text[i]) * UINT64_C(0x9e3779b97f4a7c15);
    struct module *module = space->modules;
    while (module < space->modules + space->count && module->tables.table.key != (key | 1))
        module++;
    if (module < space->modules + space->count || space->count == space->capacity) {
        if (fresh->tables.fd >= 0)
            close(fresh->tables.fd);
        return module < space->modules + space->count ? module : NULL;
    }
    *module = *fresh;
    module->name = target_name(space->target, text, length);
    module_tables_open(&module->tables, key | 1);
    space->count++;
    return module;
}

static bool read_memory(const struct elf_source *source, void *to, uint64_t offset,
                        uint64_t distance, size_t bytes)
{
    (void)offset;
    return proc_peek(source->handle, to, source->header + distance, bytes) == bytes;
}

/* Another process's memory may be closed to us, or gone, so its files come first. Our own vDSO is
 * the same as its. */
static bool read_headers(const struct target *target, const struct mapped_file *file,
                         struct module_tables *tables)
{
    bool is_vdso = !file->first.inode && strcmp(file->first.path, MODULE_VDSO) == 0;
    struct elf_source source = {read_memory,
                                is_vdso ? getauxval(AT_SYSINFO_EHDR) : file->first.start,
                                is_vdso ? 0 : target_reader(target)};
    *tables = (struct module_tables){
        .fd = target->pid ? mapped_file_open(target_reader(target), file) : -1,
        .pid = source.handle,
        .may_read = target->may_peek};
    if (tables->fd >= 0)
        source = elf_source_of_file(tables->fd);
    bool is_read = (tables->fd >= 0 || (is_vdso && target->is_unreadable) ||
                    (!file->first.offset && target_may_peek(target))) &&
                   elf_read_headers(&source, &tables->elf);
    tables->bias = source.header - tables->elf.header;
    return is_read;
}

/* lld and mold map one page of a file at several addresses, so only the segments tell the bias.
 * Code that a server has moved to other pages is still at its address. */
static bool find_bias(const struct elf_headers *elf, const struct mapped_file *file,
                      struct code_range *range)
{
    for (const struct elf_segment *part = elf->segments; part < elf->segments + elf->segment_count;
         part++) {
        range->bias = file == range->file
                          ? range->start - range->offset - (part->address - part->offset)
                          : file->first.start - elf->header;
        if (part->is_code && range->start < range->bias + part->address + part->bytes &&
            range->end > range->bias + part->address)
            return true;
    }
    return false;
}

static size_t room_for_tables(struct address_space *space)
{
    size_t bytes = space->target->segment->geometry.bytes / INDEX_PART;
    if (!space->index_bytes && target_charge(space->target, bytes))
        space->index_bytes = bytes;
    bytes = space->index_bytes;
    for (uint32_t i = 0; i < space->count; i++)
        bytes -= space->modules[i].tables.index_bytes + space->modules[i].tables.debug_frame_bytes;
    return bytes;
}

static bool copy_debug_frame(struct address_space *space, struct module_tables *tables, int fd)
{
    struct elf_segment section = elf_find_section(fd, ".debug_frame");
    /* A third of the room stays for the indexes, without which a module has no table at all. */
    size_t room = section.bytes ? room_for_tables(space) : 0;
    if (room)
        module_tables_copy_debug_frame(tables, &space->target->cache->tables, fd, section,
                                       excess_u64(room, space->index_bytes / 3));
    return section.bytes;
}

/* Those that only a file has. `fd` may be -1. */
static void add_tables(struct address_space *space, struct module_tables *tables, int fd)
{
    char path[DEBUG_PATH_BYTES];
    if (!tables->table.base && fd >= 0)
        module_tables_index(tables, &space->target->cache->tables, fd, room_for_tables(space));
    if (copy_debug_frame(space, tables, fd) || !elf_debug_path(&tables->elf, path) ||
        (fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)) < 0)
        return;
    copy_debug_frame(space, tables, fd);
    close(fd);
}

static struct module *find_in_file(struct address_space *space, struct code_range *range,
                                   const struct mapped_file *file)
{
    char text[NAME_MAX_BYTES];
    struct module fresh = {.kind = file->first.inode ? MODULE_IS_FILE : MODULE_IS_OTHER};
    struct module_tables *tables = &fresh.tables;
    if (!read_headers(space->target, file, tables) || !find_bias(&tables->elf, file, range)) {
        if (tables->fd >= 0)
            close(tables->fd);
        return NULL;
    }
    int fd = mapped_file_open(target_reader(space->target), file);
    struct stat status;
    if (!elf_spell_build_id(&tables->elf, fresh.identity) && fd >= 0 && fstat(fd, &status) == 0)
        print_file_identity(fresh.identity, &status);
    tables->table.key = fresh.identity[0] ? 0 : file->first.inode;
    uint32_t count = space->count;
    struct module *module = intern(space, &fresh, text, mapped_file_path(file, text, PATH_ROOM));
    if (module)
        module->tables.bias = file->first.inode ? range->bias : tables->bias;
    if (module && space->count > count)
        add_tables(space, &module->tables, fd);
    if (fd >= 0)
        close(fd);
    return module;
}

/* A file that cannot be read has its path, and no identity, so that it gets no names. */
static struct module *find_nameless(struct address_space *space, struct code_range *range)
{
    char text[NAME_MAX_BYTES] = MODULE_ANONYMOUS;
    struct module fresh = {{.fd = -1}, MODULE_IS_OTHER};
    size_t length = strlen(text);
    if (range->file && range->file->first.path[0] == '/' &&
        !strstr(range->file->first.path, "(deleted)")) {
        range->bias = range->start - range->offset;
        length = mapped_file_path(range->file, text, PATH_ROOM);
    } else {
        range->bias = range->start / REGION_BYTES * REGION_BYTES;
        fresh.kind = MODULE_IS_ANONYMOUS;
        snprintf(fresh.identity, sizeof fresh.identity, "%x-%" PRIx64 "-%" PRIx64,
                 (unsigned)space->inner_pid, range->bias,
                 space->target->segment->header->info.instance);
    }
    return intern(space, &fresh, text, length);
}

static struct module *resolve(struct address_space *space, struct code_range *range)
{
    if (!range->module && range->file)
        range->module = find_in_file(space, range, range->file);
    if (!range->module && range->file_before)
        range->module = find_in_file(space, range, range->file_before);
    if (!range->module)
        range->module = find_nameless(space, range);
    return range->module;
}

bool address_space_find(struct address_space *space, uint64_t address, uint64_t ns,
                        struct unwind_module *found)
{
    struct code_range *range = code_map_find(&space->map, address, ns);
    const struct module *module = range ? resolve(space, range) : NULL;
    if (module)
        *found = (struct unwind_module){&module->tables.table, range->bias};
    return module;
}

static bool find_in_moment(void *context, uint64_t address, struct unwind_module *module)
{
    const struct address_moment *moment = context;
    return address_space_find(moment->space, address, moment->ns, module);
}

static bool peek_word(void *context, uint64_t address, uint64_t *word)
{
    const struct target *target = ((const struct address_moment *)context)->space->target;
    return target_may_peek(target) &&
           proc_peek(target_reader(target), word, address, sizeof *word) == sizeof *word;
}

struct unwinder address_space_unwinder(struct address_moment *moment)
{
    return (struct unwinder){moment->space->target->cache, find_in_moment, moment, peek_word};
}

void address_space_find_all(struct address_space *space)
{
    space->map.is_stale = true;
    address_space_refresh(space);
    for (uint32_t i = 0; i < space->map.count; i++) {
        if (space->map.ranges[i].file)
            resolve(space, &space->map.ranges[i]);
    }
}

/* The same path at the same address is code that was patched, or a new build of it. */
void address_space_note_mapping(struct address_space *space, const struct mapping *mapping,
                                uint64_t ns)
{
    struct code_range *range = code_map_note_mapping(&space->map, mapping, ns);
    const struct module *before = range ? range->module : NULL;
    if (!before)
        return;
    range->module = NULL;
    if (resolve(space, range) != before)
        code_map_note_change(&space->map,
                             (struct code_change){mapping->start, mapping->end, ns, ns});
}

void address_space_check(struct address_space *space, uint64_t now_ns)
{
    bool may_peek = target_may_peek(space->target);
    for (uint32_t i = 0; i < space->map.count && may_peek; i++) {
        const struct code_range *range = &space->map.ranges[i];
        const struct elf_headers *elf = range->module ? &range->module->tables.elf : NULL;
        uint8_t id[sizeof elf->build_id];
        if (!elf || range->module->kind != MODULE_IS_FILE || range->module->tables.fd >= 0)
            continue;
        /* Without a build id, only the map can tell. */
        space->map.is_stale |= !elf->build_id_bytes && range->bias;
        if (elf->build_id_bytes &&
            (proc_peek(target_reader(space->target), id, range->bias + elf->build_id_at,
                       elf->build_id_bytes) != elf->build_id_bytes ||
             memcmp(id, elf->build_id, elf->build_id_bytes) != 0))
            code_map_note_change(&space->map, (struct code_change){range->start, range->end,
                                                                   space->checked_ns, now_ns});
    }
    space->checked_ns = now_ns;
}

struct kernel_search {
    uint64_t text;
    uint32_t lines;
};

static bool take_kernel_symbol(char *line, void *context)
{
    struct kernel_search *search = context;
    const char *name = strrchr(line, ' ');
    if (!name || strcmp(name + 1, KERNEL_TEXT_SYMBOL) != 0)
        return ++search->lines < KERNEL_LINES_TRIED;
    search->text = strtoull(line, NULL, 16);
    return false;
}

const struct module *address_space_kernel(struct address_space *space)
{
    for (uint32_t i = 0; i < space->count; i++) {
        if (space->modules[i].kind == MODULE_IS_KERNEL)
            return &space->modules[i];
    }
    struct kernel_search search = {space->kernel_text};
    if (!space->has_sought_kernel)
        proc_each_line("/proc/kallsyms", take_kernel_symbol, &search);
    space->has_sought_kernel = true;
    char text[NAME_MAX_BYTES] = MODULE_KERNEL;
    struct module fresh = {{.fd = -1}, MODULE_IS_KERNEL};
    bool is_known = search.text && proc_read_text("/proc/sys/kernel/random/boot_id", fresh.identity,
                                                  sizeof fresh.identity);
    space->kernel_text = is_known ? search.text : 0;
    return is_known ? intern(space, &fresh, text, strlen(text)) : NULL;
}

static int open_file(struct address_space *space, const struct module *module)
{
    int fd = module->tables.fd >= 0 ? fcntl(module->tables.fd, F_DUPFD_CLOEXEC, 0) : -1;
    for (uint32_t i = 0; i < space->map.count && fd < 0; i++) {
        struct code_range *range = &space->map.ranges[i];
        /* The map may have been read again since the module's last sample. */
        uint64_t start = module->tables.bias + module->tables.elf.header;
        if ((range->file && range->file->first.start == start) ||
            (range->file_before && range->file_before->first.start == start))
            resolve(space, range);
        const struct mapped_file *file =
            range->file_before &&
                    range->file_before->first.start - module->tables.elf.header == range->bias
                ? range->file_before
                : range->file;
        if (range->module == module && file)
            fd = mapped_file_open(target_reader(space->target), file);
    }
    return fd;
}

int address_space_open_names(struct address_space *space, const char *identity)
{
    for (const struct module *module = space->modules; module < space->modules + space->count;
         module++) {
        if (module->kind == MODULE_IS_OTHER || strcmp(module->identity, identity) != 0)
            continue;
        return module->kind == MODULE_IS_FILE ? open_file(space, module)
               : module->kind == MODULE_IS_KERNEL
                   ? open("/proc/kallsyms", O_RDONLY | O_CLOEXEC)
                   : mapped_file_open_perf_map(target_reader(space->target), space->inner_pid);
    }
    return -1;
}
