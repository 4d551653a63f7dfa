#include "core/sampler/live_stack.h"

#include "core/util/proc.h"

#define FIRST_COPY_BYTES (4 * KIB)
#define COPY_BYTES (64 * KIB)
#define PAGE_BYTES (4 * KIB)
#define MOST_COPIES 8
/* After an overflow the sp may be this far below the stack. */
#define OVERFLOW_BYTES MIB

static struct stack_copy copy_stack(pid_t pid, uint64_t *words, uint64_t sp, size_t bytes,
                                    bool may_have_overflowed)
{
    struct stack_copy copy = {(sp & ~UINT64_C(7)) - RED_ZONE_BYTES, 0, words, 0, UINT64_MAX};
    for (uint64_t pages = may_have_overflowed ? OVERFLOW_BYTES / PAGE_BYTES : 1;
         !(copy.bytes = proc_peek(pid, words, copy.address, bytes)) && pages; pages--)
        copy.address = (copy.address / PAGE_BYTES + 1) * PAGE_BYTES;
    return copy;
}

void live_stack_unwind(struct address_space *space, struct registers registers, bool has_all,
                       struct unwind_stack *stack)
{
    uint64_t words[COPY_BYTES / sizeof(uint64_t)], sp = registers.of[REGISTER_SP];
    struct address_moment moment = {space, clock_ns(CLOCK_MONOTONIC)};
    const struct unwinder unwinder = address_space_unwinder(&moment);
    pid_t pid = target_reader(space->target);
    stack->count = stack->is_whole = 0;
    if (!target_may_peek(space->target))
        return;
    /* A return address of 0 would be taken for the start of the thread. */
    if (!has_all && HAS_LINK_REGISTER)
        registers.of[REGISTER_RETURN] = 1;
    struct stack_copy copy = copy_stack(pid, words, sp, FIRST_COPY_BYTES, has_all);
    unwind(&unwinder, &registers, &copy, stack);
    if (!stack->is_whole && copy.bytes == FIRST_COPY_BYTES) {
        copy.bytes = proc_peek(pid, words, copy.address, sizeof words);
        unwind(&unwinder, &registers, &copy, stack);
    }
    /* It goes on past the copy, or on another stack, from which a signal has taken the thread. */
    for (int i = 1; i < MOST_COPIES && !stack->is_whole && stack->count < MAX_STACK_FRAMES; i++) {
        uint64_t last_sp = stack->last.registers.of[REGISTER_SP];
        if (last_sp == sp || (copy.bytes < sizeof words && last_sp - copy.address < copy.bytes))
            return;
        sp = last_sp;
        copy = copy_stack(pid, words, sp, sizeof words, stack->last.source == FROM_INTERRUPT);
        unwind_further(&unwinder, &copy, stack);
    }
}
