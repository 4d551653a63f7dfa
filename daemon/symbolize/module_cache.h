/* Finds each module's file, and remembers what is at the addresses that were asked about. Callers:
 * the symbolizer's child. */
#pragma once

#include "core/format/process_info.h"
#include "symbolize/child_protocol.h"
#include "symbolize/debug_info.h"

struct cached_module;

struct code_location {
    uint64_t address;
    char *function; /* NULL if it has no symbol */
    uint64_t start; /* of its function; 0 if that is not known */
    enum frame_lack lack;
    bool has_sought_lines;
    uint32_t line_count;
    struct source_line *lines;      /* innermost first */
    uint64_t user_stamp, user_line; /* for the caller */
};

struct module_search {
    int (*ask_parent)(enum child_message what, const char *identity);
    pid_t pid; /* of a live host, whose view of the files is tried too; or 0 */
    struct process_info info;
};

/* `text` is that of the module's name. NULL if memory is out. Good until module_cache_trim. */
struct cached_module *module_cache_find(const struct module_search *search, const char *text,
                                        size_t length);

/* NULL if memory is out. Good until the next call. */
struct code_location *module_cache_locate(struct cached_module *module, uint64_t address,
                                          bool wants_lines);

/* After a snapshot's addresses have been located: looks for them in the perf maps. If this gives
 * true, names have changed, and they must be located again. */
bool module_cache_read_perf_maps(void);

/* The files that were opened for that process are to be closed soon. */
void module_cache_note_end(const struct process_info *info);

/* Between snapshots: lets go of the files that have not been used of late. Gives in how many
 * seconds to call it again. */
uint32_t module_cache_trim(void);
