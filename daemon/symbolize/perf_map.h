/* Names addresses from a JIT's perf map, whose lines are START SIZE NAME. Callers: the symbolizer's
 * child.
 *
 * Such a file grows for as long as its process runs, so its symbols are not kept. Only the
 * addresses that were asked about are, and the range of code that each block of the file is about.
 * An update reads what was appended, and for new addresses the blocks that could name them. */
#pragma once

#include "util/array.h"
#include "util/function_name.h"

#include <sys/stat.h>

#define PERF_MAP_NAMES (FUNCTION_NAMES_SHOWN + 1)

struct perf_map_address {
    uint64_t address;
    uint64_t start, end;         /* of the last line that holds it; equal if there is none */
    char *names[PERF_MAP_NAMES]; /* of the lines that have held it, the latest first; or NULL */
};
typedef ARRAY(struct perf_map_address) perf_map_addresses;

struct perf_map_block {
    uint64_t offset, length; /* whole lines */
    uint64_t start, end;     /* all their code lies between these */
};

/* All zero is empty. */
struct perf_map {
    perf_map_addresses known; /* sorted */
    perf_map_addresses wanted;
    ARRAY(struct perf_map_block) blocks;
    uint64_t read_bytes;  /* where the next update goes on */
    bool is_inside_line;  /* that is not the start of a line */
    uint32_t fingerprint; /* of what came before, to tell a file that was written anew */
    struct stat status;
};

/* As of the last update; NULL if no line holds the address. A new address is looked for by the next
 * update. */
const struct perf_map_address *perf_map_find(struct perf_map *map, uint64_t address);

/* Addresses count from `base`. Gives whether any name has changed. */
bool perf_map_update(struct perf_map *map, int fd, uint64_t base);

/* Leaves it empty. */
void perf_map_close(struct perf_map *map);
