#include "runtime/collector/crash_signal.h"

#include "runtime/process/os.h"
#include "runtime/process/session.h"

#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PATIENCE_NS (2 * NS_PER_S)

enum phase { PHASE_NONE, PHASE_CLAIMED, PHASE_TOLD, PHASE_NOTED };

/* A handler of the host's may call the one that it has replaced. So each time that ours is put in
 * front, it is another of these, which knows what it has replaced itself. */
#define GENERATIONS 4

static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
static struct chain {
    struct sigaction replaced[GENERATIONS];
    uint32_t count;
    uint32_t withdrawn; /* a bit for each that we have taken away ourselves */
} chains[COUNT_OF(signals)];

static uint32_t phase;
static bool is_armed;
static uint32_t held_up; /* threads whose signal has yet to take its course */
static struct crash crash;

static struct chain *chain_of(int signal)
{
    size_t index = 0;
    while (index + 1 < COUNT_OF(signals) && signals[index] != signal)
        index++;
    return &chains[index];
}

/* Only the first of several threads is noted, and the others wait for that. One that the host has
 * survived makes way for one that it will not. */
static void tell_collector(int signal, const siginfo_t *information, const void *context,
                           bool is_fatal)
{
    uint32_t seen =
        is_fatal && load_relaxed(&phase) == PHASE_NOTED && !crash_signal_is_being_handled()
            ? PHASE_NOTED
            : PHASE_NONE;
    struct session *session = session_pin();
    if (!session)
        return;
    /* The child of a vfork has its parent's memory. */
    bool is_ours = getpid() == session->pid;
    if (is_ours)
        add_relaxed(&held_up, 1);
    if (is_ours && swap_if_relaxed(&phase, &seen, PHASE_CLAIMED)) {
        crash = (struct crash){(uint32_t)signal, os_tid(),
                               information->si_code > 0 ? (uintptr_t)information->si_addr : 0,
                               registers_of_context((const uint64_t *)context +
                                                    REGISTERS_IN_CONTEXT / sizeof(uint64_t))};
        store_release(&phase, PHASE_TOLD); /* order(crash) */
        session_ring(session);
    }
    session_unpin(session);
    for (uint64_t until_ns = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS, now_ns;
         is_ours && ((seen = load_relaxed(&phase)) == PHASE_CLAIMED || seen == PHASE_TOLD) &&
         (now_ns = clock_ns(CLOCK_MONOTONIC)) < until_ns;)
        os_wait(&phase, seen, until_ns - now_ns);
    if (is_ours && !is_fatal)
        add_relaxed(&held_up, UINT32_MAX);
}

/* What a call of that generation stands for. If the handler that it has replaced is back in place,
 * that is the caller, and takes ours for the one before itself. */
static struct sigaction action_behind(int signal, uint32_t generation)
{
    const struct chain *chain = chain_of(signal);
    struct sigaction present;
    if (sigaction(signal, NULL, &present) != 0 ||
        load_relaxed(&chain->withdrawn) >> generation & 1 ||
        present.sa_handler != chain->replaced[generation].sa_handler)
        return chain->replaced[generation];
    return generation && present.sa_handler != SIG_DFL ? chain->replaced[generation - 1]
                                                       : (struct sigaction){.sa_handler = SIG_DFL};
}

static void pass_on(uint32_t generation, int signal, siginfo_t *information, void *context)
{
    int saved = errno;
    struct sigaction replaced = action_behind(signal, generation);
    /* A host that has got ours from `signal` calls it with one argument. */
    bool has_arguments =
        os_is_readable((uintptr_t)information) &&
        os_is_readable((uintptr_t)&information->si_addr) && information->si_signo == signal &&
        os_is_readable((uintptr_t)context) &&
        os_is_readable((uintptr_t)context + REGISTERS_IN_CONTEXT + sizeof crash.registers);
    if (has_arguments && load_relaxed(&is_armed))
        tell_collector(signal, information, context, replaced.sa_handler == SIG_DFL);
    errno = saved;
    if (replaced.sa_handler != SIG_DFL) {
        if (replaced.sa_flags & SA_SIGINFO)
            replaced.sa_sigaction(signal, information, context);
        else
            replaced.sa_handler(signal);
        return;
    }
    /* A fault comes again by itself. A signal that was sent is blocked until we have returned. */
    sigaction(signal, &replaced, NULL);
    if (!has_arguments || information->si_code <= 0 || information->si_code == SI_KERNEL ||
        (signal == SIGBUS && information->si_code == BUS_MCEERR_AO))
        syscall(SYS_tgkill, getpid(), os_tid(), signal);
    errno = saved;
}

#define HANDLER(generation)                                                              \
    static void on_crash_##generation(int signal, siginfo_t *information, void *context) \
    {                                                                                    \
        pass_on(generation, signal, information, context);                               \
    }
HANDLER(0)
HANDLER(1)
HANDLER(2)
HANDLER(3)

static void (*const handlers[GENERATIONS])(int, siginfo_t *, void *) = {on_crash_0, on_crash_1,
                                                                        on_crash_2, on_crash_3};

static uint32_t generation_of(const struct sigaction *action)
{
    uint32_t generation = 0;
    while (generation < GENERATIONS && handlers[generation] != action->sa_sigaction)
        generation++;
    return generation;
}

/* The host's handler runs with its own mask and flags. */
static void put_in_front(int signal, const struct sigaction *present)
{
    struct chain *chain = chain_of(signal);
    struct sigaction ours = *present, meanwhile;
    uint32_t generation = 0;
    while (generation < chain->count &&
           chain->replaced[generation].sa_handler != present->sa_handler)
        generation++;
    /* A host that has put its handler back may have saved ours to call, so it gets its way. */
    if (generation == GENERATIONS || (generation < chain->count && present->sa_handler != SIG_DFL &&
                                      !(chain->withdrawn >> generation & 1)))
        return;
    chain->replaced[generation] = *present;
    chain->count += generation == chain->count;
    ours.sa_sigaction = handlers[generation];
    ours.sa_flags =
        present->sa_handler == SIG_DFL ? SA_SIGINFO | SA_ONSTACK : present->sa_flags | SA_SIGINFO;
    if (sigaction(signal, &ours, &meanwhile) == 0 && meanwhile.sa_handler != present->sa_handler)
        sigaction(signal, &meanwhile, NULL);
    store_relaxed(&chain->withdrawn, chain->withdrawn & ~(1U << generation));
}

void crash_signal_arm(bool is_wanted)
{
    store_relaxed(&is_armed, is_wanted);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct sigaction present;
        /* A host that is dying may just have restored the default. */
        if ((!is_wanted && !chains[i].count) || (is_wanted && load_relaxed(&phase) != PHASE_NONE) ||
            sigaction(signals[i], NULL, &present) != 0)
            continue;
        uint32_t generation = generation_of(&present);
        if (is_wanted && generation == GENERATIONS && present.sa_handler != SIG_IGN)
            put_in_front(signals[i], &present);
        if (is_wanted || generation == GENERATIONS)
            continue;
        store_relaxed(&chains[i].withdrawn, chains[i].withdrawn | 1U << generation);
        sigaction(signals[i], &chains[i].replaced[generation], NULL);
    }
}

const struct crash *crash_signal_take(void)
{
    /* order(crash): acquire, so the registers have been written. */
    return load_acquire(&phase) == PHASE_TOLD ? &crash : NULL;
}

void crash_signal_release(void)
{
    store_release(&phase, PHASE_NOTED); /* order(crash) */
    os_wake(&phase);
}

/* A signal that is not blocked in its handler leaves no sign of a jump. */
bool crash_signal_is_being_handled(void)
{
    sigset_t blocked;
    struct sigaction present;
    return load_acquire(&phase) == PHASE_NOTED && crash.tid == os_tid() && /* order(crash) */
           ((pthread_sigmask(SIG_BLOCK, NULL, &blocked) == 0 &&
             sigismember(&blocked, (int)crash.signal)) ||
            (sigaction((int)crash.signal, NULL, &present) == 0 && present.sa_flags & SA_NODEFER));
}

void crash_signal_forget(void)
{
    swap_if_relaxed(&phase, &(uint32_t){PHASE_NOTED}, PHASE_NONE);
}

void crash_signal_await_course(void)
{
    for (uint64_t until_ns = clock_ns(CLOCK_MONOTONIC) + 2 * PATIENCE_NS;
         load_relaxed(&held_up) && !crash_signal_is_being_handled() &&
         clock_ns(CLOCK_MONOTONIC) < until_ns;)
        os_wait(&held_up, load_relaxed(&held_up), NS_PER_MS);
}

void crash_signal_after_fork(void)
{
    phase = PHASE_NONE;
    held_up = 0;
}
