/* A draft's place in the sample tree: its thread, its scopes, and its stack up to the allocator's
 * caller. Callers: heap_profile.c. */
#pragma once

#include "core/aggregate/sample_tree.h"
#include "core/sampler/sampler.h"
#include "runtime/heap/heap_tables.h"

struct heap_stack {
    uint64_t keys[2 + MAX_DEPTH + MAX_STACK_KEYS];
    struct stack_keys frames;
};

/* Before one or more of the next. Gives the sampler, or NULL if memory is out. */
struct sampler *heap_stack_prepare(struct sampler *sampler);

/* The sample has no kind or value yet, and points into `stack`. */
struct sample heap_stack_of(struct sampler *sampler, const struct heap_draft *draft,
                            struct heap_stack *stack);

void heap_stack_forget(void);
