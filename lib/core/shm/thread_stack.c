#include "core/shm/thread_stack.h"

#include "core/shm/cell_string.h"

/* The kernel's frames lie below the program's, and a chain of them is no longer than this. */
#define MOST_NODES (MOST_KEPT_FRAMES + 128)

void thread_stack_start(struct thread_stack *stack, uint32_t tid)
{
    memset(stack, 0, offsetof(struct thread_stack, frames));
    stack->is.tid = tid;
}

void thread_stack_set_frames(struct thread_stack *stack, const uint64_t *keys, uint32_t count)
{
    while (count && sample_key_type(keys[count - 1]) == SAMPLE_NODE_KERNEL)
        count--;
    uint32_t first = count;
    while (first && count - first < MOST_KEPT_FRAMES &&
           sample_key_type(keys[first - 1]) == SAMPLE_NODE_FRAME)
        first--;
    stack->count = count - first;
    stack->is.flags |=
        first && sample_key_type(keys[first - 1]) >= SAMPLE_NODE_FRAME ? STACK_CUT : 0;
    memcpy(stack->frames, keys + first, stack->count * sizeof *keys);
}

void thread_stack_set_sample(struct thread_stack *stack, const struct segment *segment,
                             uint32_t node)
{
    uint64_t keys[MOST_NODES];
    uint32_t first = MOST_NODES;
    while (node && first) {
        const struct sample_tree_node *at = segment_at(segment, node);
        keys[--first] = at->key;
        node = at->parent;
    }
    thread_stack_set_frames(stack, keys + first, MOST_NODES - first);
}

uint32_t thread_stack_put(struct segment *segment, const struct thread_stack *stack)
{
    return cell_string_put(segment, stack, thread_stack_bytes(stack));
}

void thread_stack_get(const struct segment *segment, uint32_t at, struct thread_stack *stack)
{
    cell_string_get(segment, at, stack, offsetof(struct thread_stack, frames));
    uint64_t count = stack->count = min_u64(stack->count, MOST_KEPT_FRAMES);
    cell_string_get(segment, at, stack, thread_stack_bytes(stack));
    stack->count = count;
}
