#include "core/sampler/sampler.h"

#include "core/aggregate/sample_tree.h"
#include "core/format/sample_kind.h"
#include "core/sampler/run_queue.h"
#include "core/sampler/thread_buffers.h"
#include "core/sampler/wait_books.h"
#include "core/slowlog/causes.h"

/* Timers tell of no new thread or mapping, so with them we look more often. */
#define PERF_SCAN_NS NS_PER_S
#define TIMER_SCAN_NS (100 * NS_PER_MS)

static struct process_info *info_of(const struct sampler *sampler)
{
    return &sampler->target.segment->header->info;
}

static bool take_if_alive(uint32_t tid, void *context)
{
    struct target *target = context;
    char name[PROC_NAME_BYTES];
    bool is_alive = proc_thread_state(target->pid, tid, name) > '?';
    target->reader = is_alive ? (pid_t)tid : target->reader;
    return !is_alive;
}

void sampler_find_reader(struct sampler *sampler)
{
    if (sampler->target.pid &&
        take_if_alive((uint32_t)target_reader(&sampler->target), &sampler->target))
        proc_each_thread(sampler->target.pid, take_if_alive, &sampler->target);
}

bool sampler_prepare(struct sampler *sampler)
{
    sampler->threads.target = &sampler->target;
    return sampler->space.modules || address_space_open(&sampler->space, &sampler->target);
}

static bool hears_of_mappings(const struct sampler *sampler)
{
    return info_of(sampler)->sampler != SAMPLER_TIMERS && !info_of(sampler)->unsampled_threads;
}

static void note_mappings(struct sampler *sampler)
{
    char path[PATH_BYTES];
    struct mapping mapping;
    for (uint32_t i = 0; i < sampler->threads.count; i++) {
        struct sample_buffer *buffer = &sampler->threads.all[i].buffer;
        for (uint64_t ns;
             buffer->is_perf && (ns = sample_buffer_next_mapping(buffer, &mapping, path));)
            address_space_note_mapping(&sampler->space, &mapping, ns);
    }
}

void sampler_catch_up(struct sampler *sampler)
{
    sampler->mapped_ns = clock_ns(CLOCK_MONOTONIC);
    note_mappings(sampler);
    if (!hears_of_mappings(sampler))
        address_space_check(&sampler->space, sampler->mapped_ns);
    if (address_space_refresh(&sampler->space))
        note_mappings(sampler);
}

uint32_t sampler_thread_name(struct sampler *sampler, struct sampled_thread *thread,
                             const struct sample_context *context)
{
    char name[PROC_NAME_BYTES];
    if (context && context->label[0])
        return sampled_threads_name(&sampler->threads, thread, context->label);
    if (thread->name_is_old &&
        proc_read_text(proc_path(sampler->target.pid, "task/%u/comm", thread->tid).text, name,
                       sizeof name))
        thread->name = sampled_threads_name(&sampler->threads, thread, name);
    thread->name_is_old = false;
    return thread->name;
}

static void find_frames(struct sampler *sampler, struct sampled_thread *thread,
                        const struct perf_record *sample, struct stack_keys *frames)
{
    struct code_map *map = &sampler->space.map;
    uint32_t stack_bytes = thread->buffer.is_perf ? thread->buffer.stack_bytes : 0;
    if (sample->ns > sampler->mapped_ns)
        sampler_catch_up(sampler);
    stack_keys_make(frames, &sampler->space, &sampler->roots, sample, stack_bytes);
    /* Code may have come unheard of. A stack that is merely cut short is too common to tell. */
    if (frames->is_unknown && map->read_from_ns < sample->ns) {
        map->is_stale = true;
        sampler_catch_up(sampler);
        stack_keys_make(frames, &sampler->space, &sampler->roots, sample, stack_bytes);
    }
    if (frames->short_copy_sp)
        thread_buffers_map_stack(&sampler->target, frames->short_copy_sp);
}

uint32_t sampler_context_keys(struct sampler *sampler, struct sampled_thread *thread,
                              const struct sample_context *context, uint64_t *keys)
{
    uint32_t count = 0;
    keys[count++] = sample_key(SAMPLE_NODE_THREAD, sampler_thread_name(sampler, thread, context),
                               thread->shown_tid);
    for (uint32_t i = 0; context && i < context->scope_count; i++)
        keys[count++] = sample_key(SAMPLE_NODE_SCOPE, context->scopes[i], 0);
    return count;
}

static uint32_t group_of(const struct stack_keys *frames)
{
    uint64_t hash = 0;
    for (uint32_t i = 0;
         i < frames->coarse_count && sample_key_type(frames->coarse[i]) != SAMPLE_NODE_KERNEL; i++)
        hash = (hash ^ hash >> 29 ^ frames->coarse[i]) * UINT64_C(0x9e3779b97f4a7c15);
    return (uint32_t)(hash >> 32);
}

static uint64_t add_sample(struct sampler *sampler, struct sampled_thread *thread,
                           const struct sample_context *context, const struct perf_record *sample)
{
    uint64_t weight = thread_buffers_note_sample(
                 &sampler->threads, thread, sample->type == PERF_TIMER_SAMPLE ? sample->misc : 1,
                 sample->ns),
             ns = weight * (NS_PER_S / sampler->threads.hz);
    if (!weight)
        return 0;
    uint64_t keys[2 + MAX_DEPTH + MAX_STACK_KEYS];
    uint32_t count = sampler_context_keys(sampler, thread, context, keys);
    struct stack_keys frames;
    frames.exact = keys + count;
    find_frames(sampler, thread, sample, &frames);
    thread->last_node = sample_tree_add(sampler->target.segment,
                                        &(struct sample){SAMPLE_KIND_CPU, weight, ns, keys, count,
                                                         count + frames.exact_count, frames.coarse,
                                                         frames.coarse_count});
    info_of(sampler)->sampled_ns += ns;
    if (sampler->on_stack)
        sampler->on_stack(sampler, &(struct seen_stack){keys, count, &frames, ns});
    if (context && context->scope_count && !context->is_idle)
        causes_note_run(sampler->target.segment, thread->slot,
                        (struct noted_run){sample->ns, thread->last_node, group_of(&frames), ns});
    return ns;
}

uint64_t sampler_take(struct sampler *sampler, struct sampled_thread *thread,
                      const struct sample_context *context, const struct perf_record *record)
{
    /* A fork's first word is the child's pid and then its parent's, and the second has threads. */
    uint64_t pids = perf_record_word(record, 0);
    switch (record->type) {
    case PERF_SAMPLE:
    case PERF_TIMER_SAMPLE:
        return add_sample(sampler, thread, context, record);
    case PERF_SWITCH:
        thread->wait.switched_ns =
            record->misc & PERF_MISC_OUT && !(record->misc & PERF_MISC_PREEMPTED) ? record->ns
                                                                                  : UINT64_MAX;
        break;
    case PERF_LOST:
        thread->wait.switched_ns = 0;
        info_of(sampler)->samples_lost += perf_record_word(record, 1);
        sampler->space.map.is_stale = true;
        break;
    case PERF_THROTTLE:
        info_of(sampler)->throttles++;
        break;
    case PERF_MAPPING:
        note_mappings(sampler);
        break;
    case PERF_RENAME:
        sampler->names_due_ns = 0;
        sampler->has_new_program |= record->misc & PERF_MISC_EXEC;
        thread->name_is_old = true;
        break;
    case PERF_FORK:
        if ((uint32_t)pids == pids >> 32) {
            sampled_threads_note_birth(
                &sampler->threads,
                (struct birth){(uint32_t)perf_record_word(record, 1), record->ns});
            sampler->scan_due_ns = 0;
        } else if (sampler->on_child) {
            sampler->on_child(sampler, (struct birth){(uint32_t)pids, record->ns});
        }
        break;
    default:
        thread->has_ended |= record->type == PERF_EXIT;
        thread->wait.ended_ns = record->type == PERF_EXIT ? record->ns : thread->wait.ended_ns;
        if (thread->has_ended && (pid_t)thread->tid == target_reader(&sampler->target))
            sampler_find_reader(sampler);
    }
    return 0;
}

/* Without the collector's, in our own process. 0 if the process is gone. */
static uint64_t kernel_cpu_ns(const struct sampler *sampler)
{
    struct timespec time;
    clockid_t clock;
    if (!sampler->target.pid)
        return excess_u64(clock_ns(CLOCK_PROCESS_CPUTIME_ID), clock_ns(CLOCK_THREAD_CPUTIME_ID));
    return clock_getcpuclockid(sampler->target.pid, &clock) == 0 && clock_gettime(clock, &time) == 0
               ? (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec
               : 0;
}

bool sampler_count_cpu(struct sampler *sampler)
{
    uint64_t cpu_ns = kernel_cpu_ns(sampler);
    if (sampler->threads.hz)
        info_of(sampler)->cpu_ns += excess_u64(cpu_ns, sampler->cpu_ns);
    sampler->cpu_ns = max_u64(sampler->cpu_ns, cpu_ns);
    return cpu_ns;
}

void sampler_close_books(struct sampler *sampler)
{
    for (uint32_t i = 0; i < sampler->threads.count && !sampler->threads.only_watches; i++) {
        if (sampler->threads.all[i].tid)
            wait_books_close(&sampler->target, &sampler->threads.all[i], clock_ns(CLOCK_MONOTONIC));
    }
}

static void take_records(struct sampler *sampler, struct sampled_thread *thread, uint64_t until_ns)
{
    struct perf_record record;
    if (run_queue_has_whole_life(thread, until_ns))
        run_queue_look_ahead(&sampler->target, thread);
    while (sample_buffer_next(&thread->buffer, until_ns, &record)) {
        run_queue_take(thread, &record);
        sampler_take(sampler, thread, NULL, &record);
    }
}

void sampler_take_rest(struct sampler *sampler, uint64_t until_ns)
{
    run_queue_begin_pass();
    for (uint32_t i = 0; i < sampler->threads.count; i++) {
        struct sampled_thread *thread = &sampler->threads.all[i];
        if (thread->tid && !thread->is_drained)
            take_records(sampler, thread, until_ns);
        thread->is_drained = false;
        if (load_relaxed(&thread->buffer.lost))
            info_of(sampler)->samples_lost += exchange_seq_cst(&thread->buffer.lost, 0);
        if (thread->tid && thread->has_ended)
            wait_books_close(&sampler->target, thread,
                             thread->wait.ended_ns ? thread->wait.ended_ns
                                                   : sampler->waits.passed_ns);
    }
    sampler_count_cpu(sampler);
    uint32_t swaps = sampler->threads.swaps;
    thread_buffers_settle(&sampler->threads, until_ns);
    if (sampler->threads.swaps != swaps) {
        sampler->scan_due_ns = 0;
        sampler->space.map.is_stale = true;
    }
}

void sampler_set_rate(struct sampler *sampler, uint32_t hz)
{
    struct process_info *info = info_of(sampler);
    sampler_close_books(sampler);
    thread_buffers_close_all(&sampler->threads);
    sampler->cpu_ns = max_u64(kernel_cpu_ns(sampler), sampler->target.pid ? sampler->cpu_ns : 0);
    /* A filter may have come since the way was settled. */
    if (hz && info->sampler != SAMPLER_TIMERS)
        info->sampler = SAMPLER_NONE;
    if (hz && (!sampler->target.cache || !sampler_prepare(sampler)))
        info->sampler = SAMPLER_REFUSED;
    info->unsampled_threads = 0;
    sampler->threads.hz = hz;
    sampler->space.map.is_stale = true;
    sampler->scan_due_ns = sampler->mapped_ns = 0;
    sampler->waits.moved_ns = clock_ns(CLOCK_MONOTONIC);
}

/* Only a thread that runs can start another, or end. */
bool sampler_is_scan_due(const struct sampler *sampler, uint64_t now_ns)
{
    return now_ns >= sampler->scan_due_ns &&
           (sampler->waits.moved_ns >= sampler->scanned_ns || !sampler->scan_due_ns ||
            info_of(sampler)->unsampled_threads);
}

uint64_t sampler_review(struct sampler *sampler, uint64_t now_ns)
{
    struct process_info *info = info_of(sampler);
    if (!sampler->threads.hz || info->sampler == SAMPLER_REFUSED)
        return UINT64_MAX;
    uint64_t patience_ns = thread_buffers_patience_ns(&sampler->threads);
    /* A thread that we have just found may have started others unseen, or loaded code. */
    if (sampler_is_scan_due(sampler, now_ns)) {
        sampler->scanned_ns = now_ns;
        sampler_find_reader(sampler);
        bool has_found = sampled_threads_scan(&sampler->threads);
        sampler->space.map.is_stale |= has_found;
        sampler->waits.moved_ns = has_found ? now_ns : sampler->waits.moved_ns;
        sampler->scan_due_ns = now_ns + (has_found                         ? patience_ns
                                         : info->sampler == SAMPLER_TIMERS ? TIMER_SCAN_NS
                                                                           : PERF_SCAN_NS);
    }
    if (now_ns >= sampler->names_due_ns) {
        sampler->names_due_ns = now_ns + NS_PER_S;
        for (uint32_t i = 0; i < sampler->threads.count; i++)
            sampler->threads.all[i].name_is_old = true;
        sampler->space.map.is_stale |= !hears_of_mappings(sampler);
    }
    /* Uneven, or the looks could fall into step with a host that works to a beat. */
    return now_ns + patience_ns * 3 / 4 + clock_lot((uint32_t)(patience_ns / 2));
}

void sampler_free(struct sampler *sampler)
{
    sampled_threads_free(&sampler->threads);
    address_space_close(&sampler->space);
}
