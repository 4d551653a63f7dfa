#include "runtime/sampling/scope_join.h"

#include "core/aggregate/call_tree.h"
#include "core/sampler/run_queue.h"
#include "core/shm/open_calls.h"
#include "core/shm/ring.h"
#include "core/slowlog/recent_calls.h"
#include "runtime/sampling/buffer_watch.h"

/* With timers. A reading takes some 10 us, and the pauses of further threads stay unknown. */
#define READINGS_A_PASS 8
#define SPREAD_STEPS 8

static uint32_t readings;

/* Where a thread was at the moment that has been drained up to. */
struct context {
    struct slot *slot;
    struct open_calls open; /* its untimed calls count only after its last record */
};

static uint32_t name_at(const struct segment *segment, const struct context *context,
                        uint32_t depth)
{
    return word_name(open_calls_word(&context->open, slot_frames(segment, context->slot), depth));
}

/* Of the innermost call, or NULL. */
static struct node *node_of(struct segment *segment, const struct context *context)
{
    if (!open_calls_count(&context->open))
        return NULL;
    uint32_t node = slot_frames(segment, context->slot)[context->open.depth].node;
    for (uint32_t depth = context->open.depth + 1;
         node && depth <= open_calls_count(&context->open); depth++)
        node = tree_child(segment, segment_node(segment, node), name_at(segment, context, depth),
                          context->slot->index != 0);
    return node ? segment_node(segment, node) : NULL;
}

static void add_sample(struct sampler *sampler, struct sampled_thread *sampled,
                       const struct context *context, const struct perf_record *sample)
{
    struct segment *segment = sampler->target.segment;
    struct sample_context known;
    sample_context_make(segment, context->slot, &context->open, &known);
    uint64_t ns = sampler_take(sampler, sampled, &known, sample);
    struct node *node = sample->type == PERF_TIMER_SAMPLE ? node_of(segment, context) : NULL;
    if (node)
        node->sampled_ns += ns;
}

/* A thread that is not running enters and leaves nothing, so all of the pause is one node's. */
static void add_paused(struct segment *segment, const struct context *context, uint64_t ns,
                       bool was_blocked)
{
    struct node *node = node_of(segment, context);
    if (!node)
        return;
    *(was_blocked ? &node->blocked_ns : &node->preempted_ns) += ns;
    recent_add_pause(segment, context->slot, ns, was_blocked);
    if (context->open.untimed_count)
        recent_keep_pause(context->slot, ns, was_blocked);
}

static void add_pause(struct segment *segment, struct sampled_thread *sampled,
                      const struct context *context, uint64_t ns)
{
    if (sampled->pause >= PAUSE_BLOCKED && segment->header->info.sampler != SAMPLER_TIMERS)
        add_paused(segment, context, excess_u64(ns, sampled->paused_ns),
                   sampled->pause == PAUSE_BLOCKED);
    sampled->paused_ns = max_u64(sampled->paused_ns, ns);
}

/* The end of a pause that has been added as blocked turns out to have been in the run queue. */
static void move_to_queue(struct segment *segment, const struct context *context, uint64_t ns)
{
    struct node *node = ns ? node_of(segment, context) : NULL;
    if (!node)
        return;
    ns = min_u64(ns, node->blocked_ns);
    node->blocked_ns -= ns;
    node->preempted_ns += ns;
    recent_move_to_queue(segment, context->slot, ns);
}

static void take_record(struct sampler *sampler, struct sampled_thread *sampled,
                        const struct context *context, const struct perf_record *record)
{
    struct segment *segment = sampler->target.segment;
    bool comes_back = record->type == PERF_SWITCH && !(record->misc & PERF_MISC_OUT);
    if (comes_back && sampled->pause == PAUSE_UNKNOWN)
        sampled->pause = PAUSE_PREEMPTED;
    /* Any other record shows that the thread has been running. */
    if (!comes_back)
        sampled->pause = PAUSE_NONE;
    add_pause(segment, sampled, context, record->ns);
    move_to_queue(segment, context, run_queue_take(sampled, record));
    sampled->pause = PAUSE_NONE;
    if (record->type == PERF_SAMPLE || record->type == PERF_TIMER_SAMPLE)
        add_sample(sampler, sampled, context, record);
    else
        sampler_take(sampler, sampled, NULL, record);
    if (record->type == PERF_SWITCH && !comes_back)
        sampled->pause = record->misc & PERF_MISC_PREEMPTED ? PAUSE_PREEMPTED : PAUSE_BLOCKED;
}

/* Timers tell of no switches. So the kernel's counts for the time since the last pass are spread
 * evenly over it, which is near enough for calls that last several passes. */
struct spread {
    uint64_t next_ns, step_ns, blocked_ns, queued_ns; /* the last two for each step */
    uint32_t steps;
};

static struct spread plan_spread(struct drain *drain, struct sampled_thread *sampled,
                                 const struct context *context)
{
    struct run_queue *queue = &sampled->queue;
    struct thread_times times;
    uint64_t until_ns = drain->window.to.ns;
    uint64_t from_ns = max_u64(drain->slot->drained.ns, queue->read_ns);
    if (sampled->buffer.is_perf || ring_tail(drain->slot) == drain->head || until_ns <= from_ns)
        return (struct spread){0};
    if (readings++ >= READINGS_A_PASS || !proc_thread_times(0, sampled->tid, &times)) {
        drain->slot->sampled_from_ns = until_ns;
        return (struct spread){0};
    }
    uint64_t pass_ns = until_ns - from_ns, all_ns = until_ns - queue->read_ns;
    uint64_t off_ns = excess_u64(all_ns, excess_u64(times.cpu_ns, queue->cpu_ns));
    uint64_t queued_ns = min_u64(off_ns, excess_u64(times.queued_ns, queue->queued_ns));
    uint64_t late_off_ns = round_u64((double)off_ns * (double)pass_ns / (double)all_ns);
    uint64_t late_queued_ns = min_u64(queued_ns, late_off_ns);
    /* Before this pass it made no record, unless it went unread. */
    if (drain->slot->sampled_from_ns <= queue->read_ns) {
        add_paused(drain->segment, context, queued_ns - late_queued_ns, false);
        add_paused(drain->segment, context,
                   excess_u64(off_ns - late_off_ns, queued_ns - late_queued_ns), true);
    } else {
        late_queued_ns = round_u64((double)queued_ns * (double)pass_ns / (double)all_ns);
    }
    queue->read_ns = until_ns;
    queue->cpu_ns = times.cpu_ns;
    queue->queued_ns = times.queued_ns;
    uint64_t *grain_ns = &drain->segment->pause_grain_ns;
    *grain_ns = max_u64(*grain_ns - *grain_ns / SPREAD_STEPS, pass_ns);
    return (struct spread){from_ns + pass_ns / SPREAD_STEPS / 2, pass_ns / SPREAD_STEPS,
                           excess_u64(late_off_ns, late_queued_ns) / SPREAD_STEPS,
                           late_queued_ns / SPREAD_STEPS, SPREAD_STEPS};
}

/* Moves the drain up to that time. */
static void advance(struct drain *drain, struct spread *spread, struct context *context,
                    uint64_t ns)
{
    for (; spread->steps && spread->next_ns <= ns; spread->steps--) {
        drain_to(drain, spread->next_ns);
        context->open.depth = slot_depth(drain->slot);
        add_paused(drain->segment, context, spread->blocked_ns, true);
        add_paused(drain->segment, context, spread->queued_ns, false);
        spread->next_ns += spread->step_ns;
    }
    drain_to(drain, ns);
    context->open.depth = slot_depth(drain->slot);
}

void scope_join_end_pass(void)
{
    readings = 0;
}

static struct sampled_thread *sampled_thread_of(const struct sampled_threads *threads,
                                                struct slot *slot)
{
    if (slot->sampled < threads->count && threads->all[slot->sampled].tid == slot->tid)
        return &threads->all[slot->sampled];
    struct sampled_thread *sampled = sampled_threads_find(threads, slot->tid);
    slot->sampled = sampled ? (uint32_t)(sampled - threads->all) : 0;
    return sampled;
}

void scope_join(struct sampler *sampler, struct drain *drain)
{
    struct sampled_thread *sampled = sampler->threads.hz && !drain->slot->is_fiber
                                         ? sampled_thread_of(&sampler->threads, drain->slot)
                                         : NULL;
    struct perf_record record;
    uint64_t until_ns = drain->window.to.ns;
    if (sampled && !drain->slot->is_sampled)
        drain_to(drain, sampled->attached_ns);
    sampled_time_switch(drain->segment, drain->slot, sampled != NULL,
                        sampled ? sampled->attached_ns : drain->slot->drained.ns);
    if (!sampled)
        return;
    buffer_watch_begin(sampled, drain->slot);
    sampled->slot = drain->slot;
    sampled->is_drained = true;
    run_queue_look_ahead(&sampler->target, sampled);

    /* A probe that follows a sample records the untimed calls, as of before it. So the ring tells
     * of all samples up to its last record, and the thread's own stack of those since. */
    struct context context = {drain->slot, {.depth = slot_depth(drain->slot)}};
    struct spread spread = plan_spread(drain, sampled, &context);
    for (uint64_t last_ns = drain_last_ns(drain);
         sample_buffer_next(&sampled->buffer, last_ns, &record);) {
        advance(drain, &spread, &context, record.ns);
        take_record(sampler, sampled, &context, &record);
    }
    bool has_run = ring_tail(drain->slot) != drain->head;
    advance(drain, &spread, &context, UINT64_MAX);
    /* Records after the last switch show that the news of its return was lost. */
    if (has_run)
        sampled->pause = PAUSE_NONE;
    open_calls_read(drain->segment, drain->slot, &context.open);
    if (!context.open.is_current)
        return;
    while (sample_buffer_next(&sampled->buffer, until_ns, &record))
        take_record(sampler, sampled, &context, &record);
    add_pause(drain->segment, sampled, &context, until_ns);
}
