#include "core/sampler/thread_buffers.h"

#include "core/sampler/blocked_call.h"
#include "core/sampler/locked_memory.h"

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define SMALL_BUFFER_BYTES (8 * KIB)
#define SMALL_TIMER_BUFFER_BYTES (16 * KIB)
#define LEAST_STACK_BUFFER_BYTES (64 * KIB)
#define MOST_STACK_BUFFER_BYTES (2 * MIB)
/* A buffer of full size lasts this long, and a smaller one holds at least this many stacks. */
#define BUFFER_LASTS_MS 50
#define LEAST_STACKS 6
#define LONGEST_PATIENCE_NS (20 * NS_PER_MS)
#define IDLE_AFTER_NS NS_PER_S
/* A thread is young until it has used this many periods. Its first period is at least this part of
 * one, and lasts for this many samples. */
#define YOUNG_PERIODS 20
#define SHORTEST_PART 8
#define FIRST_SAMPLES 8
#define STACK_PAGE_BYTES (4 * KIB)
#define STACK_PAGES_MAPPED 16

/* Ninths of the segment that all buffers may take: for stacks before a thread has had a sample, for
 * stacks at all, and in all. */
enum share { SHARE_AT_ONCE = 1, SHARE_STACKS = 2, SHARE_ALL = 3 };

static uint32_t full_buffer_bytes(uint32_t hz)
{
    uint32_t bytes = LEAST_STACK_BUFFER_BYTES;
    while (bytes < MOST_STACK_BUFFER_BYTES &&
           bytes / MAX_STACK_COPY_BYTES < max_u64(LEAST_STACKS, 2 + hz * BUFFER_LASTS_MS / 1000))
        bytes *= 2;
    return bytes;
}

uint64_t thread_buffers_patience_ns(const struct sampled_threads *threads)
{
    uint64_t stacks = full_buffer_bytes(threads->hz) / MAX_STACK_COPY_BYTES;
    return min_u64(LONGEST_PATIENCE_NS, stacks * NS_PER_S / threads->hz / 3);
}

static bool make_room(struct sampled_threads *threads, uint32_t data_bytes, enum share share)
{
    uint64_t bytes = threads->used_bytes + sample_buffer_bytes(data_bytes);
    uint64_t more =
        (excess_u64(bytes, threads->charged_bytes) + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
    if (bytes > (uint64_t)threads->target->segment->geometry.bytes / 9 * share ||
        (more && !target_charge(threads->target, more)))
        return false;
    threads->charged_bytes += more;
    return true;
}

static int open_perf(struct sampled_threads *threads, struct sampled_thread *thread, uint64_t way,
                     uint32_t bytes, enum share share)
{
    struct sample_buffer *buffer = &thread->buffer;
    /* A timer's buffer that has stayed must keep its size. */
    if (buffer->page || !target_may_use_perf(threads->target))
        return -EPERM;
    buffer->data_bytes = (uint32_t)max_u64(bytes, sample_buffer_bytes(0));
    uint64_t usual_ns = NS_PER_S / threads->hz,
             period_ns = thread->first_period_ns ? thread->first_period_ns : usual_ns;
    /* Samples that come much more often must be smaller, or the buffer would overflow. */
    uint64_t stack_bytes = min_u64(MAX_STACK_COPY_BYTES, bytes / LEAST_STACKS) *
                           min_u64(2 * period_ns, usual_ns) / usual_ns;
    buffer->stack_bytes = share == SHARE_ALL ? 0 : (uint32_t)(stack_bytes / 8 * 8);
    struct locked_memory *locked = threads->target->locked;
    size_t mapped_bytes = sample_buffer_bytes(buffer->data_bytes);
    if (!make_room(threads, buffer->data_bytes, share) ||
        (locked && !locked_memory_take(locked, mapped_bytes, share)))
        return -ENOMEM;
    /* From outside, switches are wanted only of a young thread, and must not crowd out samples. */
    bool is_own = !threads->target->pid;
    thread->queue.is_whole = is_own || (thread->first_period_ns && share == SHARE_AT_ONCE);
    int error = sample_buffer_open_perf(
        buffer, (struct perf_choice){thread->tid, threads->only_watches ? 0 : period_ns,
                                     way == SAMPLER_PERF, is_own, thread->queue.is_whole});
    if (error && locked)
        locked_memory_give_back(locked, mapped_bytes);
    threads->used_bytes += error ? 0 : mapped_bytes;
    return error;
}

static bool is_short_of_locked(const struct sampled_threads *threads)
{
    return threads->target->locked && threads->target->locked->unit_bytes;
}

/* The more of the room is in use, the smaller the buffer. */
static int open_largest(struct sampled_threads *threads, struct sampled_thread *thread,
                        uint64_t way)
{
    uint32_t bytes = full_buffer_bytes(threads->hz);
    int error =
        threads->only_watches ? -ENOMEM : open_perf(threads, thread, way, bytes, SHARE_AT_ONCE);
    bool wants_stacks = thread->wants_stacks || (!threads->used_bytes && !threads->only_watches &&
                                                 !is_short_of_locked(threads));
    for (bytes /= 2; error == -ENOMEM && wants_stacks && bytes >= LEAST_STACK_BUFFER_BYTES;
         bytes /= 2)
        error = open_perf(threads, thread, way, bytes, SHARE_STACKS);
    return error == -ENOMEM ? open_perf(threads, thread, way, SMALL_BUFFER_BYTES, SHARE_ALL)
                            : error;
}

/* A timer copies no more than the stack holds. Its buffer stays for the next thread. */
static int open_timer(struct sampled_threads *threads, struct sampled_thread *thread)
{
    struct sample_buffer *buffer = &thread->buffer;
    bool is_new = !buffer->page;
    if (is_new) {
        uint32_t bytes = full_buffer_bytes(threads->hz) / 2;
        bytes = make_room(threads, bytes, SHARE_AT_ONCE) ? bytes : SMALL_TIMER_BUFFER_BYTES;
        buffer->data_bytes = bytes;
        if (!make_room(threads, bytes, SHARE_ALL))
            return -ENOMEM;
    }
    int error = threads->open_timer(buffer, thread->tid, threads->hz);
    threads->used_bytes += is_new && buffer->page ? sample_buffer_bytes(buffer->data_bytes) : 0;
    return error;
}

static int open_buffer(struct sampled_threads *threads, struct sampled_thread *thread)
{
    uint64_t *sampler = &threads->target->segment->header->info.sampler;
    uint64_t last = threads->open_timer ? SAMPLER_TIMERS : SAMPLER_PERF_USER;
    /* The first thread settles which way works; the ways are in order of preference. */
    bool is_settled = *sampler != SAMPLER_NONE;
    int error = threads->error;
    for (uint64_t way = is_settled ? *sampler : SAMPLER_PERF; way <= last; way++) {
        error = way == SAMPLER_TIMERS ? open_timer(threads, thread)
                                      : open_largest(threads, thread, way);
        if (!error || error == -EAGAIN)
            *sampler = way;
        if (!error || error == -EAGAIN || error == -ESRCH || is_settled)
            return error;
    }
    *sampler = SAMPLER_REFUSED;
    return error;
}

static void close_buffers(struct sampled_threads *threads, struct sampled_thread *first,
                          uint32_t count)
{
    for (struct sampled_thread *thread = first; thread < first + count; thread++) {
        size_t bytes = thread->buffer.is_perf ? sample_buffer_bytes(thread->buffer.data_bytes) : 0;
        threads->used_bytes -= bytes;
        if (threads->target->locked)
            locked_memory_give_back(threads->target->locked, bytes);
        if (!threads->close_buffers)
            sample_buffer_close(&thread->buffer, false);
    }
    if (threads->close_buffers)
        threads->close_buffers(first, count);
}

/* Only upwards, since a stack may grow down to wherever it is read. */
void thread_buffers_map_stack(const struct target *target, uint64_t sp)
{
    char bytes[STACK_PAGES_MAPPED];
    struct iovec pages[STACK_PAGES_MAPPED];
    for (size_t i = 0; i < STACK_PAGES_MAPPED; i++)
        pages[i] = (struct iovec){(void *)(uintptr_t)(sp + i * STACK_PAGE_BYTES), 1};
    if (target_may_peek(target))
        syscall(SYS_process_vm_readv, target->pid ? target_reader(target) : syscall(SYS_gettid),
                &(struct iovec){bytes, sizeof bytes}, 1UL, pages, COUNT_OF(pages), 0UL);
}

/* A new event starts its period afresh, so what had passed of the old one's goes to the next
 * sample. Otherwise threads that run in short bursts would count for too little. */
static void close_for_swap(struct sampled_threads *threads, struct sampled_thread *thread)
{
    struct thread_times times;
    close_buffers(threads, thread, 1);
    proc_thread_times(threads->target->pid, thread->tid, &times);
    thread->owed_ns +=
        excess_u64(times.cpu_ns, thread->opened_cpu_ns) % max_u64(thread->buffer.period_ns, 1);
    thread->opened_cpu_ns = times.cpu_ns;
    thread->wait.switched_ns = 0;
    threads->swaps++;
    /* From now on its last part of a period will go unsampled, which is half of one on average. */
    if (thread->first_samples) {
        thread->owed_ns += NS_PER_S / threads->hz / 2;
        thread->first_period_ns = thread->first_samples = 0;
    }
}

/* A thread that uses less than a period must have its chance of a sample, but a perf event has no
 * phase that could be set. So a young thread gets a shorter period by lot. Its first sample counts
 * in full, and of the next only those that end a usual period. */
static void draw_first_period(const struct sampled_threads *threads, struct sampled_thread *thread)
{
    uint64_t usual_ns = NS_PER_S / threads->hz;
    thread->first_samples = 0;
    thread->owed_ns = 0;
    thread->first_period_ns = thread->opened_cpu_ns < YOUNG_PERIODS * usual_ns
                                  ? max_u64(clock_lot((uint32_t)usual_ns), usual_ns / SHORTEST_PART)
                                  : 0;
}

/* Frees the entry if that fails. */
static bool start_thread(struct sampled_threads *threads, struct sampled_thread *thread)
{
    char name[PROC_NAME_BYTES];
    threads->error = open_buffer(threads, thread);
    thread->wants_stacks = false;
    if (threads->error) {
        thread->tid = 0;
        return false;
    }
    bool runs = proc_thread_state(threads->target->pid, thread->tid, name) == 'R';
    thread->pause = runs ? PAUSE_UNKNOWN : PAUSE_BLOCKED;
    thread->paused_ns = clock_ns(CLOCK_MONOTONIC);
    struct blocked_call call;
    if (!runs && thread->buffer.is_perf && thread->buffer.stack_bytes &&
        blocked_call_read(threads->target, thread->tid, &call) == THREAD_BLOCKED)
        thread_buffers_map_stack(threads->target, call.sp);
    return true;
}

/* Makes the large buffer of the thread that has gone longest without a sample a small one. */
static bool shrink_one(struct sampled_threads *threads, uint64_t sampled_before_ns)
{
    struct sampled_thread *idlest = NULL;
    for (struct sampled_thread *at = threads->all; at < threads->all + threads->count; at++) {
        if (at->tid && at->buffer.is_perf && at->buffer.stack_bytes &&
            at->sampled_ns < (idlest ? idlest->sampled_ns : sampled_before_ns))
            idlest = at;
    }
    if (!idlest || !target_may_use_perf(threads->target))
        return false;
    close_for_swap(threads, idlest);
    if (open_perf(threads, idlest, threads->target->segment->header->info.sampler,
                  SMALL_BUFFER_BYTES, SHARE_ALL) != 0)
        idlest->tid = 0;
    return true;
}

/* Gives up the thread that has gone longest without a sample. */
static bool drop_one(struct sampled_threads *threads, uint64_t sampled_before_ns)
{
    struct sampled_thread *idlest = NULL;
    for (struct sampled_thread *at = threads->all; at < threads->all + threads->count; at++) {
        if (at->tid && at->sampled_ns < (idlest ? idlest->sampled_ns : sampled_before_ns))
            idlest = at;
    }
    if (!idlest)
        return false;
    close_buffers(threads, idlest, 1);
    idlest->tid = 0;
    return true;
}

/* That every thread is sampled comes before that any has whole stacks, and one that runs comes
 * before one that is idle. */
bool thread_buffers_open(struct sampled_threads *threads, struct sampled_thread *thread,
                         uint32_t tid, uint64_t cpu_ns, bool runs)
{
    do {
        /* Not as a whole, since a timer's handler may still be looking at the buffer. */
        thread->tid = tid;
        thread->has_ended = false;
        thread->opened_cpu_ns = cpu_ns;
        draw_first_period(threads, thread);
        if (start_thread(threads, thread)) {
            thread->first_period_ns = thread->buffer.is_perf ? thread->first_period_ns : 0;
            return true;
        }
    } while (threads->error == -ENOMEM &&
             (shrink_one(threads, UINT64_MAX) ||
              (runs && !threads->open_timer &&
               drop_one(threads, clock_ns(CLOCK_MONOTONIC) - IDLE_AFTER_NS))));
    threads->lacks_locked |= threads->error == -ENOMEM && is_short_of_locked(threads);
    return false;
}

/* A thread with a sample only now and then would lose the buffer again before its next. */
static void enlarge(struct sampled_threads *threads, struct sampled_thread *thread, uint64_t now_ns)
{
    if (thread->is_busy && !make_room(threads, full_buffer_bytes(threads->hz), SHARE_AT_ONCE))
        shrink_one(threads, excess_u64(now_ns, IDLE_AFTER_NS));
    if (!(thread->first_samples >= FIRST_SAMPLES ||
          make_room(threads, LEAST_STACK_BUFFER_BYTES, SHARE_STACKS)) ||
        !target_may_use_perf(threads->target))
        return;
    close_for_swap(threads, thread);
    if (!start_thread(threads, thread) || !thread->buffer.stack_bytes) {
        threads->swap_due_ns = now_ns + IDLE_AFTER_NS;
        threads->lacks_locked |= is_short_of_locked(threads);
    }
}

uint64_t thread_buffers_note_sample(const struct sampled_threads *threads,
                                    struct sampled_thread *thread, uint64_t periods, uint64_t ns)
{
    uint64_t usual_ns = NS_PER_S / threads->hz;
    if (thread->first_period_ns && !thread->first_samples++)
        thread->owed_ns = usual_ns + thread->first_period_ns / 2;
    else
        thread->owed_ns += periods * (thread->first_period_ns ? thread->first_period_ns : usual_ns);
    uint64_t owed_periods = thread->owed_ns / usual_ns;
    thread->owed_ns %= usual_ns;
    thread->wait.time.sampled_ns += owed_periods * usual_ns;
    thread->wants_stacks |= thread->first_samples >= FIRST_SAMPLES;
    thread->wants_stacks |= thread->buffer.is_perf && !thread->buffer.stack_bytes;
    thread->is_busy = ns < thread->sampled_ns + IDLE_AFTER_NS;
    thread->sampled_ns = ns;
    return owed_periods;
}

void thread_buffers_settle(struct sampled_threads *threads, uint64_t now_ns)
{
    for (struct sampled_thread *at = threads->all; at && at < threads->all + threads->count; at++) {
        if (at->tid && at->has_ended) {
            close_buffers(threads, at, 1);
            at->tid = 0;
        } else if (at->tid && at->wants_stacks &&
                   (now_ns >= threads->swap_due_ns || at->first_samples >= FIRST_SAMPLES)) {
            enlarge(threads, at, now_ns);
        }
        at->wants_stacks = false;
    }
}

void thread_buffers_close_all(struct sampled_threads *threads)
{
    if (threads->count)
        close_buffers(threads, threads->all, threads->count);
    for (uint32_t i = 0; i < threads->count; i++)
        threads->all[i].tid = 0;
}
