/* Each module has a hidden copy of this, since a site can call only what is near. */
#include "gcc/glue.h"

#define HIDDEN __attribute__((visibility("hidden")))

/* NOLINTBEGIN(bugprone-reserved-identifier) */
extern const struct gcc_site_list __start_ringprof_lists[] HIDDEN __attribute__((weak));
extern const struct gcc_site_list __stop_ringprof_lists[] HIDDEN __attribute__((weak));
char *__cxa_demangle(const char *, char *, size_t *, int *)
    __attribute__((weak, visibility("default")));
/* NOLINTEND(bugprone-reserved-identifier) */

HIDDEN void ringprof_gcc_entry_(void);
HIDDEN void ringprof_gcc_exit_(void);

HIDDEN struct gcc_module ringprof_gcc_module_ = {.lists = __start_ringprof_lists,
                                                 __stop_ringprof_lists,
                                                 ringprof_gcc_entry_,
                                                 ringprof_gcc_exit_,
                                                 __cxa_demangle};

/* clang-format off */
#define STUB(name, trampoline)                                    \
    __asm__(".pushsection .text\n"                                \
            ".globl " name "; .hidden " name "\n"                 \
            ".type " name ", @function; .p2align 4\n"             \
            name ": .cfi_startproc\n"                             \
            "push ringprof_gcc_module_(%rip)\n"                   \
            ".cfi_adjust_cfa_offset 8\n"                          \
            "jmp *" trampoline "@GOTPCREL(%rip)\n"                \
            ".cfi_endproc; .size " name ", . - " name "\n"        \
            ".popsection")
/* clang-format on */
STUB("ringprof_gcc_entry_", "ringprof_gcc_on_entry_");
STUB("ringprof_gcc_exit_", "ringprof_gcc_on_exit_");

/* Before the module's own constructors, and after its destructors. */
__attribute__((constructor(102))) static void offer(void)
{
    ringprof_gcc_offer_(&ringprof_gcc_module_);
}

__attribute__((destructor(102))) static void withdraw(void)
{
    ringprof_gcc_withdraw_(&ringprof_gcc_module_);
}
