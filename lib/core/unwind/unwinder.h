/* What unwinding is given: its caches, and a way to the modules of a process. Callers: the
 * unwinder, and the sampler. */
#pragma once

#include "core/unwind/code_rules.h"

struct cached_rules {
    uint64_t key;
    enum rules_kind {
        RULES_NONE,
        RULES_OF_EH_FRAME,
        RULES_OF_DEBUG_FRAME,
        RULES_OF_CODE,
        RULES_OF_SIGNAL
    } kind;
    struct frame_size size; /* `most` is 0 until it is first needed */
    struct frame_rules rules;
};

#define CACHED_CALLS 512

/* It may serve any number of processes. */
struct unwind_cache {
    struct table_cache tables;
    struct cached_rules *rules;
    uint32_t count;  /* even */
    uint64_t *calls; /* each a hash of a call and a callee, with its reach in the low bits */
};

struct unwind_module {
    const struct unwind_table *table;
    uint64_t bias; /* what the loader has added to the file's addresses */
};

struct unwinder {
    const struct unwind_cache *cache;
    /* False if there is no code at that address. */
    bool (*find)(void *context, uint64_t address, struct unwind_module *module);
    void *context;
    /* Reads a word of the process as it is now, such as a slot of the GOT. It may be NULL. */
    bool (*peek)(void *context, uint64_t address, uint64_t *word);
};

struct unwind_frame {
    uint64_t address;  /* inside the instruction that was running, or that made the call */
    uint64_t function; /* its start, or without a table `address` again */
    struct unwind_module module; /* only the first frame may have no `table` */
};
