/* Where a process has code, from /proc. The loader's list would need its lock, and a fork while we
 * held that would leave the child stuck. Callers: the sampler.
 *
 * The list is read some time before or after a sample was taken. It holds for that sample except
 * where something has been mapped in between, so those changes are kept beside it. */
#pragma once

#include "core/util/proc.h"

#define CODE_MAP_CHANGES 64

struct mapped_file {
    struct mapping first; /* of its header, unless its `offset` is not 0 */
    bool has_code;
};

struct code_range {
    uint64_t start, end, offset;
    const struct mapped_file *file, *file_before; /* either may be NULL */
    struct module *module;                        /* for the caller; NULL after each reading */
    uint64_t bias;                                /* for the caller */
};

struct code_map {
    struct code_range *ranges;
    struct mapped_file *files;
    char *paths;
    uint32_t count, capacity, file_count, file_capacity, path_bytes, path_capacity;
    bool is_stale, is_cut;
    uint64_t read_from_ns, read_to_ns, paid_ns;
    struct code_change {
        uint64_t start, end, from_ns, to_ns;
    } changes[CODE_MAP_CHANGES];
    uint32_t change_count;
};

/* Lays an empty, stale map out in that memory. */
void code_map_start(struct code_map *map, void *memory, size_t bytes);

/* Reads it again if it is stale, unless that has lately taken too much time. */
bool code_map_refresh(struct code_map *map, pid_t pid);

/* The kernel has told of new code at that time. If a range has that path there already, the map
 * stays as it is, and this gives the range. Anonymous code is in the map at once. */
struct code_range *code_map_note_mapping(struct code_map *map, const struct mapping *mapping,
                                         uint64_t ns);
void code_map_note_change(struct code_map *map, struct code_change change);

/* A thread was running at that address. If the map has nothing there and may not be read yet, the
 * page counts as anonymous code until it is read. */
void code_map_note_running(struct code_map *map, uint64_t address, uint64_t ns);

/* The range that held the address at that time, or NULL if that is not known. */
struct code_range *code_map_find(const struct code_map *map, uint64_t address, uint64_t ns);
