/* A thread's CPU timer fires on the way back from the kernel, so it interrupts no system call. Its
 * signal is SIGURG, which is ignored by default: one that comes after we have gone does no harm.
 * The handler winds the timer up again, so a host that takes the signal for itself gets one of ours
 * at most for each thread. */
#include "runtime/sampling/cpu_timer.h"

#include "core/util/clock.h"
#include "runtime/process/os.h"
#include "runtime/process/seccomp.h"
#include "runtime/process/session.h"
#include "runtime/process/signals.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NOTIFY_THREAD 4

/* A record's size has 16 bits. */
#define MOST_STACK_BYTES (56 * KIB)
/* Of a record, all but the copies of stacks fits into this. */
#define OTHER_BYTES (2 * KIB)
_Static_assert((8 + MAX_CHAIN_FRAMES + REGISTERS) * 8 + 2 * RED_ZONE_BYTES <= OTHER_BYTES,
               "the header, the time, the chain, the registers and the copies' own words");
#define LARGEST_STACK_BYTES (16 * (uint64_t)MIB)

static bool holds_signal;

/* A record that is being written past the head of a buffer. */
struct draft {
    uint64_t *data, mask;
    uint64_t at, end; /* in words */
};

static void put_word(struct draft *draft, uint64_t word)
{
    store_relaxed(&draft->data[draft->at++ & draft->mask], word);
}

/* Follows the frame pointers. Each is only a guess, so the kernel does the reading. */
static void put_chain(struct draft *draft, const struct registers *registers, uint64_t most)
{
    uint64_t first = draft->at++, frame = registers->of[REGISTER_FP], link[2];
    put_word(draft, registers->of[REGISTER_PC]);
    for (uint64_t floor = registers->of[REGISTER_SP];
         draft->at - first <= most && frame >= floor && frame - floor < LARGEST_STACK_BYTES &&
         proc_peek(0, link, frame, sizeof link) == sizeof link;
         frame = link[0]) {
        put_word(draft, link[1]);
        floor = frame + sizeof link;
    }
    store_relaxed(&draft->data[first & draft->mask], draft->at - first - 1);
}

/* Gives how many words there were to read. */
static uint64_t put_memory(struct draft *draft, uint64_t from, uint64_t count)
{
    const size_t word = sizeof *draft->data;
    uint64_t copied = 0;
    while (copied < count) {
        uint64_t at = draft->at & draft->mask, more = min_u64(count - copied, draft->mask + 1 - at);
        uint64_t got = proc_peek(0, &draft->data[at], from + copied * word, more * word) / word;
        copied += got;
        draft->at += got;
        count = got < more ? copied : count;
    }
    return copied;
}

/* With the red zone, unless that lies past the end of the stack. */
static struct stack_copy put_stack(struct draft *draft, uint64_t sp, uint64_t bytes)
{
    const size_t word = sizeof *draft->data;
    uint64_t header = draft->at, from = sp - RED_ZONE_BYTES;
    draft->at += 2;
    uint64_t count = bytes ? put_memory(draft, from, (bytes + RED_ZONE_BYTES) / word) : 0;
    if (!count)
        count = put_memory(draft, from = sp, bytes / word);
    store_relaxed(&draft->data[header & draft->mask], from);
    store_relaxed(&draft->data[(header + 1) & draft->mask], count * word);
    return (struct stack_copy){from, count * word, draft->data, header + 2, draft->mask};
}

static uint64_t stack_bytes_above(uint64_t sp)
{
    uint64_t bytes = os_own_stack_bytes(sp);
    return bytes ? bytes : MAX_STACK_COPY_BYTES;
}

/* The sp of the code that the outermost handler on an alternate stack has interrupted, or 0. The
 * kernel has put its context near the top, and in that a description of this very stack. */
static uint64_t find_interrupted_sp(const struct stack_copy *copy, const stack_t *alternate)
{
    uint64_t base, bytes, words[REGISTERS];
    for (uint64_t at = copy->address + copy->bytes; at > copy->address; at -= sizeof at) {
        if (!stack_copy_read(copy, at + offsetof(ucontext_t, uc_stack.ss_sp), &base) ||
            !stack_copy_read(copy, at + offsetof(ucontext_t, uc_stack.ss_size), &bytes) ||
            base != (uintptr_t)alternate->ss_sp || bytes != alternate->ss_size)
            continue;
        return stack_copy_read_all(copy, at + REGISTERS_IN_CONTEXT, words, REGISTERS)
                   ? registers_of_context(words).of[REGISTER_SP]
                   : 0;
    }
    return 0;
}

/* In much the layout of a perf event's sample. The collector unwinds it. */
static void put_sample(struct draft *draft, const ucontext_t *context)
{
    struct registers registers =
        registers_of_context((const uint64_t *)context + REGISTERS_IN_CONTEXT / sizeof(uint64_t));
    const stack_t *alternate = &context->uc_stack;
    uint64_t sp = registers.of[REGISTER_SP], offset = sp - (uintptr_t)alternate->ss_sp;
    bool is_in_handler = offset < alternate->ss_size;
    uint64_t bytes = !seccomp_last_allowed(SECCOMP_PEEK) ? 0
                     : is_in_handler                     ? alternate->ss_size - offset
                                                         : stack_bytes_above(sp);
    uint64_t room =
        min_u64(MOST_STACK_BYTES, (draft->end - draft->at) * sizeof bytes - OTHER_BYTES);
    put_word(draft, clock_ns(CLOCK_MONOTONIC));
    put_chain(draft, &registers, bytes > room ? MAX_CHAIN_FRAMES : 1);
    put_word(draft, PERF_REGISTERS_64);
    for (size_t i = 0; i < REGISTERS; i++)
        put_word(draft, registers.of[i]);
    struct stack_copy copy = put_stack(draft, sp, min_u64(bytes, room));
    sp = is_in_handler ? find_interrupted_sp(&copy, alternate) : 0;
    put_stack(draft, sp, sp ? min_u64(stack_bytes_above(sp), excess_u64(room, copy.bytes)) : 0);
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
    session_end_doze();
    uint64_t word, room = buffer->data_bytes - (head - tail);
    if (room < 3 * KIB) {
        add_relaxed(&buffer->lost, periods);
        return;
    }
    struct draft draft = {(uint64_t *)page + sample_buffer_bytes(0) / sizeof word,
                          buffer->data_bytes / sizeof word - 1, head / sizeof word + 1,
                          (head + room) / sizeof word};
    put_sample(&draft, context);
    struct perf_header header = {PERF_TIMER_SAMPLE, (uint16_t)min_u64(periods, UINT16_MAX),
                                 (uint16_t)(draft.at * sizeof word - head)};
    memcpy(&word, &header, sizeof word);
    store_relaxed(&draft.data[head / sizeof word & draft.mask], word);
    store_release(&page->head, head + header.bytes); /* order(buffer) */
}

bool cpu_timer_hold_signal(void)
{
    return holds_signal = signals_claim(SIGURG, on_timer, CLAIM_IF_FREE);
}

void cpu_timer_release_signal(void)
{
    if (holds_signal)
        signals_release(SIGURG);
    holds_signal = false;
}

/* Such a thread could find our signal in sigwait, or have it end an epoll_pwait. */
bool cpu_timer_signal_is_blocked(uint32_t tid)
{
    return proc_thread_status(tid, "SigBlk", 16, UINT64_MAX) >> (SIGURG - 1) & 1;
}

int cpu_timer_open(struct sample_buffer *buffer, uint32_t tid, uint32_t hz)
{
    if (!buffer->page) {
        struct perf_page *page = pages_map(sample_buffer_bytes(buffer->data_bytes));
        if (!page)
            return -ENOMEM;
        madvise(page, sample_buffer_bytes(buffer->data_bytes), MADV_DONTFORK);
        store_release(&buffer->page, page); /* order(buffer) */
    }
    buffer->read = load_relaxed(&buffer->page->head);
    store_relaxed(&buffer->page->tail, buffer->read);
    struct {
        void *value;
        int signal, how, tid, unused[11];
    } event = {buffer, SIGURG, NOTIFY_THREAD, (int)tid};
    int timer;
    if (syscall(SYS_timer_create, clock_of_thread(tid), &event, &timer) != 0)
        return -errno;
    buffer->has_timer = true;
    store_relaxed(&buffer->timer, timer);
    store_relaxed(&buffer->period_ns, NS_PER_S / hz);
    /* By lot, or a thread that uses less than a period would never be sampled. */
    uint64_t first_ns = 1 + clock_lot((uint32_t)(NS_PER_S / hz));
    store_relaxed(&buffer->due_ns, clock_ns(clock_of_thread(tid)) + first_ns);
    if (wind_up(buffer, first_ns))
        return 0;
    sample_buffer_close(buffer, false);
    return -ESRCH;
}
