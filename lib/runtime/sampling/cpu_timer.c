/* The fallback where perf events are refused. A thread's CPU timer fires on the way back from the
 * kernel, so it interrupts no system call. Its signal is SIGURG, which is ignored by default: one
 * that comes after we have gone does no harm. The handler winds the timer up again, so a host that
 * takes the signal for itself gets one of ours at most for each thread. */
#include "runtime/sampling/sample_buffer.h"

#include "core/util/clock.h"
#include "runtime/process/os.h"
#include "runtime/process/seccomp.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#define NOTIFY_THREAD 4

/* Follows the frame pointers. Each is only a guess, so the kernel does the reading. */
static uint64_t unwind(const mcontext_t *machine, uint64_t addresses[MAX_STACK_FRAMES])
{
#if defined(__x86_64__)
    uint64_t frame = (uint64_t)machine->gregs[REG_RBP], floor = (uint64_t)machine->gregs[REG_RSP];
    addresses[0] = (uint64_t)machine->gregs[REG_RIP];
#else
    uint64_t frame = machine->regs[29], floor = machine->sp;
    addresses[0] = machine->pc;
#endif
    uint64_t count = 1, link[2];
    while (count < MAX_STACK_FRAMES && frame >= floor && frame - floor < 16 * (uint64_t)MIB &&
           seccomp_last_allowed(SECCOMP_PEEK) && os_peek(link, frame, sizeof link)) {
        addresses[count++] = link[1];
        floor = frame + sizeof link;
        frame = link[0];
    }
    return count;
}

/* Our signal is lost if the thread has one of the host's pending, so it repeats, slowly. */
static bool wind_up(const struct sample_buffer *buffer, uint64_t ns)
{
    int saved = errno;
    struct itimerspec setting = {{1, 0}, {(time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S)}};
    bool is_wound = syscall(SYS_timer_settime, buffer->timer, 0, &setting, NULL) == 0;
    errno = saved;
    return is_wound;
}

/* Gives how many periods have passed. The kernel looks at CPU timers only at its ticks. */
static uint64_t pass_periods(struct sample_buffer *buffer)
{
    uint64_t now_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID),
             period_ns = load_relaxed(&buffer->period_ns);
    uint64_t due_ns = load_relaxed(&buffer->due_ns);
    uint64_t periods = excess_u64(now_ns + period_ns, due_ns) / period_ns;
    due_ns += periods * period_ns;
    store_relaxed(&buffer->due_ns, due_ns);
    wind_up(buffer, due_ns - now_ns);
    return periods;
}

static void on_timer(int signal, siginfo_t *information, void *context)
{
    (void)signal;
    struct sample_buffer *buffer = information->si_value.sival_ptr;
    if (information->si_code != SI_TIMER)
        return;
    /* order(buffer): acquire, so the buffer is there, and the reader has finished below the tail.
     */
    struct perf_page *page = load_acquire(&buffer->page);
    uint64_t tail = load_acquire(&page->tail), head = load_relaxed(&page->head);
    /* An earlier timer's signal may come late. */
    uint64_t periods =
        information->si_timerid == load_relaxed(&buffer->timer) ? pass_periods(buffer) : 0;
    if (!periods)
        return;
    struct perf_record record = {PERF_TIMER_SAMPLE, (uint16_t)min_u64(periods, UINT16_MAX)};
    record.words[0] = clock_ns(CLOCK_MONOTONIC);
    record.words[1] = unwind(&((const ucontext_t *)context)->uc_mcontext, record.words + 2);
    record.bytes = (uint16_t)((3 + record.words[1]) * sizeof(uint64_t));
    if (head - tail + record.bytes > buffer->data_bytes)
        return;
    uint64_t *data = (uint64_t *)page + sample_buffer_bytes(0) / sizeof *data, word;
    for (size_t at = 0; at < record.bytes; at += sizeof word) {
        memcpy(&word, (const char *)&record + at, sizeof word);
        store_relaxed(&data[(head + at) % buffer->data_bytes / sizeof word], word);
    }
    store_release(&page->head, head + record.bytes); /* order(buffer) */
}

static bool is_ours(struct sigaction *action)
{
    return sigaction(SIGURG, NULL, action) == 0 && action->sa_sigaction == on_timer;
}

bool cpu_timer_hold_signal(void)
{
    struct sigaction action = {.sa_handler = SIG_IGN};
    if (is_ours(&action) || action.sa_handler != SIG_DFL)
        return action.sa_sigaction == on_timer;
    action = (struct sigaction){.sa_sigaction = on_timer,
                                .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    sigfillset(&action.sa_mask);
    return sigaction(SIGURG, &action, NULL) == 0;
}

void cpu_timer_release_signal(void)
{
    struct sigaction action;
    if (is_ours(&action))
        sigaction(SIGURG, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
}

/* Such a thread could find our signal in sigwait, or have it end an epoll_pwait. */
bool cpu_timer_signal_is_blocked(uint32_t tid)
{
    return os_thread_status(tid, "SigBlk", 16, UINT64_MAX) >> (SIGURG - 1) & 1;
}

int cpu_timer_open(struct sample_buffer *buffer, uint32_t tid, uint32_t hz)
{
    if (!buffer->page) {
        struct perf_page *page = os_map(sample_buffer_bytes(buffer->data_bytes));
        if (!page)
            return -ENOMEM;
        madvise(page, sample_buffer_bytes(buffer->data_bytes), MADV_DONTFORK);
        store_release(&buffer->page, page); /* order(buffer) */
    }
    store_relaxed(&buffer->page->tail, load_relaxed(&buffer->page->head));
    struct {
        void *value;
        int signal, how, tid, unused[11];
    } event = {buffer, SIGURG, NOTIFY_THREAD, (int)tid};
    int timer;
    if (syscall(SYS_timer_create, os_thread_clock(tid), &event, &timer) != 0)
        return -errno;
    buffer->has_timer = true;
    store_relaxed(&buffer->timer, timer);
    store_relaxed(&buffer->period_ns, NS_PER_S / hz);
    store_relaxed(&buffer->due_ns, clock_ns(os_thread_clock(tid)) + NS_PER_S / hz);
    if (wind_up(buffer, NS_PER_S / hz))
        return 0;
    sample_buffer_close(buffer, false);
    return -ESRCH;
}
