#include "core/unwind/unwind.h"

#include "core/unwind/guess.h"

static enum step take_frame(struct walk *walk, struct unwind_stack *stack)
{
    struct unwind_frame *frame = &stack->frames[stack->count];
    struct cached_rules *cached = walk_locate(walk, frame);
    stack->has_frame_pointer = !stack->count;
    if (!cached && stack->count)
        return STEP_FAILED;
    stack->count++;
    stack->last = walk->at;
    enum step step = cached ? walk_step(walk, frame, cached) : STEP_FAILED;
    if (step != STEP_FAILED || !cached)
        return step;
    /* The check of a step may have used the cache. */
    if (!(cached = walk_locate(walk, frame)) || cached->kind == RULES_OF_SIGNAL)
        return STEP_FAILED;
    stack->has_frame_pointer = walk_has_frame_pointer(walk, frame, cached);
    if (rules_are_of_table(cached))
        return guess_caller(walk, frame, cached);
    /* Code that is known to have no frame pointer has an outer function's in the register. */
    bool may_follow = stack->has_frame_pointer || walk->at.source == FROM_POINTER;
    if (walk->at.source == FROM_INTERRUPT && guess_caller_of_leaf(walk, frame) == STEP_TAKEN)
        return STEP_TAKEN;
    uint64_t link = walk->at.registers.of[REGISTER_FP];
    /* Within the copy, the step below sees all that the kernel's chain has. */
    stack->has_frame_pointer =
        may_follow && !stack_copy_read(walk->copy, link + sizeof link, &link);
    return may_follow ? walk_step_by_pointer(walk, frame) : STEP_FAILED;
}

void unwind_further(const struct unwinder *unwinder, const struct stack_copy *untrusted_copy,
                    struct unwind_stack *stack)
{
    struct walk walk = {unwinder, untrusted_copy, stack->last};
    enum step step = STEP_TAKEN;
    for (stack->count -= stack->count > 0; step == STEP_TAKEN && stack->count < MAX_STACK_FRAMES;)
        step = take_frame(&walk, stack);
    stack->is_whole = step > STEP_TAKEN;
}

void unwind(const struct unwinder *unwinder, const struct registers *untrusted_registers,
            const struct stack_copy *untrusted_copy, struct unwind_stack *stack)
{
    stack->count = 0;
    stack->last = (struct walk_position){*untrusted_registers, FROM_INTERRUPT};
    unwind_further(unwinder, untrusted_copy, stack);
}
