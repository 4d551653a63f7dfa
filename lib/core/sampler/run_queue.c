#include "core/sampler/run_queue.h"

/* A reading takes some 10 us. The threads take turns, and the others go by their last. */
#define READINGS_A_PASS 4
#define LEAST_BLOCKED_NS NS_PER_MS
#define MOST_PAUSES 32

static uint32_t pass, askers, last_askers;

void run_queue_begin_pass(void)
{
    pass++;
    last_askers = askers;
    askers = 0;
}

/* Gives the length of a pause that began with blocking, if the record ends one. */
static uint64_t count(struct pause_sums *sums, const struct perf_record *record)
{
    uint64_t ns = sums->out_ns ? excess_u64(record->ns, sums->out_ns) : 0;
    bool is_switch = record->type == PERF_SWITCH,
         is_out = is_switch && record->misc & PERF_MISC_OUT;
    sums->out_ns = is_out ? record->ns : 0;
    sums->is_preempted = is_out ? record->misc & PERF_MISC_PREEMPTED : sums->is_preempted;
    if (!is_switch || is_out || !ns)
        return 0;
    *(sums->is_preempted ? &sums->preempted_ns : &sums->blocked_ns) += ns;
    sums->wake_ups += !sums->is_preempted;
    return sums->is_preempted ? 0 : ns;
}

/* The length above which the pauses together have that share of their time. A pause that is longer
 * than its neighbours is the likeliest to have been held up. */
static uint64_t find_level_ns(const uint64_t *pauses_ns, uint32_t count, double share)
{
    uint64_t low_ns = 0, high_ns = 0;
    for (uint32_t i = 0; i < count; i++)
        high_ns += pauses_ns[i];
    for (uint64_t delay_ns = round_u64(share * (double)high_ns); low_ns + NS_PER_US < high_ns;) {
        uint64_t level_ns = (low_ns + high_ns) / 2, above_ns = 0;
        for (uint32_t i = 0; i < count; i++)
            above_ns += excess_u64(pauses_ns[i], level_ns);
        *(above_ns > delay_ns ? &low_ns : &high_ns) = level_ns;
    }
    return high_ns;
}

void run_queue_look_ahead(const struct target *target, struct sampled_thread *thread)
{
    struct run_queue *queue = &thread->queue;
    struct pause_sums sums = queue->taken;
    struct perf_record record;
    struct thread_times times;
    uint64_t at = thread->buffer.read;
    if (!thread->buffer.is_perf || !sample_buffer_peek(&thread->buffer, &at, &record))
        return;
    askers++;
    if (pass - queue->pass < last_askers / READINGS_A_PASS)
        return;
    uint64_t pauses_ns[MOST_PAUSES];
    uint32_t pauses = 0;
    do {
        uint64_t ns = count(&sums, &record);
        if (ns && pauses++ < MOST_PAUSES)
            pauses_ns[pauses - 1] = ns;
    } while (sample_buffer_peek(&thread->buffer, &at, &record));
    uint64_t blocked_ns = excess_u64(sums.blocked_ns, queue->read.blocked_ns);
    if (blocked_ns < LEAST_BLOCKED_NS || !proc_thread_times(target->pid, thread->tid, &times))
        return;
    uint64_t delay_ns = excess_u64(excess_u64(times.queued_ns, queue->queued_ns),
                                   excess_u64(sums.preempted_ns, queue->read.preempted_ns));
    delay_ns = min_u64(delay_ns, blocked_ns);
    queue->share = (double)delay_ns / (double)blocked_ns;
    queue->level_ns = pauses <= MOST_PAUSES ? find_level_ns(pauses_ns, pauses, queue->share) : 0;
    queue->mean_ns = delay_ns / max_u64(excess_u64(sums.wake_ups, queue->read.wake_ups), 1);
    queue->delays_ns += delay_ns;
    queue->queued_ns = times.queued_ns;
    queue->read = sums;
    queue->pass = pass;
}

uint64_t run_queue_take(struct sampled_thread *thread, const struct perf_record *record)
{
    struct run_queue *queue = &thread->queue;
    uint64_t ns = count(&queue->taken, record), share_ns = round_u64(queue->share * (double)ns);
    queue->is_whole &= record->type != PERF_LOST;
    if (queue->taken.wake_ups > queue->read.wake_ups)
        return min_u64(share_ns, queue->mean_ns);
    return queue->level_ns ? excess_u64(ns, queue->level_ns) : share_ns;
}

bool run_queue_has_whole_life(const struct sampled_thread *thread, uint64_t now_ns)
{
    return thread->queue.is_whole && now_ns < thread->attached_ns + YOUNG_THREAD_NS;
}

uint64_t run_queue_blocked_ns(const struct sampled_thread *thread)
{
    return excess_u64(thread->queue.taken.blocked_ns, thread->queue.delays_ns);
}

uint64_t run_queue_unread_wake_ups(const struct sampled_thread *thread)
{
    return excess_u64(thread->queue.taken.wake_ups, thread->queue.read.wake_ups);
}
