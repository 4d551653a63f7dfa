#include "symbolize/module_cache.h"

#include "core/unwind/module_tables.h"
#include "core/util/clock.h"
#include "symbolize/function_start.h"
#include "symbolize/perf_map.h"
#include "symbolize/symbol_name.h"
#include "util/hash_index.h"
#include "util/list.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_MODULES 1024
#define MOST_LOCATIONS (1024 * KIB)
#define UNUSED_NS (45 * NS_PER_S)
/* An open file keeps its volume busy, and its space if it is deleted. So once the process that it
 * came from has ended, it stays only for others that follow at once, and not for long. */
#define ENDED_UNUSED_NS NS_PER_S
#define ENDED_NS (10 * NS_PER_S)
#define TRIM_EVERY_S 15
/* Debug symbols may have been installed meanwhile. */
#define RETRY_LINES_NS (300 * NS_PER_S)
#define INDEX_BYTES (64 * (size_t)MIB)
#define PERF_MAP_SLACK_NS (2 * NS_PER_S)

struct cached_module {
    struct list_link link;
    char identity[IDENTITY_BYTES];
    uint32_t path_hash; /* a build id may leave out the symbols, so it alone is not enough */
    uint64_t opened_ns, used_ns, sought_round;
    bool is_found;
    uint64_t owner;    /* the instance of the process that the file was opened for */
    uint64_t ended_ns; /* when that was seen to have ended, or 0 */
    bool is_file, is_anonymous;
    int perf_map_fd; /* open only during a snapshot */
    struct perf_map perf_map;
    struct symtab symtab, unsized;
    struct debug_info *file;
    struct module_tables tables;
    ARRAY(struct code_location) locations;
    struct hash_index lookup;
};

static struct list modules;
static uint32_t module_count;
static uint64_t round_number = 1;
static int (*ask_parent)(enum child_message what, const char *identity);

static struct table_block blocks[256];
static const struct table_cache table_cache = {blocks, COUNT_OF(blocks)};

static void forget_locations(struct cached_module *module)
{
    for (uint32_t i = 0; i < module->locations.count; i++) {
        struct code_location *location = &module->locations.at[i];
        for (uint32_t at = 0; at < location->line_count; at++) {
            free(location->lines[at].function);
            free(location->lines[at].file);
        }
        free(location->lines);
        free(location->function);
    }
    free(module->locations.at);
    free(module->lookup.entries);
    memset(&module->locations, 0, sizeof module->locations);
    module->lookup = (struct hash_index){0};
}

/* Opening a device or a pipe could wait, or act. */
static int open_regular(const char *path, int flags)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode)
               ? open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | flags)
               : -1;
}

/* Takes `fd` over. */
static bool try_file(struct cached_module *module, int fd, const char *path)
{
    static uint64_t last_key;
    if (fd < 0)
        return false;
    if (!(module->file = debug_info_open(fd, path, module->identity, ask_parent))) {
        close(fd);
        return false;
    }
    debug_info_add_symbols(module->file, &module->symtab, &module->unsized);
    struct elf_source source = elf_source_of_file(fd);
    elf_read_headers(&source, &module->tables.elf);
    module->tables.fd = fd;
    module_tables_open(&module->tables, ++last_key);
    if (!module->tables.table.base)
        module_tables_index(&module->tables, &table_cache, fd, INDEX_BYTES);
    return true;
}

static bool find_file(struct cached_module *module, pid_t pid, const char *path)
{
    char inside[2 * NAME_MAX_BYTES], running[64];
    snprintf(inside, sizeof inside, "/proc/%ld/root%s", (long)pid, path);
    snprintf(running, sizeof running, "/proc/%ld/exe", (long)pid);
    return try_file(module, open_regular(path, 0), path) ||
           try_file(module, ask_parent(CHILD_MODULE, module->identity), path) ||
           (pid && (try_file(module, open_regular(inside, 0), path) ||
                    try_file(module, open_regular(running, 0), path))) ||
           try_file(module, ask_parent(CHILD_DEBUG_FILE, module->identity), path);
}

/* One that is found by its path may be of another process that has had the pid. */
static int open_perf_map(const struct module_search *search, unsigned long inner_pid)
{
    const struct process_info *info = &search->info;
    char path[96];
    struct stat status;
    int length = search->pid ? snprintf(path, sizeof path, "/proc/%ld/root", (long)search->pid) : 0;
    snprintf(path + length, sizeof path - (size_t)length, "/tmp/perf-%lu.map", inner_pid);
    int fd = search->pid || info->pid == inner_pid ? open_regular(path, O_NOFOLLOW) : -1;
    if (fd < 0 || fstat(fd, &status) != 0)
        return fd;
    uint64_t changed_ns = (uint64_t)status.st_mtim.tv_sec * NS_PER_S;
    if ((!status.st_uid || status.st_uid == info->uid) &&
        (info->is_attached || changed_ns + PERF_MAP_SLACK_NS >= info->started_unix_ns) &&
        (info->state < PROCESS_EXITED || changed_ns <= info->taken_unix_ns + PERF_MAP_SLACK_NS))
        return fd;
    close(fd);
    return -1;
}

/* Its identity is the pid, the address that its frames count from, and the process's instance. */
static void find_perf_map(struct cached_module *module, const struct module_search *search)
{
    int fd = ask_parent(CHILD_MODULE, module->identity);
    module->perf_map_fd = fd < 0 ? open_perf_map(search, strtoul(module->identity, NULL, 16)) : fd;
    module->is_anonymous = true;
}

bool module_cache_read_perf_maps(void)
{
    bool has_changed = false;
    LIST_EACH (struct cached_module, module, &modules) {
        const char *base = strchr(module->identity, '-');
        if (module->perf_map_fd < 0)
            continue;
        if (base &&
            perf_map_update(&module->perf_map, module->perf_map_fd, strtoull(base + 1, NULL, 16))) {
            forget_locations(module);
            has_changed = true;
        }
        close(module->perf_map_fd);
        module->perf_map_fd = -1;
    }
    return has_changed;
}

static bool read_kernel_symbols(struct cached_module *module)
{
    int fd = ask_parent(CHILD_KERNEL, module->identity);
    if (fd < 0)
        return false;
    symtab_read_kallsyms(&module->symtab, fd);
    close(fd);
    return true;
}

static void seek(struct cached_module *module, const struct module_search *search, const char *path)
{
    if (strcmp(path, MODULE_ANONYMOUS) == 0)
        find_perf_map(module, search);
    else if (strcmp(path, MODULE_KERNEL) == 0)
        module->is_found = read_kernel_symbols(module);
    else if (strcmp(path, MODULE_VDSO) == 0)
        module->is_found = try_file(module, ask_parent(CHILD_VDSO, module->identity), path);
    else if (path[0] == '/')
        module->is_found = find_file(module, search->pid, path);
    if (module->is_found)
        forget_locations(module);
    module->owner = search->info.instance;
    module->ended_ns = search->info.state >= PROCESS_EXITED ? clock_ns(CLOCK_MONOTONIC) : 0;
    module->is_file = path[0] == '/';
}

struct cached_module *module_cache_find(const struct module_search *search, const char *text,
                                        size_t length)
{
    char path[NAME_MAX_BYTES + 2] = "";
    memcpy(path, text, min_u64(length, NAME_MAX_BYTES));
    const char *identity = path + strlen(path) + 1;
    if (!identity[0] || identity[strspn(identity, "0123456789abcdef-")] ||
        strlen(identity) >= IDENTITY_BYTES)
        return NULL;
    struct cached_module *module = LIST_FIRST_OF(&modules, struct cached_module);
    uint32_t path_hash = hash_index_hash(path, strlen(path), 0);
    while (module && (module->path_hash != path_hash || strcmp(module->identity, identity) != 0))
        module = LIST_AFTER(module);
    if (!module) {
        if (module_count == MOST_MODULES || !(module = calloc(1, sizeof *module)))
            return NULL;
        module->tables.fd = module->perf_map_fd = -1;
        module->path_hash = path_hash;
        module->opened_ns = clock_ns(CLOCK_MONOTONIC);
        memcpy(module->identity, identity, strlen(identity));
        list_append(&modules, &module->link);
        module_count++;
    }
    ask_parent = search->ask_parent;
    if (!module->is_found && module->sought_round != round_number)
        seek(module, search, path);
    module->sought_round = round_number;
    module->used_ns = clock_ns(CLOCK_MONOTONIC);
    return module;
}

/* A map has no times, so a sample may be of any code that has been at its address. */
static void name_from_perf_map(struct cached_module *module, struct code_location *location)
{
    char *names[PERF_MAP_NAMES];
    const struct perf_map_address *entry = perf_map_find(&module->perf_map, location->address);
    size_t count = 0;
    while (entry && count < PERF_MAP_NAMES && entry->names[count] &&
           (names[count] = debug_info_demangle(entry->names[count])))
        count++;
    location->function = count ? function_name_join(names, count) : NULL;
    location->lack = !count && module->perf_map.status.st_size ? LACK_LINE_IN_PERF_MAP : LACK_NONE;
    while (count)
        free(names[--count]);
}

/* Assemblers such as NASM give functions no size. One reaches up to the next that is known. */
static const struct symbol *find_unsized(const struct cached_module *module, uint64_t address)
{
    const struct symbol *symbol = symtab_find_before(&module->unsized, address),
                        *sized = symtab_find_before(&module->symtab, address);
    return symbol && module->symtab.has_statics && (!sized || sized->address < symbol->address) &&
                   function_start_by_table(&table_cache, &module->tables.table, address) <=
                       symbol->address
               ? symbol
               : NULL;
}

static struct code_location *add_location(struct cached_module *module, uint64_t address,
                                          uint32_t hash)
{
    const struct symbol *symbol = symtab_find(&module->symtab, address);
    struct code_location *location = array_add(&module->locations);
    if (!location || !hash_index_add(&module->lookup, hash, module->locations.count - 1))
        return NULL;
    location->address = address;
    location->lack = module->file      ? debug_info_lack(module->file)
                     : module->is_file ? LACK_FILE
                                       : LACK_NONE;
    if (module->is_anonymous)
        name_from_perf_map(module, location);
    else if (symbol)
        location->function = symbol_name_spell(&module->symtab, symbol);
    else if ((symbol = find_unsized(module, address)))
        location->function = symbol_name_spell(&module->unsized, symbol);
    else if (module->file)
        location->start = function_start(&table_cache, &module->tables.table, address);
    return location;
}

struct code_location *module_cache_locate(struct cached_module *module, uint64_t address,
                                          bool wants_lines)
{
    uint32_t hash = hash_index_hash(&address, sizeof address, 0), step = 0, index;
    while ((index = hash_index_next(&module->lookup, hash, &step)) != NONE &&
           module->locations.at[index].address != address)
        continue;
    struct code_location *location =
        index == NONE ? add_location(module, address, hash) : &module->locations.at[index];
    if (!location || !wants_lines || location->has_sought_lines || !module->file ||
        !location->function)
        return location;
    struct source_line lines[MOST_INLINED];
    uint32_t count = debug_info_lines(module->file, address, lines, &location->lack);
    location->has_sought_lines = true;
    if (count && (location->lines = malloc(count * sizeof *lines))) {
        memcpy(location->lines, lines, count * sizeof *lines);
        location->line_count = count;
    }
    return location;
}

void module_cache_note_end(const struct process_info *info)
{
    LIST_EACH (struct cached_module, module, &modules) {
        if (module->owner == info->instance && !module->ended_ns)
            module->ended_ns = clock_ns(CLOCK_MONOTONIC);
    }
}

/* Nobody unmounts the root, so the system's libraries need not be parsed again for each job. */
static bool is_in_the_way(const struct cached_module *module)
{
    struct stat file, root;
    return module->is_file && module->ended_ns && module->tables.fd >= 0 &&
           (fstat(module->tables.fd, &file) != 0 || stat("/", &root) != 0 ||
            file.st_dev != root.st_dev || !file.st_nlink);
}

uint32_t module_cache_trim(void)
{
    uint32_t next_s = TRIM_EVERY_S;
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC), locations = 0;
    bool is_full = module_count == MOST_MODULES;
    round_number++;
    LIST_EACH (struct cached_module, module, &modules) {
        bool may_gain_lines = module->file && now_ns - module->opened_ns > RETRY_LINES_NS &&
                              !debug_info_has_lines(module->file);
        if ((locations += module->locations.count) > MOST_LOCATIONS) {
            forget_locations(module);
            perf_map_close(&module->perf_map);
        }
        bool must_go_soon = is_in_the_way(module);
        if (!is_full && !may_gain_lines &&
            now_ns - module->used_ns < (must_go_soon ? ENDED_UNUSED_NS : UNUSED_NS) &&
            !(must_go_soon && now_ns - module->ended_ns > ENDED_NS)) {
            next_s = must_go_soon ? 1 : next_s;
            continue;
        }
        forget_locations(module);
        perf_map_close(&module->perf_map);
        symtab_close(&module->symtab);
        symtab_close(&module->unsized);
        debug_info_close(module->file);
        module_tables_close(&module->tables);
        if (module->tables.fd >= 0)
            close(module->tables.fd);
        list_remove(&modules, &module->link);
        module_count--;
        free(module);
    }
    return next_s;
}
