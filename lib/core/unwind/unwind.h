/* Turns a thread's registers and a copy of its stack into the list of its frames: by .eh_frame, and
 * by frame pointers where there is no table. It reads no memory but the copy and its caches, so it
 * cannot fault. Callers: the sampler. */
#pragma once

#include "core/unwind/frame_rules.h"

#define MAX_STACK_FRAMES 256

struct cached_rules {
    uint64_t key;
    enum { RULES_NONE, RULES_FOUND, RULES_OF_SIGNAL } kind;
    struct frame_rules rules;
};

/* It may serve any number of processes. */
struct unwind_cache {
    struct table_cache tables;
    struct cached_rules *rules;
    uint32_t count; /* even */
};

/* Lays a cache out in at least 4 KiB of zeros. */
struct unwind_cache unwind_cache_make(void *memory, size_t bytes);

struct unwind_module {
    const struct unwind_table *table;
    uint64_t bias; /* what the loader has added to the file's addresses */
};

struct unwinder {
    const struct unwind_cache *cache;
    /* False if there is no code at that address. */
    bool (*find)(void *context, uint64_t address, struct unwind_module *module);
    void *context;
};

struct unwind_frame {
    uint64_t address;  /* inside the instruction that was running, or that made the call */
    uint64_t function; /* its start, or without a table `address` again */
    struct unwind_module module; /* only the first frame may have no `table` */
};

struct unwind_stack {
    uint32_t count;
    bool is_whole;                                /* it reaches the start of the thread */
    struct unwind_frame frames[MAX_STACK_FRAMES]; /* innermost first */
};

void unwind(const struct unwinder *unwinder, const struct registers *untrusted_registers,
            const struct stack_copy *untrusted_copy, struct unwind_stack *stack);
