/* unwind_oracle STEPS STRIDE COMMAND...: runs the command one instruction at a time, from its
 * start, or with a STRIDE of 1 from its first SIGSTOP. At each STRIDE-th it unwinds the stack, and
 * has libdw do the same. Prints how many stacks there were, how many were whole, and how many
 * differed. */
#include "core/sampler/address_space.h"
#include "core/sampler/sample_buffer.h"
#include "core/util/pages.h"

#include <elfutils/libdwfl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define CAP_BYTES (64 * MIB)
/* So small that its entries are replaced all the time. */
#define CACHE_BYTES (16 * KIB)

struct oracle {
    uint32_t count;
    uint64_t addresses[MAX_STACK_FRAMES];
};

static int take_frame(Dwfl_Frame *frame, void *context)
{
    struct oracle *oracle = context;
    Dwarf_Addr pc;
    bool is_interrupted;
    if (oracle->count == MAX_STACK_FRAMES || !dwfl_frame_pc(frame, &pc, &is_interrupted))
        return DWARF_CB_ABORT;
    oracle->addresses[oracle->count++] = pc;
    return DWARF_CB_OK;
}

static uint32_t note_name(struct target *target, const char *text, size_t length)
{
    (void)target, (void)text, (void)length;
    return NAME_OTHER;
}

static bool find(void *space, uint64_t address, struct unwind_module *module)
{
    return address_space_find(space, address, clock_ns(CLOCK_MONOTONIC), module);
}

static struct registers registers_of(pid_t child)
{
    struct user_regs_struct now;
    struct registers registers;
    ptrace(PTRACE_GETREGSET, child, NT_PRSTATUS, &(struct iovec){&now, sizeof now});
#if defined(__x86_64__)
    registers = (struct registers){{now.rax, now.rdx, now.rcx, now.rbx, now.rsi, now.rdi, now.rbp,
                                    now.rsp, now.r8, now.r9, now.r10, now.r11, now.r12, now.r13,
                                    now.r14, now.r15, now.rip}};
#else
    memcpy(&registers, &now, sizeof registers);
#endif
    return registers;
}

static void unwind_child(struct address_space *space, struct unwind_stack *stack)
{
    static uint64_t words[2 * MAX_STACK_COPY_BYTES / sizeof(uint64_t)];
    struct registers registers = registers_of(space->target->pid);
    uint64_t sp = registers.of[REGISTER_SP];
    struct stack_copy copy = {sp, proc_peek(space->target->pid, words, sp, sizeof words), words, 0,
                              COUNT_OF(words) - 1};
    unwind(&(struct unwinder){space->target->cache, find, space}, &registers, &copy, stack);
}

/* libdw gives return addresses, and we the byte before. It may give up early, as in lazy binding.
 */
static bool agree(const struct unwind_stack *ours, const struct oracle *theirs)
{
    bool is_same = ours->count >= theirs->count;
    for (uint32_t i = 0; i < ours->count && i < theirs->count; i++)
        is_same &= theirs->addresses[i] - ours->frames[i].address <= 1;
    for (uint32_t i = 0; !is_same && i < max_u64(ours->count, theirs->count); i++)
        fprintf(stderr, "%u: %" PRIx64 " %" PRIx64 "\n", i,
                i < ours->count ? ours->frames[i].address : 0,
                i < theirs->count ? theirs->addresses[i] : 0);
    return is_same;
}

/* Without a table, as in a static program's PLT, libdw takes the frame pointer and skips a call. */
static bool has_table(Dwfl *session, uint64_t address)
{
    Dwarf_Addr bias;
    Dwarf_Frame *frame = NULL;
    Dwarf_CFI *table = dwfl_module_eh_cfi(dwfl_addrmodule(session, address), &bias);
    bool is_found = table && dwarf_cfi_addrframe(table, address - bias, &frame) == 0;
    free(frame);
    return is_found;
}

static Dwfl *look_again(struct address_space *space, Dwfl *session)
{
    static const Dwfl_Callbacks callbacks = {dwfl_linux_proc_find_elf,
                                             dwfl_build_id_find_debuginfo};
    space->map.is_stale = true;
    space->map.paid_ns = 0;
    address_space_refresh(space);
    dwfl_end(session);
    session = dwfl_begin(&callbacks);
    if (dwfl_linux_proc_report(session, space->target->pid) ||
        dwfl_report_end(session, NULL, NULL) ||
        dwfl_linux_proc_attach(session, space->target->pid, true))
        abort();
    return session;
}

int main(int count, char **arguments)
{
    static struct unwind_stack ours;
    struct segment segment;
    struct address_space space;
    long steps = count > 3 ? strtol(arguments[1], NULL, 10) : 0,
         stride = steps ? strtol(arguments[2], NULL, 10) : 0;
    int status, stacks = 0, whole = 0, checked = 0, different = 0;
    if (!stride)
        return 2;
    unsetenv("DEBUGINFOD_URLS");
    pid_t child = fork();
    if (!child)
        _exit(ptrace(PTRACE_TRACEME, 0, NULL, NULL) || execvp(arguments[3], arguments + 3));
    waitpid(child, &status, 0);
    ptrace(PTRACE_SETOPTIONS, child, NULL, PTRACE_O_EXITKILL);
    if (stride == 1 && ptrace(PTRACE_CONT, child, NULL, NULL) == 0)
        waitpid(child, &status, 0);
    segment_view(&segment, pages_map(CAP_BYTES), CAP_BYTES);
    segment_format(&segment, CAP_BYTES, CAP_BYTES);
    struct unwind_cache cache = unwind_cache_make(pages_map(CACHE_BYTES), CACHE_BYTES);
    struct target target = {child, &segment, &cache, note_name};
    if (!address_space_open(&space, &target))
        return 1;
    Dwfl *session = look_again(&space, NULL);
    for (long step = 0; step < steps && WIFSTOPPED(status); step++) {
        struct oracle theirs = {0};
        if (step % stride == 0) {
            unwind_child(&space, &ours);
            if (!ours.is_whole) {
                session = look_again(&space, session);
                unwind_child(&space, &ours);
            }
            if (has_table(session, ours.frames[0].address))
                dwfl_getthread_frames(session, child, take_frame, &theirs);
            stacks++;
            whole += ours.is_whole;
            checked += ours.count == theirs.count;
            different += !agree(&ours, &theirs);
        }
        ptrace(PTRACE_SINGLESTEP, child, NULL, (long)(WSTOPSIG(status) == SIGUSR1 ? SIGUSR1 : 0));
        waitpid(child, &status, 0);
    }
    printf("{\"stacks\":%d,\"whole\":%d,\"whole_for_libdw\":%d,\"different\":%d}\n", stacks, whole,
           checked, different);
    dwfl_end(session);
    return 0;
}
