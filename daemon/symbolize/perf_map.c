#include "symbolize/perf_map.h"

#include "util/hash_index.h"

#include <unistd.h>

/* A longer line is left out. */
#define BLOCK_BYTES (64 * KIB)
/* Of a larger file only the end is read, which takes a few seconds. */
#define MOST_BYTES (1024 * (uint64_t)MIB)
#define FINGERPRINT_BYTES (4 * KIB)

static char text[BLOCK_BYTES];

static size_t read_text(int fd, uint64_t offset, uint64_t length)
{
    ssize_t got = pread(fd, text, min_u64(length, sizeof text), (off_t)offset);
    return got < 0 ? 0 : (size_t)got;
}

static uint32_t first_from(const perf_map_addresses *list, uint64_t address)
{
    uint32_t low = 0, high = list->count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (list->at[middle].address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The addresses that lie in that code, or whose functions overlap it, are those from `*first` up to
 * the result. */
static uint32_t find_touched(const perf_map_addresses *list, uint64_t start, uint64_t end,
                             uint32_t *first)
{
    uint32_t last = *first = first_from(list, start);
    while (*first && list->at[*first - 1].end > start)
        --*first;
    while (last < list->count &&
           (list->at[last].address < end || (list->at[last].end && list->at[last].start < end)))
        last++;
    return last;
}

/* Several times faster than strtoull. It stops at the line's end. */
static uint64_t take_hex(const char **rest)
{
    const char *at = *rest;
    uint64_t number = 0;
    while (*at == ' ' || *at == '\t')
        at++;
    for (at += at[0] == '0' && (at[1] | 0x20) == 'x' ? 2 : 0;; at++) {
        unsigned digit = (unsigned)*at - '0', letter = ((unsigned)*at | 0x20) - 'a';
        if (digit > 9 && letter > 5)
            break;
        number = number << 4 | (digit > 9 ? letter + 10 : digit);
    }
    *rest = at;
    return number;
}

static void add_name(struct perf_map_address *entry, const char *name, size_t length)
{
    char **names = entry->names;
    size_t at = 0;
    while (at + 1 < PERF_MAP_NAMES && names[at] &&
           (strlen(names[at]) != length || memcmp(names[at], name, length) != 0))
        at++;
    free(names[at]);
    memmove(names + 1, names, at * sizeof *names);
    names[0] = strndup(name, length);
}

static void free_names(struct perf_map_address *entry)
{
    for (size_t i = 0; i < PERF_MAP_NAMES; i++)
        free(entry->names[i]);
}

/* The block is in `text`. A JIT uses addresses again, so a later line ends those that it overlaps.
 */
static bool apply_lines(perf_map_addresses *list, struct perf_map_block *block, uint64_t base)
{
    bool has_changed = false;
    for (const char *at = text, *line_end;
         (line_end = memchr(at, '\n', (size_t)(text + block->length - at))); at = line_end + 1) {
        uint64_t address = take_hex(&at), bytes = take_hex(&at);
        uint64_t start = address - base, end = start + min_u64(bytes, UINT64_MAX - start);
        while (*at == ' ' || *at == '\t')
            at++;
        if (address < base || start == end || at == line_end)
            continue;
        block->start = min_u64(block->start, start);
        block->end = max_u64(block->end, end);
        for (uint32_t i, last = find_touched(list, start, end, &i); i < last; i++) {
            struct perf_map_address *entry = &list->at[i];
            bool is_inside = entry->address >= start && entry->address < end;
            entry->start = is_inside ? start : 0;
            entry->end = is_inside ? end : 0;
            if (is_inside)
                add_name(entry, at, (size_t)(line_end - at) - (line_end[-1] == '\r'));
            has_changed = true;
        }
    }
    return has_changed;
}

static int compare_addresses(const void *a, const void *b)
{
    return compare_u64(((const struct perf_map_address *)a)->address,
                       ((const struct perf_map_address *)b)->address);
}

/* Brings the new addresses to where the known ones are, and adds them to those. */
static bool take_wanted(struct perf_map *map, int fd, uint64_t base)
{
    perf_map_addresses *wanted = &map->wanted;
    bool has_changed = false;
    if (!wanted->count)
        return false;
    qsort(wanted->at, wanted->count, sizeof *wanted->at, compare_addresses);
    for (uint32_t i = 0, first; i < map->blocks.count; i++) {
        struct perf_map_block block = map->blocks.at[i];
        if (find_touched(wanted, block.start, block.end, &first) == first)
            continue;
        block.length = read_text(fd, block.offset, block.length);
        has_changed |= apply_lines(wanted, &block, base);
    }
    for (uint32_t i = 0; i < wanted->count; i++) {
        bool is_repeat = i && wanted->at[i].address == wanted->at[i - 1].address;
        if (is_repeat || !array_push(&map->known, wanted->at[i]))
            free_names(&wanted->at[i]);
    }
    wanted->count = 0;
    if (map->known.count)
        qsort(map->known.at, map->known.count, sizeof *map->known.at, compare_addresses);
    return has_changed;
}

/* Short appends share a block, so that the index follows the file's size. */
static void add_block(struct perf_map *map, struct perf_map_block block)
{
    struct perf_map_block *last = map->blocks.count ? &map->blocks.at[map->blocks.count - 1] : NULL;
    if (last && last->offset + last->length == block.offset &&
        last->length + block.length <= BLOCK_BYTES)
        *last = (struct perf_map_block){last->offset, last->length + block.length,
                                        min_u64(last->start, block.start),
                                        max_u64(last->end, block.end)};
    else if ((last = array_add(&map->blocks)))
        *last = block;
}

/* A last line that is still being written is left for the next time. */
static bool read_appended(struct perf_map *map, int fd, uint64_t base, uint64_t size)
{
    bool has_changed = false;
    for (size_t got; (got = read_text(fd, map->read_bytes, excess_u64(size, map->read_bytes)));) {
        const char *last = map->is_inside_line ? memchr(text, '\n', got) : memrchr(text, '\n', got);
        if (!last && got < sizeof text)
            break;
        struct perf_map_block block = {map->read_bytes, last ? (uint64_t)(last + 1 - text) : got,
                                       UINT64_MAX};
        if (last && !map->is_inside_line) {
            has_changed |= apply_lines(&map->known, &block, base);
            add_block(map, block);
        }
        map->is_inside_line = !last;
        map->read_bytes += block.length;
    }
    return has_changed;
}

static uint32_t fingerprint(int fd, uint64_t size)
{
    uint64_t length = min_u64(size, FINGERPRINT_BYTES);
    uint32_t of_start = hash_index_hash(text, read_text(fd, 0, length), 0);
    return hash_index_hash(text, read_text(fd, size - length, length), of_start);
}

static bool has_only_grown(const struct perf_map *map, int fd, const struct stat *now)
{
    const struct stat *then = &map->status;
    if (now->st_dev != then->st_dev || now->st_ino != then->st_ino || now->st_size < then->st_size)
        return false;
    if (now->st_size == then->st_size)
        return now->st_mtim.tv_sec == then->st_mtim.tv_sec &&
               now->st_mtim.tv_nsec == then->st_mtim.tv_nsec;
    return fingerprint(fd, map->read_bytes) == map->fingerprint;
}

/* The names stay, as those of earlier code. */
static void start_over(struct perf_map *map, uint64_t size)
{
    for (uint32_t i = 0; i < map->known.count; i++)
        map->known.at[i].start = map->known.at[i].end = 0;
    map->blocks.count = 0;
    map->read_bytes = excess_u64(size, MOST_BYTES);
    map->is_inside_line = map->read_bytes;
}

bool perf_map_update(struct perf_map *map, int fd, uint64_t base)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    uint64_t size = (uint64_t)status.st_size;
    bool has_changed = !has_only_grown(map, fd, &status) || size - map->read_bytes > MOST_BYTES ||
                       map->blocks.count > 4 * MOST_BYTES / BLOCK_BYTES;
    if (has_changed)
        start_over(map, size);
    has_changed |= take_wanted(map, fd, base);
    has_changed |= read_appended(map, fd, base, size);
    map->status = status;
    map->fingerprint = fingerprint(fd, map->read_bytes);
    return has_changed;
}

const struct perf_map_address *perf_map_find(struct perf_map *map, uint64_t address)
{
    uint32_t at = first_from(&map->known, address);
    if (at < map->known.count && map->known.at[at].address == address)
        return map->known.at[at].end ? &map->known.at[at] : NULL;
    struct perf_map_address *entry = array_add(&map->wanted);
    if (entry)
        entry->address = address;
    return NULL;
}

void perf_map_close(struct perf_map *map)
{
    for (uint32_t i = 0; i < map->known.count; i++)
        free_names(&map->known.at[i]);
    free(map->known.at);
    free(map->wanted.at);
    free(map->blocks.at);
    *map = (struct perf_map){0};
}
