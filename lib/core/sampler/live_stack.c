#include "core/sampler/live_stack.h"

#include "core/util/proc.h"

#define FIRST_COPY_BYTES (4 * KIB)
#define COPY_BYTES (64 * KIB)
#define PAGE_BYTES (4 * KIB)
#define MOST_GUESSES 64
/* So much of a function is searched for a jump to another. */
#define JUMP_SEARCH_BYTES 1024

struct attempt {
    struct address_space *space;
    uint64_t ns;
    struct registers registers;
    struct stack_copy copy;
};

static bool find_module(void *context, uint64_t address, struct unwind_module *module)
{
    const struct attempt *attempt = context;
    return address_space_find(attempt->space, address, attempt->ns, module);
}

static bool try_unwind(struct attempt *attempt, struct unwind_stack *stack)
{
    unwind(&(struct unwinder){attempt->space->target->cache, find_module, attempt},
           &attempt->registers, &attempt->copy, stack);
    return stack->is_whole;
}

#if defined(__x86_64__)
enum {
    CODE_CALL = 0xe8,
    CODE_JUMP = 0xe9,
    CODE_SHORT_JUMP = 0xeb,
    CODE_INDIRECT = 0xff,
    CODE_VIA_RIP = 0x25
};
/* An endbr64 and a prefix may come before the jump of a PLT's stub. */
#define STUB_JUMP_AT_MOST 5

static uint64_t target_of(const unsigned char *displacement, uint64_t end)
{
    int32_t distance;
    memcpy(&distance, displacement, sizeof distance);
    return end + (uint64_t)(int64_t)distance;
}

/* Whether the call before that return address can have led to the function. */
static bool may_lead_to(pid_t pid, uint64_t return_address, uint64_t function)
{
    unsigned char code[JUMP_SEARCH_BYTES];
    if (proc_peek(pid, code, return_address - 7, 7) != 7)
        return false;
    if (code[2] != CODE_CALL) {
        for (size_t i = 0; i < 6; i++) {
            if (code[i] == CODE_INDIRECT && (code[i + 1] >> 3 & 7) == 2)
                return true;
        }
        return false;
    }
    uint64_t callee = target_of(code + 3, return_address);
    size_t length = callee == function ? 0 : proc_peek(pid, code, callee, sizeof code);
    for (size_t i = 0; i + 5 <= length; i++) {
        if ((code[i] == CODE_JUMP && target_of(code + i + 1, callee + i + 5) == function) ||
            (code[i] == CODE_SHORT_JUMP &&
             callee + i + 2 + (uint64_t)(int8_t)code[i + 1] == function) ||
            (i <= STUB_JUMP_AT_MOST && code[i] == CODE_INDIRECT && code[i + 1] == CODE_VIA_RIP))
            return true;
    }
    return callee == function;
}

/* The kernel does not tell the frame pointer. It points at a saved one and a return address, but
 * earlier calls have left such pairs behind too. So a pair counts only if it is of a call to the
 * function at which the unwinding ended, and if it makes the stack whole. */
static void guess_frame_pointer(struct attempt *attempt, struct unwind_stack *stack)
{
    const struct stack_copy *copy = &attempt->copy;
    uint64_t function = stack->frames[stack->count - 1].function;
    struct unwind_module module;
    for (uint64_t i = 1, guesses = 0; i < copy->bytes / sizeof i && guesses < MOST_GUESSES; i++) {
        if (!find_module(attempt, copy->words[i] - 1, &module))
            continue;
        guesses++;
        attempt->registers.of[REGISTER_FP] = copy->address + (i - 1) * sizeof i;
        if (may_lead_to(target_reader(attempt->space->target), copy->words[i], function) &&
            try_unwind(attempt, stack))
            return;
    }
    attempt->registers.of[REGISTER_FP] = 0;
    try_unwind(attempt, stack);
}
#endif

void live_stack_unwind(struct address_space *space, struct registers registers, bool has_all,
                       struct unwind_stack *stack)
{
    uint64_t words[COPY_BYTES / sizeof(uint64_t)], sp = registers.of[REGISTER_SP] & ~UINT64_C(7);
    struct attempt attempt = {
        space, clock_ns(CLOCK_MONOTONIC), registers, {sp, 0, words, 0, COUNT_OF(words) - 1}};
    struct stack_copy *copy = &attempt.copy;
    pid_t pid = target_reader(space->target);
    stack->count = stack->is_whole = 0;
    if (!target_may_peek(space->target))
        return;
    /* A return address of 0 would be taken for the start of the thread. */
    if (!has_all && REGISTER_RETURN != REGISTER_PC)
        attempt.registers.of[REGISTER_RETURN] = 1;
    /* After an overflow the sp is below the stack. */
    while (!(copy->bytes = proc_peek(pid, words, copy->address, FIRST_COPY_BYTES)) && has_all &&
           copy->address - sp < 16 * COPY_BYTES)
        copy->address = (copy->address / PAGE_BYTES + 1) * PAGE_BYTES;
    if (try_unwind(&attempt, stack))
        return;
    if (copy->bytes == FIRST_COPY_BYTES)
        copy->bytes = proc_peek(pid, words, copy->address, sizeof words);
#if defined(__x86_64__)
    if (!try_unwind(&attempt, stack) && !has_all && stack->count && stack->count < MAX_STACK_FRAMES)
        guess_frame_pointer(&attempt, stack);
#else
    try_unwind(&attempt, stack);
#endif
}
