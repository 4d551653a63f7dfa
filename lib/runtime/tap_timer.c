/* The fallback where perf events are refused. A thread's CPU timer fires on the way back from the
 * kernel, so it interrupts no system call. Its signal is SIGURG, which is ignored by default: one
 * that comes after we have gone does no harm. */
#include "runtime/tap.h"

#include "core/clock.h"
#include "runtime/os.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#define NOTIFY_THREAD 4

/* Follows the frame pointers. Each is only a guess, so the kernel does the reading. */
static uint64_t unwind(const mcontext_t *machine, uint64_t addresses[TAP_MAX_FRAMES])
{
#if defined(__x86_64__)
    uint64_t frame = (uint64_t)machine->gregs[REG_RBP], floor = (uint64_t)machine->gregs[REG_RSP];
    addresses[0] = (uint64_t)machine->gregs[REG_RIP];
#else
    uint64_t frame = machine->regs[29], floor = machine->sp;
    addresses[0] = machine->pc;
#endif
    uint64_t count = 1, link[2];
    while (count < TAP_MAX_FRAMES && frame >= floor && frame - floor < 16 * (uint64_t)MIB &&
           os_peek(link, frame, sizeof link)) {
        addresses[count++] = link[1];
        floor = frame + sizeof link;
        frame = link[0];
    }
    return count;
}

static void on_timer(int signal, siginfo_t *information, void *context)
{
    (void)signal;
    const struct tap *tap = information->si_value.sival_ptr;
    if (information->si_code != SI_TIMER)
        return;
    /* order(tap): acquire, so the buffer is there, and the reader has finished below the tail. */
    struct tap_page *page = load_acquire(&tap->page);
    uint64_t tail = load_acquire(&page->tail), head = load_relaxed(&page->head);
    struct tap_record record = {
        TAP_TIMER_SAMPLE, (uint16_t)min_u64(1 + (uint64_t)information->si_overrun, UINT16_MAX)};
    record.words[0] = clock_ns(CLOCK_MONOTONIC);
    record.words[1] = unwind(&((const ucontext_t *)context)->uc_mcontext, record.words + 2);
    record.bytes = (uint16_t)((3 + record.words[1]) * sizeof(uint64_t));
    if (head - tail + record.bytes > tap->data_bytes)
        return;
    uint64_t *data = (uint64_t *)page + tap_mapped_bytes(0) / sizeof *data, word;
    for (size_t at = 0; at < record.bytes; at += sizeof word) {
        memcpy(&word, (const char *)&record + at, sizeof word);
        store_relaxed(&data[(head + at) % tap->data_bytes / sizeof word], word);
    }
    store_release(&page->head, head + record.bytes); /* order(tap) */
}

static bool is_ours(struct sigaction *action)
{
    return sigaction(SIGURG, NULL, action) == 0 && action->sa_sigaction == on_timer;
}

bool tap_hold_signal(void)
{
    struct sigaction action = {.sa_handler = SIG_IGN};
    if (is_ours(&action) || action.sa_handler != SIG_DFL)
        return action.sa_sigaction == on_timer;
    action = (struct sigaction){.sa_sigaction = on_timer,
                                .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    sigfillset(&action.sa_mask);
    return sigaction(SIGURG, &action, NULL) == 0;
}

void tap_release_signal(void)
{
    struct sigaction action;
    if (is_ours(&action))
        sigaction(SIGURG, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
}

/* Such a thread could find our signal in sigwait, or have it end an epoll_pwait. */
bool tap_signal_is_blocked(uint32_t tid)
{
    char path[64], status[PATH_BYTES];
    snprintf(path, sizeof path, "/proc/self/task/%u/status", tid);
    const char *mask = os_read_text(path, status, sizeof status) ? strstr(status, "SigBlk:") : NULL;
    return !mask || strtoull(mask + strlen("SigBlk:"), NULL, 16) >> (SIGURG - 1) & 1;
}

int tap_open_timer(struct tap *tap, uint32_t tid, uint32_t hz)
{
    if (!tap->page) {
        struct tap_page *page = os_map(tap_mapped_bytes(tap->data_bytes));
        if (!page)
            return -ENOMEM;
        madvise(page, tap_mapped_bytes(tap->data_bytes), MADV_DONTFORK);
        store_release(&tap->page, page); /* order(tap) */
    }
    store_relaxed(&tap->page->tail, load_relaxed(&tap->page->head));
    struct {
        void *value;
        int signal, how, tid, unused[11];
    } event = {tap, SIGURG, NOTIFY_THREAD, (int)tid};
    struct timespec period = {(time_t)(1 / hz), (long)(NS_PER_S / hz % NS_PER_S)};
    if (syscall(SYS_timer_create, os_thread_clock(tid), &event, &tap->timer) != 0)
        return -errno;
    tap->has_timer = true;
    if (syscall(SYS_timer_settime, tap->timer, 0, &(struct itimerspec){period, period}, NULL) == 0)
        return 0;
    tap_close(tap, false);
    return -ESRCH;
}
