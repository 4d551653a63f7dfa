/* A thread's stack at one moment, with what it waited for. Callers: the collector, or a replay. */
#pragma once

#include "core/shm/sample_node.h"

struct thread_stack {
    struct item_stack is;
    char name[LABEL_BYTES], call[WAIT_CALL_BYTES], path[WAIT_PATH_BYTES];
    uint64_t count;
    uint64_t frames[MOST_KEPT_FRAMES]; /* keys of sample nodes, outermost first */
};

/* Only so much of it is in use. */
static inline size_t thread_stack_bytes(const struct thread_stack *stack)
{
    return offsetof(struct thread_stack, frames) + stack->count * sizeof *stack->frames;
}

void thread_stack_start(struct thread_stack *stack, uint32_t tid);

/* Takes the innermost of those that are frames of the program's. */
void thread_stack_set_frames(struct thread_stack *stack, const uint64_t *keys, uint32_t count);

/* The same from a node of the sample tree, upwards. */
void thread_stack_set_sample(struct thread_stack *stack, const struct segment *segment,
                             uint32_t node);

/* In the segment it is a cell string, and 0 is none. */
uint32_t thread_stack_put(struct segment *segment, const struct thread_stack *stack);
void thread_stack_get(const struct segment *segment, uint32_t at, struct thread_stack *stack);
