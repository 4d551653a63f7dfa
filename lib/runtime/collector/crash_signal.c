#include "runtime/collector/crash_signal.h"

#include "runtime/process/os.h"
#include "runtime/process/session.h"
#include "runtime/process/signal_stack.h"
#include "runtime/process/signals.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PATIENCE_NS (2 * NS_PER_S)
/* A host that lives on its faults, as a JVM does, is held up for one in so long. */
#define SURVIVOR_REST_NS (10 * NS_PER_S)
/* For one more frame of a signal, and our handler. */
#define NESTING_BYTES (16 * KIB)

static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};

static uint32_t phase;
static uint32_t dying; /* the thread whose signal is about to end the process */
static uint64_t survived_ns;
static struct crash crash;

/* Gives whether it has waited. */
static bool await_collector(void)
{
    uint64_t start_ns = clock_ns(CLOCK_MONOTONIC), waited_ns = 0;
    for (uint32_t seen; (seen = load_relaxed(&phase)) != CRASH_NONE && seen != CRASH_NOTED &&
                        waited_ns < PATIENCE_NS;
         waited_ns = clock_ns(CLOCK_MONOTONIC) - start_ns + 1)
        os_wait(&phase, seen, PATIENCE_NS - waited_ns);
    return waited_ns;
}

static void await_death(void)
{
    for (uint64_t until_ns = clock_ns(CLOCK_MONOTONIC) + 2 * PATIENCE_NS;
         load_relaxed(&dying) && load_relaxed(&dying) != os_tid() &&
         clock_ns(CLOCK_MONOTONIC) < until_ns;)
        os_wait(&dying, load_relaxed(&dying), NS_PER_MS);
}

/* Without us the first fault would have its course first. So a later one is held up for as long as
 * that one was; and at a fatal one all threads stop, as they would have. */
static void keep_order(int signal, bool is_fatal)
{
    uint64_t came_ns = clock_ns(CLOCK_MONOTONIC);
    if (!load_relaxed(&dying) && await_collector())
        os_wait(&(uint32_t){0}, 0, excess_u64(came_ns, load_relaxed(&crash.ns)) + NS_PER_MS);
    if (is_fatal && swap_if_relaxed(&dying, &(uint32_t){0}, os_tid()))
        signal_stack_signal_others(signal);
    await_death();
}

static void tell_collector(enum crash_phase news)
{
    struct session *session = session_pin();
    store_release(&phase, session ? news : CRASH_NONE); /* order(crash) */
    if (!session)
        return;
    session_ring(session);
    session_unpin(session);
    await_collector();
}

static bool is_being_handled(const sigset_t *blocked)
{
    return load_acquire(&phase) == CRASH_NOTED && crash.tid == os_tid() && /* order(crash) */
           (crash.is_unblocked || sigismember(blocked, (int)crash.signal));
}

/* A fatal one takes the place of one that may yet be survived, unless that one's handler has caused
 * it or sent it again. */
static bool note(int signal, const siginfo_t *information, const ucontext_t *context, bool is_fatal)
{
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC), rests_from_ns = load_relaxed(&survived_ns);
    sigset_t blocked = {0};
    memcpy(&blocked, &context->uc_sigmask, sizeof(uint64_t));
    if (information->si_code <= 0)
        sigaddset(&blocked, signal);
    uint32_t seen = is_fatal && !is_being_handled(&blocked) && load_relaxed(&phase) == CRASH_NOTED
                        ? CRASH_NOTED
                        : CRASH_NONE;
    if ((!is_fatal && rests_from_ns && now_ns < rests_from_ns + SURVIVOR_REST_NS) ||
        !swap_if_relaxed(&phase, &seen, CRASH_CLAIMED))
        return false;
    crash = (struct crash){
        (uint32_t)signal,
        os_tid(),
        information->si_code > 0 && information->si_code != SI_KERNEL
            ? (uintptr_t)information->si_addr
            : CRASH_WITHOUT_ADDRESS,
        now_ns,
        registers_of_context((const uint64_t *)context + REGISTERS_IN_CONTEXT / sizeof(uint64_t)),
        is_fatal,
        signals_behind(signal)->sa_flags & SA_NODEFER};
    tell_collector(CRASH_TOLD);
    return true;
}

/* A host that has got our handler from the kernel may call it with the first argument alone. The
 * kernel puts the other two just above the handler's frame. */
static bool are_from_kernel(int signal, const siginfo_t *information, const ucontext_t *context)
{
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    return (uintptr_t)information - frame < MIB && (uintptr_t)context - frame < MIB &&
           os_is_readable((uintptr_t)&information->si_addr) && os_is_readable((uintptr_t)context) &&
           os_is_readable((uintptr_t)context + REGISTERS_IN_CONTEXT + sizeof crash.registers) &&
           os_is_readable((uintptr_t)information) && information->si_signo == signal;
}

/* The signal is sent again, since a fault may not recur: its cause may have gone, or it was only
 * queued. It is blocked until we have returned, so a core has the registers and the details of the
 * fault; and any other signal that has come meanwhile stays blocked. A filter might kill for the
 * call that keeps the details. */
static void die(int signal, const siginfo_t *information, ucontext_t *context)
{
    signals_release(signal);
    /* The caller may be a handler that has got past us to the kernel. */
    sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    /* The first process of a container lives on, unless the fault does recur. */
    if (context && getpid() != 1) {
        memset(&context->uc_sigmask, UINT8_MAX, sizeof(uint64_t));
        sigdelset(&context->uc_sigmask, signal);
    }
    if (!context || information->si_code <= 0 || prctl(PR_GET_SECCOMP) != 0 ||
        syscall(SYS_rt_tgsigqueueinfo, getpid(), os_tid(), signal, information) != 0)
        syscall(SYS_tgkill, getpid(), os_tid(), signal);
}

static void on_crash(int signal, siginfo_t *information, void *untrusted_context)
{
    int saved = errno;
    ucontext_t *context =
        are_from_kernel(signal, information, untrusted_context) ? untrusted_context : NULL;
    signal_handler *behind = signals_behind(signal)->sa_sigaction;
    bool is_fatal = signals_behind(signal)->sa_handler == SIG_DFL, is_noted = false;
    /* The first process of a container ignores such a signal, unless it is a fault. */
    if (signals_behind(signal)->sa_handler == SIG_IGN ||
        (is_fatal && context && information->si_code <= 0 && getpid() == 1))
        return;
    /* The child of a vfork has its parent's memory. */
    if (context && getpid() == session_get()->pid) {
        keep_order(signal, is_fatal);
        is_noted = note(signal, information, context, is_fatal);
    }
    if (is_fatal) {
        die(signal, information, context);
        errno = saved;
        return;
    }
    /* The host's handler may call abort, on an alternate stack that has no room for us then. */
    if (context && (uintptr_t)__builtin_frame_address(0) - (uintptr_t)context->uc_stack.ss_sp <
                       min_u64(context->uc_stack.ss_size, NESTING_BYTES))
        crash_signal_arm(false);
    errno = saved;
    behind(signal, information, untrusted_context);
    saved = errno;
    /* After a handler that has returned, abort goes on to kill. */
    if (is_noted && signal != SIGABRT && signals_is_ours(signal) &&
        signals_behind(signal)->sa_handler != SIG_DFL &&
        swap_if_relaxed(&phase, &(uint32_t){CRASH_NOTED}, CRASH_CLAIMED))
        tell_collector(CRASH_SURVIVED);
    errno = saved;
}

void crash_signal_arm(bool is_wanted)
{
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        if (!is_wanted)
            signals_release(signals[i]);
        /* A host that is dying may just have restored the default. */
        else if (load_relaxed(&phase) == CRASH_NONE)
            signals_claim(signals[i], on_crash, CLAIM_IN_FRONT);
    }
}

enum crash_phase crash_signal_phase(const struct crash **last)
{
    *last = &crash;
    return load_acquire(&phase); /* order(crash): acquire, so it has been written down */
}

bool crash_signal_advance(enum crash_phase from, enum crash_phase to)
{
    if (to == CRASH_NONE)
        store_relaxed(&survived_ns, clock_ns(CLOCK_MONOTONIC));
    bool has_advanced = swap_if_acq_rel(&phase, &(uint32_t){from}, to); /* order(crash) */
    os_wake(&phase);
    return has_advanced;
}

bool crash_signal_is_being_handled(void)
{
    sigset_t blocked;
    return pthread_sigmask(SIG_BLOCK, NULL, &blocked) == 0 && is_being_handled(&blocked);
}

void crash_signal_await_course(void)
{
    if (!crash_signal_is_being_handled())
        keep_order(0, false);
}

void crash_signal_after_fork(void)
{
    phase = CRASH_NONE;
    dying = 0;
}
