#include "core/sampler/sampled_threads.h"

#include "core/sampler/blocked_call.h"
#include "core/sampler/locked_memory.h"
#include "core/util/pages.h"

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
/* Later threads merge by name, or a server that keeps making them would fill the cap. */
#define THREADS_TOLD_APART 512
#define MERGED_NAMES 256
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

struct sampled_thread *sampled_threads_find(const struct sampled_threads *threads, uint32_t tid)
{
    for (uint32_t i = 0; i < threads->count; i++) {
        if (threads->all[i].tid == tid)
            return &threads->all[i];
    }
    return NULL;
}

uint32_t sampled_threads_name(struct sampled_threads *threads, const struct sampled_thread *thread,
                              const char *name)
{
    char merged[LABEL_BYTES];
    size_t length = 0;
    if (thread->shown_tid)
        return target_name(threads->target, name, strlen(name));
    for (const char *at = name; *at && length < sizeof merged; at++) {
        size_t digits = strspn(at, "0123456789");
        merged[length++] = (char)(digits ? '#' : *at);
        at += digits ? digits - 1 : 0;
    }
    const uint32_t *count = &threads->target->segment->header->name_count;
    uint32_t before = load_relaxed(count), id = threads->merged_names < MERGED_NAMES
                                                    ? target_name(threads->target, merged, length)
                                                    : NAME_OTHER;
    threads->merged_names += id >= before;
    return id;
}

static uint32_t full_buffer_bytes(uint32_t hz)
{
    uint32_t bytes = LEAST_STACK_BUFFER_BYTES;
    while (bytes < MOST_STACK_BUFFER_BYTES &&
           bytes / MAX_STACK_COPY_BYTES < max_u64(LEAST_STACKS, 2 + hz * BUFFER_LASTS_MS / 1000))
        bytes *= 2;
    return bytes;
}

uint64_t sampled_threads_patience_ns(const struct sampled_threads *threads)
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
void sampled_threads_map_stack(const struct target *target, uint64_t sp)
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
        sampled_threads_map_stack(threads->target, call.sp);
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

/* What the kernel has not counted of its life so far went in the state that it is in now. */
static void start_counting(const struct sampled_threads *threads, struct sampled_thread *thread,
                           struct thread_times times)
{
    struct birth birth = threads->births[thread->tid % BIRTHS_KEPT];
    bool is_new = birth.tid == thread->tid && birth.ns + YOUNG_THREAD_NS > thread->attached_ns;
    uint64_t busy_ns = times.cpu_ns + times.queued_ns;
    thread->wait = (struct thread_wait){
        .time = {is_new ? birth.ns : thread->attached_ns, is_new ? 0 : busy_ns, .times = times}};
    thread->queue = (struct run_queue){
        .taken = {.out_ns = min_u64(is_new ? birth.ns + busy_ns : UINT64_MAX, thread->attached_ns),
                  .is_preempted = thread->pause != PAUSE_BLOCKED},
        .queued_ns = times.queued_ns,
        .is_whole = thread->buffer.is_perf && thread->queue.is_whole,
        .read_ns = thread->attached_ns,
        .cpu_ns = times.cpu_ns};
}

struct scan {
    struct sampled_threads *threads;
    bool has_found;
    uint32_t starting; /* of the threads that cannot be sampled */
};

static bool take_thread(uint32_t tid, void *context)
{
    struct scan *scan = context;
    struct sampled_threads *threads = scan->threads;
    struct sampled_thread *thread = sampled_threads_find(threads, tid);
    char name[PROC_NAME_BYTES];
    if (thread)
        thread->is_listed = true;
    int state = thread ? 0 : proc_thread_state(threads->target->pid, tid, name);
    if (!state)
        return true;
    struct thread_times times;
    bool has_times = proc_thread_times(threads->target->pid, tid, &times);
    thread = sampled_threads_find(threads, 0);
    if (!thread && threads->count < threads->capacity)
        thread = &threads->all[threads->count++];
    bool is_started = false;
    /* That every thread is sampled comes before that any has whole stacks, and one that runs comes
     * before one that is idle. */
    while (thread && !is_started) {
        /* Not as a whole, since a timer's handler may still be looking at the buffer. */
        thread->tid = tid;
        thread->has_ended = false;
        thread->opened_cpu_ns = times.cpu_ns;
        draw_first_period(threads, thread);
        is_started = start_thread(threads, thread);
        if (!is_started && (threads->error != -ENOMEM ||
                            !(shrink_one(threads, UINT64_MAX) ||
                              (state == 'R' && !threads->open_timer &&
                               drop_one(threads, clock_ns(CLOCK_MONOTONIC) - IDLE_AFTER_NS)))))
            thread = NULL;
    }
    if (!thread) {
        threads->lacks_locked |= threads->error == -ENOMEM && is_short_of_locked(threads);
        threads->target->segment->header->info.unsampled_threads += threads->error != -ESRCH;
        scan->starting += threads->error == -EAGAIN && times.cpu_ns < NS_PER_MS && state != 'S';
        return true;
    }
    thread->is_listed = thread->name_is_old = scan->has_found = true;
    thread->first_period_ns = thread->buffer.is_perf ? thread->first_period_ns : 0;
    thread->last_node = 0;
    thread->slot = NULL;
    thread->attached_ns = thread->sampled_ns = thread->paused_ns;
    start_counting(threads, thread, times);
    thread->wait.time.is_unknown = !has_times;
    thread->shown_tid = threads->threads_seen++ < THREADS_TOLD_APART ? tid : 0;
    thread->name = sampled_threads_name(threads, thread, name);
    return true;
}

bool sampled_threads_scan(struct sampled_threads *threads)
{
    struct scan scan = {threads};
    struct process_info *info = &threads->target->segment->header->info;
    if (!threads->all) {
        threads->capacity = threads->target->segment->geometry.slot_capacity;
        threads->all = pages_map(threads->capacity * sizeof *threads->all);
    }
    if (!threads->all) {
        info->sampler = SAMPLER_REFUSED;
        return false;
    }
    for (uint32_t i = 0; i < threads->count; i++)
        threads->all[i].is_listed = false;
    uint64_t before = info->unsampled_threads;
    info->unsampled_threads = 0;
    bool is_whole = proc_each_thread(threads->target->pid, take_thread, &scan);
    bool is_gone = !is_whole && threads->target->pid && (errno == ENOENT || errno == ESRCH);
    for (uint32_t i = 0; i < threads->count && (is_whole || is_gone); i++)
        threads->all[i].has_ended |= !threads->all[i].is_listed;
    /* A thread blocks all signals while it starts, so it gets a second try. */
    scan.has_found |= info->unsampled_threads > before;
    info->most_unsampled_threads = max_u64(
        info->most_unsampled_threads, min_u64(before, info->unsampled_threads - scan.starting));
    if (!is_whole && !threads->count)
        info->sampler = SAMPLER_REFUSED;
    return scan.has_found;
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

uint64_t sampled_threads_note_sample(const struct sampled_threads *threads,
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

void sampled_threads_settle(struct sampled_threads *threads, uint64_t now_ns)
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

void sampled_threads_close_all(struct sampled_threads *threads)
{
    if (threads->count)
        close_buffers(threads, threads->all, threads->count);
    for (uint32_t i = 0; i < threads->count; i++)
        threads->all[i].tid = 0;
}

void sampled_threads_free(struct sampled_threads *threads)
{
    if (threads->all)
        munmap(threads->all, threads->capacity * sizeof *threads->all);
    *threads =
        (struct sampled_threads){threads->target, threads->open_timer, threads->close_buffers};
}
