/* A thread's registers, by their DWARF numbers, and a copy of its stack: what unwinding starts
 * from. Callers: the unwinder, and the sources of samples. */
#pragma once

#include "core/util/base.h"

#include <ucontext.h>

#if defined(__x86_64__)
enum { REGISTER_FP = 6, REGISTER_SP = 7, REGISTER_PC = 16, REGISTER_RETURN = 16, REGISTERS = 17 };
#else
enum { REGISTER_FP = 29, REGISTER_SP = 31, REGISTER_PC = 32, REGISTER_RETURN = 30, REGISTERS = 33 };
#endif

#define HAS_LINK_REGISTER (REGISTER_RETURN != REGISTER_PC)

struct registers {
    uint64_t of[REGISTERS];
};

/* From the words of an mcontext_t that start at REGISTERS_IN_CONTEXT. */
static inline struct registers registers_of_context(const uint64_t *words)
{
    struct registers registers;
    for (size_t i = 0; i < REGISTERS; i++) {
#if defined(__x86_64__)
        static const uint8_t places[REGISTERS] = {
            REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
            REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
        registers.of[i] = words[places[i]];
#else
        registers.of[i] = words[i];
#endif
    }
    return registers;
}

/* Where those words are in a ucontext_t, and where that is when a signal handler has returned. The
 * red zone is what a function may use below the sp. */
#if defined(__x86_64__)
#define REGISTERS_IN_CONTEXT offsetof(ucontext_t, uc_mcontext.gregs)
#define CONTEXT_ON_STACK 0
#define RED_ZONE_BYTES 128
#else
#define REGISTERS_IN_CONTEXT offsetof(ucontext_t, uc_mcontext.regs)
#define CONTEXT_ON_STACK 128
#define RED_ZONE_BYTES 0
#endif

/* `bytes` from `address` up. They may wrap around the end of a ring of `mask` + 1 words. */
struct stack_copy {
    uint64_t address, bytes;
    const uint64_t *words;
    uint64_t first, mask;
};

static inline bool stack_copy_read(const struct stack_copy *stack, uint64_t address, uint64_t *word)
{
    uint64_t offset = address - stack->address;
    if (offset % sizeof *word || offset / sizeof *word >= stack->bytes / sizeof *word)
        return false;
    *word = load_relaxed(&stack->words[(stack->first + offset / sizeof *word) & stack->mask]);
    return true;
}

static inline bool stack_copy_read_all(const struct stack_copy *stack, uint64_t address,
                                       uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!stack_copy_read(stack, address + i * sizeof *words, &words[i]))
            return false;
    }
    return true;
}
