#include "runtime/sampling/sampler.h"

#include "core/aggregate/call_tree.h"
#include "core/aggregate/sample_tree.h"
#include "core/aggregate/sampled_time.h"
#include "core/format/sample_kind.h"
#include "core/shm/open_calls.h"
#include "core/shm/ring.h"
#include "core/slowlog/recent_calls.h"
#include "runtime/process/os.h"
#include "runtime/record/names.h"
#include "runtime/sampling/proc_maps.h"
#include "runtime/sampling/sampled_threads.h"

#include <stdio.h>
#include <string.h>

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

static uint32_t thread_name(struct watcher *watcher, const struct slot *slot)
{
    char path[64], name[LABEL_BYTES] = "";
    if (slot)
        copy_shared(name, slot->label, LABEL_BYTES - 1);
    if (name[0])
        return names_note(name, strlen(name));
    snprintf(path, sizeof path, "/proc/self/task/%u/comm", watcher->tid);
    if (watcher->name_is_old && os_read_text(path, name, sizeof name))
        watcher->name = names_note(name, strlen(name));
    watcher->name_is_old = false;
    return watcher->name;
}

/* Writes the frames' keys outermost first, and gives how many there are. */
static uint32_t put_frames(uint64_t *keys, const struct tap_record *sample)
{
    uint64_t inward[TAP_MAX_FRAMES + 5];
    uint32_t count = 0;
    bool is_whole = false, is_innermost = true;
    if (sample->type == TAP_SAMPLE && TAP_MISC_IN_KERNEL(sample->misc))
        inward[count++] = hit_key(HIT_KERNEL, 0, 0);
    for (uint64_t i = 0; i < min_u64(sample->words[1], TAP_MAX_FRAMES + 2); i++) {
        uint64_t address = sample->words[2 + i];
        if (address >= FIRST_MARK)
            continue;
        is_whole = !is_innermost && is_bottom(address);
        /* A return address may be the first of the next function. */
        uint64_t key = is_whole ? 0 : maps_frame(address - !is_innermost);
        if (!key && is_innermost) {
            maps_forget();
            key = maps_frame(address);
            inward[count++] = key ? key : hit_key(HIT_FRAME, NAME_OTHER, 0);
        } else if (key) {
            inward[count++] = key;
        } else {
            break;
        }
        is_innermost = false;
    }
    if (!is_whole)
        inward[count++] = hit_key(HIT_CUT, 0, 0);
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
    return word_name(open_calls_word(&context->open, stack_frames(segment, context->slot), depth));
}

/* Of the innermost call, or NULL. */
static struct node *node_of(struct segment *segment, const struct context *context)
{
    if (!open_calls_count(&context->open))
        return NULL;
    uint32_t node = stack_frames(segment, context->slot)[context->open.depth].node;
    for (uint32_t depth = context->open.depth + 1;
         node && depth <= open_calls_count(&context->open); depth++)
        node = tree_child(segment, tree_node(segment, node), name_at(segment, context, depth),
                          context->slot->index != 0);
    return node ? tree_node(segment, node) : NULL;
}

static void add_sample(struct segment *segment, struct watcher *watcher,
                       const struct context *context, const struct tap_record *sample)
{
    uint64_t keys[1 + MAX_DEPTH + TAP_MAX_FRAMES + 5];
    uint64_t weight = sample->type == TAP_TIMER_SAMPLE ? sample->misc : 1;
    uint32_t count = 0, name = (uint32_t)max_u64(thread_name(watcher, context->slot), NAME_OTHER);
    keys[count++] = hit_key(HIT_THREAD, name, watcher->shown_tid);
    for (; count <= open_calls_count(&context->open); count++)
        keys[count] = hit_key(HIT_SCOPE, name_at(segment, context, count), 0);
    uint64_t ns = weight * (NS_PER_S / state.hz);
    hits_add(segment, &(struct sample){SAMPLE_KIND_CPU, weight, ns, keys, count,
                                       count + put_frames(keys + count, sample)});
    segment->header->facts.sampled_ns += ns;
    struct node *node = sample->type == TAP_TIMER_SAMPLE ? node_of(segment, context) : NULL;
    if (node)
        node->sampled_ns += ns;
}

/* A thread that is not running enters and leaves nothing, so all of the pause is one node's. */
static void add_pause(struct segment *segment, struct watcher *watcher,
                      const struct context *context, uint64_t ns)
{
    bool counts =
        watcher->pause >= PAUSE_BLOCKED && segment->header->facts.sampler != SAMPLER_TIMERS;
    struct node *node = counts ? node_of(segment, context) : NULL;
    if (node) {
        bool was_blocked = watcher->pause == PAUSE_BLOCKED;
        uint64_t paused_ns = excess_u64(ns, watcher->paused_ns);
        *(was_blocked ? &node->blocked_ns : &node->preempted_ns) += paused_ns;
        trail_add_pause(segment, context->slot, paused_ns, was_blocked);
        if (context->open.untimed_count)
            trail_keep_pause(context->slot, paused_ns, was_blocked);
    }
    watcher->paused_ns = max_u64(watcher->paused_ns, ns);
}

static void take_record(struct segment *segment, struct watcher *watcher,
                        const struct context *context, const struct tap_record *record, uint64_t ns)
{
    bool comes_back = record->type == TAP_SWITCH && !(record->misc & TAP_MISC_OUT);
    if (comes_back && watcher->pause == PAUSE_UNKNOWN)
        watcher->pause = PAUSE_PREEMPTED;
    /* Any other record shows that the thread has been running. */
    if (!comes_back)
        watcher->pause = PAUSE_NONE;
    add_pause(segment, watcher, context, ns);
    watcher->pause = PAUSE_NONE;
    switch (record->type) {
    case TAP_SAMPLE:
    case TAP_TIMER_SAMPLE:
        add_sample(segment, watcher, context, record);
        break;
    case TAP_SWITCH:
        if (!comes_back)
            watcher->pause = record->misc & TAP_MISC_PREEMPTED ? PAUSE_PREEMPTED : PAUSE_BLOCKED;
        break;
    case TAP_LOST:
        segment->header->facts.samples_lost += record->words[1];
        maps_forget();
        break;
    case TAP_MAPPING:
        maps_forget();
        break;
    case TAP_RENAME:
        state.names_due_ns = 0;
        watcher->name_is_old = true;
        break;
    default:
        watcher->has_ended |= record->type == TAP_EXIT;
        state.scan_due_ns = record->type == TAP_FORK ? 0 : state.scan_due_ns;
    }
}

static struct watcher *watcher_of(struct slot *slot)
{
    struct watchers watchers = watchers_get();
    if (slot->watcher < watchers.count && watchers.all[slot->watcher].tid == slot->tid)
        return &watchers.all[slot->watcher];
    struct watcher *watcher = watchers_find(slot->tid);
    slot->watcher = watcher ? (uint32_t)(watcher - watchers.all) : 0;
    return watcher;
}

void sampler_join(struct drain *drain)
{
    struct watcher *watcher = state.hz && !drain->slot->is_fiber ? watcher_of(drain->slot) : NULL;
    struct tap_record record;
    uint64_t until_ns = drain->window.to.ns;
    if (watcher && !drain->slot->is_watched)
        drain_to(drain, watcher->attached_ns);
    watch_switch(drain->segment, drain->slot, watcher != NULL,
                 watcher ? watcher->attached_ns : drain->slot->drained.ns);
    if (!watcher)
        return;
    watchers_attach_writer(watcher, drain->slot);
    watcher->is_drained = true;

    /* A probe that follows a sample records the untimed calls, as of before it. So the ring tells
     * of all samples up to its last record, and the thread's own stack of those since. */
    struct context context = {drain->slot};
    for (uint64_t ns, last_ns = drain_last_ns(drain);
         (ns = tap_next(&watcher->tap, last_ns, &record));) {
        drain_to(drain, ns);
        context.open.depth = stack_depth(drain->slot);
        take_record(drain->segment, watcher, &context, &record, ns);
    }
    bool has_run = ring_tail(drain->slot) != drain->head;
    drain_to(drain, UINT64_MAX);
    /* Records after the last switch show that the news of its return was lost. */
    if (has_run)
        watcher->pause = PAUSE_NONE;
    open_calls_read(drain->segment, drain->slot, &context.open);
    if (!context.open.is_current)
        return;
    for (uint64_t ns; (ns = tap_next(&watcher->tap, until_ns, &record));)
        take_record(drain->segment, watcher, &context, &record, ns);
    add_pause(drain->segment, watcher, &context, until_ns);
}

void sampler_take_rest(struct segment *segment, uint64_t until_ns)
{
    static const struct context nowhere;
    struct watchers watchers = watchers_get();
    struct tap_record record;
    for (uint32_t i = 0; i < watchers.count; i++) {
        struct watcher *watcher = &watchers.all[i];
        for (uint64_t ns; watcher->tid && !watcher->is_drained &&
                          (ns = tap_next(&watcher->tap, until_ns, &record));)
            take_record(segment, watcher, &nowhere, &record, ns);
        watcher->is_drained = false;
        if (watcher->tid && watcher->has_ended)
            watchers_close(watcher);
    }
}

static void change_rate(struct segment *segment, uint32_t hz, uint64_t now_ns)
{
    watchers_close_all();
    for (struct slot *slot = ring_first_slot(segment); slot;
         slot = ring_slot(segment, slot->next)) {
        if (ring_is_live(slot))
            watch_switch(segment, slot, false, now_ns);
    }
    tap_release_signal();
    maps_forget();
    /* A filter may have come since the way was settled. */
    if (hz && segment->header->facts.sampler != SAMPLER_TIMERS)
        segment->header->facts.sampler = SAMPLER_NONE;
    segment->header->facts.unsampled_threads = 0;
    state.hz = hz;
    state.scan_due_ns = 0;
}

uint64_t sampler_review(struct segment *segment, uint32_t hz, uint64_t now_ns)
{
    struct facts *facts = &segment->header->facts;
    if (hz != state.hz)
        change_rate(segment, hz, now_ns);
    if (hz && facts->sampler == SAMPLER_TIMERS && !tap_hold_signal()) {
        change_rate(segment, hz, now_ns);
        facts->sampler = SAMPLER_REFUSED;
        facts->refusal = REFUSAL_SIGNAL;
    }
    if (!hz || facts->sampler == SAMPLER_REFUSED)
        return UINT64_MAX;
    /* A thread that we have just found may have started others unseen. */
    if (now_ns >= state.scan_due_ns)
        state.scan_due_ns = now_ns + (watchers_scan(segment, hz)         ? TICK_NS
                                      : facts->sampler == SAMPLER_TIMERS ? TIMER_SCAN_NS
                                                                         : PERF_SCAN_NS);
    if (now_ns >= state.names_due_ns) {
        struct watchers watchers = watchers_get();
        state.names_due_ns = now_ns + NS_PER_S;
        for (uint32_t i = 0; i < watchers.count; i++) {
            watchers.all[i].name_is_old = true;
            if (watchers.all[i].tid && facts->sampler == SAMPLER_TIMERS)
                watchers.all[i].has_ended |= tap_signal_is_blocked(watchers.all[i].tid);
        }
        if (facts->sampler == SAMPLER_TIMERS)
            maps_forget();
    }
    return now_ns + TICK_NS;
}

void sampler_forget(void)
{
    state.hz = 0;
    watchers_forget();
    tap_release_signal();
}
