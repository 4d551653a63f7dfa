#include "runtime/sampling/own_sampler.h"

#include "core/aggregate/call_tree.h"
#include "core/sampler/locked_memory.h"
#include "core/sampler/wait_sampler.h"
#include "core/shm/sample_node.h"
#include "runtime/process/os.h"
#include "runtime/process/seccomp.h"
#include "runtime/process/settings.h"
#include "runtime/process/signal_stack.h"
#include "runtime/record/names.h"
#include "runtime/sampling/buffer_watch.h"
#include "runtime/sampling/cpu_timer.h"
#include "runtime/sampling/scope_join.h"
#include "runtime/sampling/thread_ends.h"

#include <stdlib.h>

/* The unwinder's cache is this part of the segment's size. */
#define CACHE_PART 64
/* A thread that only goes from one wait to another does not end a doze. So a doze is at most this
 * many times as long as the host has stood still. */
#define DOZE_FACTOR 2
#define DOZE_AFTER_NS (30 * NS_PER_MS)
#define THREAD_REST_NS (20 * NS_PER_MS)
#define THREADS_IN_A_ROW 4
#define START_NS (10 * NS_PER_MS)
#define FIRST_PASS_NS (2 * NS_PER_MS)
#define FEW_ENTRIES 20
#define FILTERS_HOLD_NS (100 * NS_PER_US)

extern int __libc_start_main(void); /* NOLINT(bugprone-reserved-identifier) */

static struct sampler sampler;
static struct locked_memory locked;
static struct unwind_cache cache;
static size_t cache_bytes;
static uint64_t filters_due_ns, heard_ns, passed_cpu_ns;
static bool holds_trials, is_dozing;

void own_sampler_introduce(uintptr_t thread_start,
                           void (*on_stack)(struct sampler *, const struct seen_stack *))
{
    sampler.on_stack = on_stack;
    stack_roots_add_libc(&sampler.roots, thread_start, (uintptr_t)__libc_start_main);
}

static uint32_t note_name(struct target *target, const char *text, size_t length)
{
    (void)target;
    return names_note(text, length);
}

/* Stock Debian has a level of 3. A host that is root now may not be later. */
bool own_sampler_may_need_timers(void)
{
    static int may_need = -1;
    char level[16];
    if (may_need < 0)
        may_need = !proc_read_text("/proc/sys/kernel/perf_event_paranoid", level, sizeof level) ||
                   strtol(level, NULL, 10) > 2 || proc_thread_status(0, "Seccomp", 10, 1);
    return may_need;
}

/* The handler runs under the thread's own filters, and must not run on whichever stack the thread
 * happens to be on. */
static int open_timer(struct sample_buffer *buffer, uint32_t tid, uint32_t hz)
{
    uint64_t *refusal = &sampler.target.segment->header->info.refusal;
    *refusal = !seccomp_last_allowed(SECCOMP_TIMERS) ? REFUSAL_FILTER
               : !cpu_timer_hold_signal()            ? REFUSAL_SIGNAL
                                                     : REFUSAL_UNKNOWN;
    if (*refusal)
        return -EBUSY;
    signal_stack_begin();
    if (!signal_stack_has(tid))
        session_reset_writers();
    if (!signal_stack_has(tid) || cpu_timer_signal_is_blocked(tid) || !seccomp_covers(tid))
        return -EAGAIN;
    thread_ends_note_timer(tid);
    return cpu_timer_open(buffer, tid, hz);
}

/* The host may add a filter at any time. Timers make their calls on its own threads, so for them
 * one look in each scan is all that helps. */
static bool allows(enum seccomp_need need)
{
    if (sampler.target.segment->header->info.sampler != SAMPLER_TIMERS &&
        clock_ns(CLOCK_MONOTONIC) >= filters_due_ns) {
        sampler.is_filter_untried = !holds_trials && !seccomp_covers(os_tid());
        if (holds_trials)
            seccomp_allows(need);
        filters_due_ns = clock_ns(CLOCK_MONOTONIC) + FILTERS_HOLD_NS;
    }
    return !sampler.is_filter_untried && seccomp_last_allowed(need);
}

static bool may_use_perf(void)
{
    return allows(SECCOMP_PERF);
}

static bool may_peek(void)
{
    return allows(SECCOMP_PEEK);
}

static void prepare(struct segment *segment, bool may_hold_trial)
{
    struct target *target = &sampler.target;
    holds_trials = may_hold_trial;
    sampler.is_filter_untried = false;
    if (holds_trials)
        seccomp_allows(SECCOMP_TIMERS);
    filters_due_ns = holds_trials ? clock_ns(CLOCK_MONOTONIC) + FILTERS_HOLD_NS : 0;
    target->segment = segment;
    target->note_name = note_name;
    target->may_use_perf = may_use_perf;
    target->may_peek = may_peek;
    target->locked = &locked;
    sampler.threads.open_timer = open_timer;
    sampler.threads.close_buffers = buffer_watch_end;
    size_t bytes = segment->geometry.bytes / CACHE_PART;
    void *memory = !target->cache && target_charge(target, bytes) ? pages_map(bytes) : NULL;
    if (memory) {
        cache = unwind_cache_make(memory, cache_bytes = bytes);
        target->cache = &cache;
    }
    /* Each page of it that is hit costs a fault, and a host that only sleeps needs few entries. */
    cache = unwind_cache_make(cache.tables.blocks, cache_bytes);
    if (!segment->header->info.samples && !segment->header->info.heap_samples &&
        segment->header->sample_bytes < FEW_ENTRIES * sizeof(struct sample_tree_node)) {
        cache.tables.count = (uint32_t)min_u64(cache.tables.count, FEW_ENTRIES);
        cache.count = (uint32_t)min_u64(cache.count, FEW_ENTRIES);
    }
}

void own_sampler_join(struct drain *drain)
{
    scope_join(&sampler, drain);
}

void own_sampler_note_stop(uint32_t tid, uint64_t ns)
{
    struct sampled_thread *thread = sampled_threads_find(&sampler.threads, tid);
    if (thread) {
        thread->has_ended = true;
        thread->wait.ended_ns = ns;
    }
}

void own_sampler_take_rest(uint64_t until_ns)
{
    if (!sampler.threads.hz)
        return;
    scope_join_end_pass();
    thread_ends_take(&sampler);
    sampler_take_rest(&sampler, until_ns);
    wait_sampler_pass(&sampler, settings.budget_ppm);
}

struct sampler *own_sampler_for_looks(struct segment *segment, bool may_hold_trial)
{
    prepare(segment, may_hold_trial || sampler.threads.hz);
    return &sampler;
}

static void change_rate(struct segment *segment, uint32_t hz, uint64_t now_ns)
{
    if (hz)
        prepare(segment, true);
    if (hz && may_use_perf() && locked_memory_is_shared())
        signal_stack_begin();
    sampler_set_rate(&sampler, hz);
    thread_ends_switch(false);
    /* A process that is sampled from its start owes what that start took. */
    if (hz && !segment->header->info.cpu_ns && sampler.cpu_ns < START_NS)
        segment->header->info.cpu_ns = sampler.cpu_ns;
    EACH_LIVE_SLOT (slot, segment)
        sampled_time_switch(segment, slot, false, now_ns);
    cpu_timer_release_signal();
}

/* A new thread wakes us. But of many in a row, most are found at the next pass. */
static void listen_for_threads(uint32_t hz, uint64_t now_ns)
{
    uint32_t *awaits_thread = &session_get()->awaits_thread;
    if (!hz || load_relaxed(awaits_thread))
        return;
    sampler.scan_due_ns = 0;
    if (heard_ns > now_ns + THREADS_IN_A_ROW * THREAD_REST_NS)
        return;
    heard_ns = max_u64(heard_ns, now_ns) + THREAD_REST_NS;
    store_seq_cst(awaits_thread, 1);
}

uint64_t own_sampler_review(struct segment *segment, uint32_t hz, uint64_t now_ns)
{
    struct process_info *info = &segment->header->info;
    bool uses_timers = hz && info->sampler == SAMPLER_TIMERS;
    listen_for_threads(hz, now_ns);
    if (hz != sampler.threads.hz)
        change_rate(segment, hz, now_ns);
    else if (hz && sampler_is_scan_due(&sampler, now_ns) && info->sampler != SAMPLER_REFUSED)
        prepare(segment, true);
    /* Timers need none. */
    if (sampler.threads.lacks_locked && hz && seccomp_last_allowed(SECCOMP_TIMERS) &&
        cpu_timer_hold_signal()) {
        info->sampler = SAMPLER_TIMERS;
        change_rate(segment, hz, now_ns);
    }
    sampler.threads.lacks_locked = false;
    if (uses_timers && !cpu_timer_hold_signal()) {
        change_rate(segment, hz, now_ns);
        info->sampler = SAMPLER_REFUSED;
        info->refusal = REFUSAL_SIGNAL;
    }
    bool may_block_signal = uses_timers && now_ns >= sampler.names_due_ns &&
                            sampler.waits.moved_ns + NS_PER_S >= sampler.names_due_ns;
    for (uint32_t i = 0; may_block_signal && i < sampler.threads.count; i++) {
        struct sampled_thread *thread = &sampler.threads.all[i];
        thread->has_ended |= thread->tid && cpu_timer_signal_is_blocked(thread->tid);
    }
    uint64_t due_ns = hz ? sampler_review(&sampler, now_ns) : UINT64_MAX;
    thread_ends_switch(hz && info->sampler == SAMPLER_TIMERS);
    /* A child may leave by _exit at any moment, and what no pass has taken is then lost. So while
     * it is young and computes, that is kept to a third of its CPU time. */
    if (due_ns != UINT64_MAX && info->forked &&
        (!passed_cpu_ns || info->cpu_ns > passed_cpu_ns + FIRST_PASS_NS / 4))
        due_ns = min_u64(due_ns, now_ns + max_u64(FIRST_PASS_NS, info->cpu_ns / 2));
    passed_cpu_ns = info->cpu_ns + 1;
    uint64_t still_ns = excess_u64(now_ns, sampler.waits.moved_ns);
    is_dozing = due_ns != UINT64_MAX && still_ns >= DOZE_AFTER_NS;
    return is_dozing ? now_ns + still_ns * DOZE_FACTOR : due_ns;
}

bool own_sampler_is_dozing(void)
{
    return is_dozing;
}

static bool is_still(void)
{
    return wait_sampler_is_still(&sampler);
}

void own_sampler_doze(uint32_t bell, uint64_t timeout_ns)
{
    if (!session_doze(bell, timeout_ns, is_still))
        return;
    wait_sampler_skip(&sampler, clock_ns(CLOCK_MONOTONIC) - NS_PER_S / sampler.threads.hz);
    sampler.scan_due_ns = sampler.waits.due_ns = 0;
}

struct address_space *own_sampler_modules(struct segment *segment, bool finds_all)
{
    if (finds_all)
        prepare(segment, true);
    if (finds_all && sampler.target.cache && sampler_prepare(&sampler))
        address_space_find_all(&sampler.space);
    return &sampler.space;
}

void own_sampler_forget(void)
{
    cpu_timer_release_signal();
    thread_ends_switch(false);
    buffer_watch_forget();
    sampler_free(&sampler);
    locked_memory_give_back(&locked, locked.used_bytes);
    is_dozing = false;
    passed_cpu_ns = 0;
    if (sampler.target.cache)
        munmap(cache.tables.blocks, cache_bytes);
    sampler = (struct sampler){.roots = sampler.roots, .on_stack = sampler.on_stack};
}
