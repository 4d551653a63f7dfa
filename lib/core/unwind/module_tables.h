/* The unwind table of an executable or library, read from its file or from a process's memory.
 * Callers: the sampler and the symbolizer. */
#pragma once

#include "core/format/elf_headers.h"
#include "core/unwind/table_reader.h"

#include <sys/types.h>

struct module_tables {
    struct unwind_table table; /* first, so that its address is ours */
    struct elf_headers elf;
    int fd;    /* if it is not negative the table is read from here, */
    pid_t pid; /* and otherwise from this process, at this bias */
    uint64_t bias;
    bool (*may_read)(void);                /* asked before each read, unless it is NULL */
    size_t index_bytes, debug_frame_bytes; /* that are mapped for them */
};

/* Set `elf`, `fd`, `pid` and `bias` before. */
void module_tables_open(struct module_tables *module, uint64_t key);

/* A static program has no .eh_frame_hdr, so its table is found in its file and sorted here, in at
 * most that much memory. */
void module_tables_index(struct module_tables *module, const struct table_cache *cache, int fd,
                         size_t most_bytes);

/* .debug_frame is not loaded, so this copies it from the module's file or its debug file, and sorts
 * it, in at most that much memory. */
void module_tables_copy_debug_frame(struct module_tables *module, const struct table_cache *cache,
                                    int fd, struct elf_segment section, size_t most_bytes);

/* Leaves `fd` open. */
void module_tables_close(struct module_tables *module);
