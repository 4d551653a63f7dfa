#include "core/sampler/code_map.h"

#include "core/util/clock.h"

/* Reading may take one part in this many of the time, and this much at a stretch. */
#define READING_SHARE 200
#define READING_BURST_NS (10 * NS_PER_MS)
/* No sample waits longer than this to be unwound. */
#define CHANGES_KEPT_NS (2 * NS_PER_S)
#define LEAST_PAGE_BYTES 4096

struct reading {
    struct code_map *map;
    bool has_begun;
};

void code_map_start(struct code_map *map, void *memory, size_t bytes)
{
    *map = (struct code_map){memory, .capacity = (uint32_t)(bytes / 4 * 3 / sizeof *map->ranges),
                             .file_capacity = (uint32_t)(bytes / 8 / sizeof *map->files),
                             .path_capacity = (uint32_t)(bytes / 8), .is_stale = true};
    map->files = (struct mapped_file *)(map->ranges + map->capacity);
    map->paths = (char *)(map->files + map->file_capacity);
}

/* A file's mappings follow one another. One without code makes way for the next. */
static const struct mapped_file *take_file(struct code_map *map, const struct mapping *mapping)
{
    struct mapped_file *last = map->file_count ? &map->files[map->file_count - 1] : NULL;
    if (last && mapping->inode == last->first.inode && strcmp(mapping->path, last->first.path) == 0)
        return last;
    if (!mapping->inode && !(mapping->is_code && strcmp(mapping->path, "[vdso]") == 0))
        return NULL;
    if (last && !last->has_code && !mapping->is_code) {
        map->path_bytes = (uint32_t)(last->first.path - map->paths);
        map->file_count--;
    }
    size_t bytes = strlen(mapping->path) + 1;
    if (map->file_count == map->file_capacity || map->path_bytes + bytes > map->path_capacity) {
        map->is_cut = true;
        return NULL;
    }
    last = &map->files[map->file_count++];
    *last = (struct mapped_file){*mapping}; /* NOLINT(clang-analyzer-core.NullDereference) */
    last->first.path = memcpy(map->paths + map->path_bytes, mapping->path, bytes);
    map->path_bytes += (uint32_t)bytes;
    return last;
}

/* Anonymous code may not take the room of the libraries after it. */
static bool has_room(const struct code_map *map, bool is_anonymous)
{
    return map->count + (is_anonymous ? map->file_capacity : 0) < map->capacity;
}

static void take_mapping(const struct mapping *mapping, void *context)
{
    struct reading *reading = context;
    struct code_map *map = reading->map;
    /* The old list stays if there is no new one to be had. */
    if (!reading->has_begun)
        map->count = map->file_count = map->path_bytes = map->is_cut = 0;
    reading->has_begun = true;
    const struct mapped_file *file = take_file(map, mapping);
    if (!mapping->is_code)
        return;
    uint32_t before = map->file_count - (file != NULL);
    if (!has_room(map, !file)) {
        map->is_cut = true;
        return;
    }
    if (map->file_count)
        map->files[map->file_count - 1].has_code = true;
    map->ranges[map->count++] = (struct code_range){mapping->start, mapping->end, mapping->offset,
                                                    file, before ? &map->files[before - 1] : NULL};
}

static bool may_read(const struct code_map *map, uint64_t now_ns)
{
    return map->paid_ns <= now_ns + READING_SHARE * READING_BURST_NS;
}

bool code_map_refresh(struct code_map *map, pid_t pid)
{
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (!map->is_stale || !may_read(map, now_ns))
        return false;
    struct reading reading = {map};
    uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    proc_each_mapping(pid, take_mapping, &reading);
    map->paid_ns = max_u64(map->paid_ns, now_ns) +
                   READING_SHARE * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
    map->is_stale = false;
    if (!reading.has_begun)
        return false;
    map->read_from_ns = now_ns;
    map->read_to_ns = clock_ns(CLOCK_MONOTONIC);
    for (uint32_t i = map->change_count; i-- > 0;) {
        if (map->changes[i].to_ns + CHANGES_KEPT_NS < now_ns)
            map->changes[i] = map->changes[--map->change_count];
    }
    return true;
}

/* The first range that ends past the address, or the end of the list. */
static struct code_range *search(const struct code_map *map, uint64_t address)
{
    uint32_t low = 0, high = map->count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (map->ranges[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return &map->ranges[low];
}

struct code_range *code_map_find(const struct code_map *map, uint64_t address, uint64_t ns)
{
    for (const struct code_change *change = map->changes; change < map->changes + map->change_count;
         change++) {
        if (change->start <= address && address < change->end &&
            change->to_ns >= min_u64(ns, map->read_from_ns) &&
            change->from_ns <= max_u64(ns, map->read_to_ns))
            return NULL;
    }
    struct code_range *range = search(map, address);
    return range < map->ranges + map->count && range->start <= address ? range : NULL;
}

/* When there are too many, the two that lie closest become one that covers both. */
void code_map_note_change(struct code_map *map, struct code_change change)
{
    map->is_stale = true;
    if (map->change_count < CODE_MAP_CHANGES) {
        map->changes[map->change_count++] = change;
        return;
    }
    struct code_change *nearest = map->changes;
    for (struct code_change *other = nearest; other < map->changes + CODE_MAP_CHANGES; other++) {
        if ((other->start ^ change.start) < (nearest->start ^ change.start))
            nearest = other;
    }
    *nearest = (struct code_change){
        min_u64(nearest->start, change.start), max_u64(nearest->end, change.end),
        min_u64(nearest->from_ns, change.from_ns), max_u64(nearest->to_ns, change.to_ns)};
}

/* It becomes one range with those that it overlaps. False if one of them is a file's. */
static bool add_anonymous(struct code_map *map, uint64_t start, uint64_t end)
{
    struct code_range *first = search(map, start), *after = first, *last = map->ranges + map->count;
    struct code_range added = {start, end};
    for (; after < last && after->start < end; after++) {
        if (after->file)
            return false;
        added = (struct code_range){min_u64(first->start, start), max_u64(after->end, end),
                                    .file_before = first->file_before};
    }
    if (after > first || has_room(map, true)) {
        memmove(first + 1, after, (size_t)(last - after) * sizeof *after);
        map->count = (uint32_t)(map->count + 1 - (after - first));
        *first = added;
    }
    return true;
}

void code_map_note_running(struct code_map *map, uint64_t address, uint64_t ns)
{
    if (ns <= map->read_from_ns || may_read(map, clock_ns(CLOCK_MONOTONIC)) ||
        code_map_find(map, address, ns))
        return;
    uint64_t page = address / LEAST_PAGE_BYTES * LEAST_PAGE_BYTES;
    map->is_stale = true;
    if (page + LEAST_PAGE_BYTES > page)
        add_anonymous(map, page, page + LEAST_PAGE_BYTES);
}

struct code_range *code_map_note_mapping(struct code_map *map, const struct mapping *mapping,
                                         uint64_t ns)
{
    struct code_range *same = code_map_find(map, mapping->start, ns);
    bool is_anonymous = !mapping->path[0];
    /* Patching code, as a JIT or XRay does, tells of it again. */
    if (same && ns > map->read_to_ns &&
        (is_anonymous
             ? !same->file && mapping->end <= same->end
             : same->file && same->start - same->offset == mapping->start - mapping->offset &&
                   strcmp(mapping->path, same->file->first.path) == 0))
        return is_anonymous ? NULL : same;
    map->is_stale = true;
    if (!is_anonymous || !add_anonymous(map, mapping->start, mapping->end))
        code_map_note_change(map, (struct code_change){mapping->start, mapping->end, ns, ns});
    return NULL;
}
