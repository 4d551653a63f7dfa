#include "runtime/sampling/sampler.h"

#include "core/aggregate/call_tree.h"
#include "core/aggregate/sample_tree.h"
#include "core/format/sample_kind.h"
#include "core/shm/open_calls.h"
#include "core/shm/ring.h"
#include "core/slowlog/recent_calls.h"
#include "runtime/process/os.h"
#include "runtime/record/names.h"
#include "runtime/sampling/proc_maps.h"
#include "runtime/sampling/sampled_threads.h"

#include <stdio.h>

#define TICK_NS (20 * NS_PER_MS)
/* Timers tell of no new thread or mapping, so with them we look more often. */
#define PERF_SCAN_NS NS_PER_S
#define TIMER_SCAN_NS (100 * NS_PER_MS)
/* Addresses from here up are the kernel's marks between the parts of a chain. */
#define FIRST_MARK ((uint64_t)-4095)

extern int __libc_start_main(void); /* NOLINT(bugprone-reserved-identifier) */

static struct {
    uint32_t hz;
    uint64_t scan_due_ns, names_due_ns;
    uintptr_t thread_start;
} state;

void sampler_introduce(uintptr_t thread_start)
{
    state.thread_start = thread_start;
}

/* What calls `main` has no public name, but lies beside one that has. */
static bool is_bottom(uintptr_t return_address)
{
    return return_address == state.thread_start ||
           return_address - (uintptr_t)__libc_start_main + 512 < 1024;
}

static uint32_t thread_name(struct sampled_thread *sampled, const struct slot *slot)
{
    char path[64], name[LABEL_BYTES] = "";
    if (slot)
        copy_shared(name, slot->label, LABEL_BYTES - 1);
    if (name[0])
        return names_note(name, strlen(name));
    snprintf(path, sizeof path, "/proc/self/task/%u/comm", sampled->tid);
    if (sampled->name_is_old && os_read_text(path, name, sizeof name))
        sampled->name = names_note(name, strlen(name));
    sampled->name_is_old = false;
    return sampled->name;
}

/* Writes the frames' keys outermost first, and gives how many there are. */
static uint32_t put_frames(uint64_t *keys, const struct perf_record *sample)
{
    uint64_t inward[MAX_STACK_FRAMES + 5];
    uint32_t count = 0;
    bool is_whole = false, is_innermost = true;
    if (sample->type == PERF_SAMPLE && PERF_MISC_IN_KERNEL(sample->misc))
        inward[count++] = sample_key(SAMPLE_NODE_KERNEL, 0, 0);
    for (uint64_t i = 0; i < min_u64(sample->words[1], MAX_STACK_FRAMES + 2); i++) {
        uint64_t address = sample->words[2 + i];
        if (address >= FIRST_MARK)
            continue;
        is_whole = !is_innermost && is_bottom(address);
        /* A return address may be the first of the next function. */
        uint64_t key = is_whole ? 0 : maps_frame(address - !is_innermost);
        if (!key && is_innermost) {
            maps_forget();
            key = maps_frame(address);
            inward[count++] = key ? key : sample_key(SAMPLE_NODE_FRAME, NAME_OTHER, 0);
        } else if (key) {
            inward[count++] = key;
        } else {
            break;
        }
        is_innermost = false;
    }
    if (!is_whole)
        inward[count++] = sample_key(SAMPLE_NODE_CUT, 0, 0);
    for (uint32_t i = 0; i < count; i++)
        keys[i] = inward[count - 1 - i];
    return count;
}

/* Where a thread was at the moment that has been drained up to. */
struct context {
    struct slot *slot;      /* NULL if it has no scopes */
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

static void add_sample(struct segment *segment, struct sampled_thread *sampled,
                       const struct context *context, const struct perf_record *sample)
{
    uint64_t keys[1 + MAX_DEPTH + MAX_STACK_FRAMES + 5];
    uint64_t weight = sample->type == PERF_TIMER_SAMPLE ? sample->misc : 1;
    uint32_t count = 0, name = (uint32_t)max_u64(thread_name(sampled, context->slot), NAME_OTHER);
    keys[count++] = sample_key(SAMPLE_NODE_THREAD, name, sampled->shown_tid);
    for (; count <= open_calls_count(&context->open); count++)
        keys[count] = sample_key(SAMPLE_NODE_SCOPE, name_at(segment, context, count), 0);
    uint64_t ns = weight * (NS_PER_S / state.hz);
    sample_tree_add(segment, &(struct sample){SAMPLE_KIND_CPU, weight, ns, keys, count,
                                              count + put_frames(keys + count, sample)});
    segment->header->info.sampled_ns += ns;
    struct node *node = sample->type == PERF_TIMER_SAMPLE ? node_of(segment, context) : NULL;
    if (node)
        node->sampled_ns += ns;
}

/* A thread that is not running enters and leaves nothing, so all of the pause is one node's. */
static void add_pause(struct segment *segment, struct sampled_thread *sampled,
                      const struct context *context, uint64_t ns)
{
    bool counts =
        sampled->pause >= PAUSE_BLOCKED && segment->header->info.sampler != SAMPLER_TIMERS;
    struct node *node = counts ? node_of(segment, context) : NULL;
    if (node) {
        bool was_blocked = sampled->pause == PAUSE_BLOCKED;
        uint64_t paused_ns = excess_u64(ns, sampled->paused_ns);
        *(was_blocked ? &node->blocked_ns : &node->preempted_ns) += paused_ns;
        recent_add_pause(segment, context->slot, paused_ns, was_blocked);
        if (context->open.untimed_count)
            recent_keep_pause(context->slot, paused_ns, was_blocked);
    }
    sampled->paused_ns = max_u64(sampled->paused_ns, ns);
}

static void take_record(struct segment *segment, struct sampled_thread *sampled,
                        const struct context *context, const struct perf_record *record,
                        uint64_t ns)
{
    bool comes_back = record->type == PERF_SWITCH && !(record->misc & PERF_MISC_OUT);
    if (comes_back && sampled->pause == PAUSE_UNKNOWN)
        sampled->pause = PAUSE_PREEMPTED;
    /* Any other record shows that the thread has been running. */
    if (!comes_back)
        sampled->pause = PAUSE_NONE;
    add_pause(segment, sampled, context, ns);
    sampled->pause = PAUSE_NONE;
    switch (record->type) {
    case PERF_SAMPLE:
    case PERF_TIMER_SAMPLE:
        add_sample(segment, sampled, context, record);
        break;
    case PERF_SWITCH:
        if (!comes_back)
            sampled->pause = record->misc & PERF_MISC_PREEMPTED ? PAUSE_PREEMPTED : PAUSE_BLOCKED;
        break;
    case PERF_LOST:
        segment->header->info.samples_lost += record->words[1];
        maps_forget();
        break;
    case PERF_MAPPING:
        maps_forget();
        break;
    case PERF_RENAME:
        state.names_due_ns = 0;
        sampled->name_is_old = true;
        break;
    default:
        sampled->has_ended |= record->type == PERF_EXIT;
        state.scan_due_ns = record->type == PERF_FORK ? 0 : state.scan_due_ns;
    }
}

static struct sampled_thread *sampled_thread_of(struct slot *slot)
{
    struct sampled_threads sampled_threads = sampled_threads_get();
    if (slot->sampled < sampled_threads.count &&
        sampled_threads.all[slot->sampled].tid == slot->tid)
        return &sampled_threads.all[slot->sampled];
    struct sampled_thread *sampled = sampled_threads_find(slot->tid);
    slot->sampled = sampled ? (uint32_t)(sampled - sampled_threads.all) : 0;
    return sampled;
}

void sampler_join(struct drain *drain)
{
    struct sampled_thread *sampled =
        state.hz && !drain->slot->is_fiber ? sampled_thread_of(drain->slot) : NULL;
    struct perf_record record;
    uint64_t until_ns = drain->window.to.ns;
    if (sampled && !drain->slot->is_sampled)
        drain_to(drain, sampled->attached_ns);
    sampled_time_switch(drain->segment, drain->slot, sampled != NULL,
                        sampled ? sampled->attached_ns : drain->slot->drained.ns);
    if (!sampled)
        return;
    sampled_threads_attach_writer(sampled, drain->slot);
    sampled->is_drained = true;

    /* A probe that follows a sample records the untimed calls, as of before it. So the ring tells
     * of all samples up to its last record, and the thread's own stack of those since. */
    struct context context = {drain->slot};
    for (uint64_t ns, last_ns = drain_last_ns(drain);
         (ns = sample_buffer_next(&sampled->buffer, last_ns, &record));) {
        drain_to(drain, ns);
        context.open.depth = slot_depth(drain->slot);
        take_record(drain->segment, sampled, &context, &record, ns);
    }
    bool has_run = ring_tail(drain->slot) != drain->head;
    drain_to(drain, UINT64_MAX);
    /* Records after the last switch show that the news of its return was lost. */
    if (has_run)
        sampled->pause = PAUSE_NONE;
    open_calls_read(drain->segment, drain->slot, &context.open);
    if (!context.open.is_current)
        return;
    for (uint64_t ns; (ns = sample_buffer_next(&sampled->buffer, until_ns, &record));)
        take_record(drain->segment, sampled, &context, &record, ns);
    add_pause(drain->segment, sampled, &context, until_ns);
}

void sampler_take_rest(struct segment *segment, uint64_t until_ns)
{
    static const struct context nowhere;
    struct sampled_threads sampled_threads = sampled_threads_get();
    struct perf_record record;
    for (uint32_t i = 0; i < sampled_threads.count; i++) {
        struct sampled_thread *sampled = &sampled_threads.all[i];
        for (uint64_t ns; sampled->tid && !sampled->is_drained &&
                          (ns = sample_buffer_next(&sampled->buffer, until_ns, &record));)
            take_record(segment, sampled, &nowhere, &record, ns);
        sampled->is_drained = false;
        if (sampled->tid && sampled->has_ended)
            sampled_threads_close(sampled);
    }
}

static void change_rate(struct segment *segment, uint32_t hz, uint64_t now_ns)
{
    sampled_threads_close_all();
    EACH_LIVE_SLOT (slot, segment)
        sampled_time_switch(segment, slot, false, now_ns);
    cpu_timer_release_signal();
    maps_forget();
    /* A filter may have come since the way was settled. */
    if (hz && segment->header->info.sampler != SAMPLER_TIMERS)
        segment->header->info.sampler = SAMPLER_NONE;
    segment->header->info.unsampled_threads = 0;
    state.hz = hz;
    state.scan_due_ns = 0;
}

uint64_t sampler_review(struct segment *segment, uint32_t hz, uint64_t now_ns)
{
    struct process_info *info = &segment->header->info;
    if (hz != state.hz)
        change_rate(segment, hz, now_ns);
    if (hz && info->sampler == SAMPLER_TIMERS && !cpu_timer_hold_signal()) {
        change_rate(segment, hz, now_ns);
        info->sampler = SAMPLER_REFUSED;
        info->refusal = REFUSAL_SIGNAL;
    }
    if (!hz || info->sampler == SAMPLER_REFUSED)
        return UINT64_MAX;
    /* A thread that we have just found may have started others unseen. */
    if (now_ns >= state.scan_due_ns)
        state.scan_due_ns = now_ns + (sampled_threads_scan(segment, hz) ? TICK_NS
                                      : info->sampler == SAMPLER_TIMERS ? TIMER_SCAN_NS
                                                                        : PERF_SCAN_NS);
    if (now_ns >= state.names_due_ns) {
        struct sampled_threads sampled_threads = sampled_threads_get();
        state.names_due_ns = now_ns + NS_PER_S;
        for (uint32_t i = 0; i < sampled_threads.count; i++) {
            sampled_threads.all[i].name_is_old = true;
            if (sampled_threads.all[i].tid && info->sampler == SAMPLER_TIMERS)
                sampled_threads.all[i].has_ended |=
                    cpu_timer_signal_is_blocked(sampled_threads.all[i].tid);
        }
        if (info->sampler == SAMPLER_TIMERS)
            maps_forget();
    }
    return now_ns + TICK_NS;
}

void sampler_forget(void)
{
    state.hz = 0;
    sampled_threads_forget();
    cpu_timer_release_signal();
}
