/* Turns a sample into the keys of its frames in the sample tree: the unwound stack, then the chain
 * of frame pointers where that ends early, and the kernel's frames. Callers: the sampler. */
#pragma once

#include "core/sampler/address_space.h"
#include "core/sampler/sample_buffer.h"

#define MAX_STACK_KEYS (1 + MAX_STACK_FRAMES + MAX_CHAIN_FRAMES)
#define STACK_ROOT_FRAMES 3

/* The outermost frames of whole stacks. A chain of frame pointers ends inside libc, which has none,
 * and is whole if it has come to one of these. */
struct stack_roots {
    struct stack_root {
        uint64_t addresses[STACK_ROOT_FRAMES]; /* innermost first; the rest are 0 */
        uint64_t slack;                        /* how far off an address may be */
    } all[8];
    uint32_t count;
};

void stack_roots_add(struct stack_roots *roots, struct stack_root root);

/* `thread_start` is where a thread's function returns to. What calls `main` has no public name, but
 * lies near to __libc_start_main. */
static inline void stack_roots_add_libc(struct stack_roots *roots, uint64_t thread_start,
                                        uint64_t start_main)
{
    stack_roots_add(roots, (struct stack_root){{thread_start - 1}});
    stack_roots_add(roots, (struct stack_root){{start_main}, .slack = 512});
}

struct stack_keys {
    uint64_t *exact; /* room for MAX_STACK_KEYS; outermost first */
    uint64_t coarse[MAX_STACK_FRAMES + 2];
    uint64_t starts[MAX_STACK_FRAMES]; /* of the frames' functions, in memory; outermost first */
    uint32_t exact_count, coarse_count, start_count;
    bool is_whole, is_unknown; /* the second: no code is known at the innermost address */
    uint64_t short_copy_sp;    /* not 0 if the kernel copied less than it might have */
};

void stack_keys_of(struct stack_keys *keys, const struct unwind_stack *stack);

void stack_keys_make(struct stack_keys *keys, struct address_space *space,
                     struct stack_roots *roots, const struct perf_record *sample,
                     uint32_t stack_bytes);
