/* What a site calls when it is on. Any register may be live there. Some exits end nothing; so a
 * first handler deals with those, and is built with general registers only. The vector registers
 * are saved for the rest. */
#include "runtime/instrument/function_probe.h"
#include "runtime/instrument/gcc_sites.h"
#include "runtime/instrument/wide_registers.h"

#define HANDLER __attribute__((used, no_sanitize("address", "thread")))

/* What the stub and the calls before it have left on the stack. */
struct pushed {
    struct function_table *table; /* order(table): loads are not reordered on this processor */
    uintptr_t after_site, call_site;
};

HOT_INLINE struct function *function_of(const struct pushed *pushed)
{
    uintptr_t site = pushed->after_site - SITE_BYTES;
    struct function *function = pushed->table ? function_table_find(pushed->table, site) : NULL;
    return function || !pushed->table ? function
                                      : function_table_find(pushed->table, site - ENDBR_BYTES);
}

/* These two give true if that was all. */
HANDLER static bool enter_quickly(const struct pushed *pushed)
{
    return !function_of(pushed);
}

HANDLER static bool exit_quickly(const struct pushed *pushed)
{
    return !shadow_stack_has_call_at((uintptr_t)&pushed->call_site);
}

static void take_event(uintptr_t unused, int is_exit, const uintptr_t *stack)
{
    const struct pushed *pushed = (const struct pushed *)stack;
    struct function *function = is_exit ? NULL : function_of(pushed);
    (void)unused;
    if (is_exit)
        shadow_stack_exit_at((uintptr_t)&pushed->call_site, pushed->call_site);
    else if (function)
        function_enter(pushed->table, function, &pushed->call_site, &pushed->call_site);
}

HANDLER static void take_slowly(const uintptr_t *pushed, int is_exit)
{
    wide_registers_keep(0, is_exit, pushed, take_event);
}

/* clang-format off */
#define EACH_VECTOR(instruction) \
    ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n" instruction "\n.endr\n"

#define TRAMPOLINE(name, quick_handler, is_exit)                                     \
    __asm__(".pushsection .text\n"                                                   \
            ".globl " name "; .type " name ", @function; .p2align 4\n"               \
            name ": .cfi_startproc; .cfi_def_cfa_offset 16\n"                        \
            "endbr64\n"                                                              \
            "push %rbp; .cfi_def_cfa_offset 24; .cfi_offset %rbp, -24\n"             \
            "mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"                           \
            "push %rax; push %rcx; push %rdx; push %rsi; push %rdi\n"                \
            "push %r8; push %r9; push %r10; push %r11\n"                             \
            "and $-16, %rsp; lea 8(%rbp), %rdi\n"                                    \
            "call " quick_handler "\n"                                               \
            "test %al, %al; jnz 1f\n"                                                \
            "sub $256, %rsp\n"                                                       \
            EACH_VECTOR("movaps %xmm\\n, 16 * \\n(%rsp)")                              \
            "lea 8(%rbp), %rdi; mov $" is_exit ", %esi\n"                            \
            "call take_slowly\n"                                                     \
            EACH_VECTOR("movaps 16 * \\n(%rsp), %xmm\\n")                              \
            "1: lea -72(%rbp), %rsp\n"                                               \
            "pop %r11; pop %r10; pop %r9; pop %r8\n"                                 \
            "pop %rdi; pop %rsi; pop %rdx; pop %rcx; pop %rax\n"                     \
            "pop %rbp; .cfi_def_cfa %rsp, 16; .cfi_restore %rbp\n"                   \
            "lea 8(%rsp), %rsp; .cfi_def_cfa_offset 8\n"                             \
            "ret; .cfi_endproc; .size " name ", . - " name "\n"                      \
            ".popsection")
/* clang-format on */
TRAMPOLINE("ringprof_gcc_on_entry_", "enter_quickly", "0");
TRAMPOLINE("ringprof_gcc_on_exit_", "exit_quickly", "1");
