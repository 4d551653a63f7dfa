/* profile_add and profile_subtract: a snapshot's items into a profile. */
#include "profile/load.h"
#include "core/format/snapshot.h"
#include "core/util/print.h"
#include "core/util/utf8.h"
#include "profile/wait_names.h"

#define MAX_PROCESSES 16384
#define FOLDED_PATHS 32768
#define FOLDED_THREADS 64

static void fold_info(struct process_info *sum, const struct process_info *more,
                      enum folding folding)
{
    if (!sum->processes && folding >= FOLD_THREADS) {
        *sum = *more;
        sum->processes = max_u64(more->processes, 1);
        return;
    }
    if (!sum->processes) {
        *sum = (struct process_info){.uid = more->uid, .state = PROCESS_EXITED};
        sum->started_unix_ns = more->started_unix_ns;
        memcpy(sum->name, more->name, sizeof sum->name);
        memcpy(sum->version, more->version, sizeof sum->version);
    }
    if (folding >= FOLD_THREADS && more->state == PROCESS_STALE)
        sum->state = PROCESS_STALE;
    if (sum->missing_processes == sum->processes)
        sum->tick_ns = more->tick_ns;
    else if (more->missing_processes < max_u64(more->processes, 1))
        sum->tick_ns = min_u64(sum->tick_ns, more->tick_ns);
    sum->missing_processes += more->missing_processes;
    sum->scope_cost_ns = max_u64(sum->scope_cost_ns, more->scope_cost_ns);
    sum->resident_bytes +=
        folding >= FOLD_THREADS && more->state < PROCESS_EXITED ? more->resident_bytes : 0;
    sum->sampler = max_u64(sum->sampler, more->sampler < SAMPLER_REFUSED ? more->sampler : 0);
    sum->heap_interval = max_u64(sum->heap_interval, more->heap_interval);
#define X(field) sum->field += more->field;
    INFO_SAMPLE_COUNTERS(X)
#undef X
    sum->most_unsampled_threads =
        max_u64(sum->most_unsampled_threads, more->most_unsampled_threads);
    sum->has_all_functions |= more->has_all_functions;
    sum->processes += max_u64(more->processes, 1);
    sum->started_unix_ns = min_u64(sum->started_unix_ns, more->started_unix_ns);
    sum->taken_unix_ns = max_u64(sum->taken_unix_ns, more->taken_unix_ns);
}

static void subtract_process(struct load *load, const struct process_info *earlier)
{
    struct profile *profile = load->profile;
    load->process = NONE;
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        struct process_info *info = &profile->processes.at[i];
        if (!profile->folding && info->instance != earlier->instance)
            continue;
        load->process = i;
        info->resident_before_bytes +=
            earlier->state < PROCESS_EXITED ? earlier->resident_bytes : 0;
        info->window_unix_ns = max_u64(info->window_unix_ns, earlier->taken_unix_ns);
        info->missing_processes = excess_u64(info->missing_processes, earlier->missing_processes);
#define X(field) info->field = excess_u64(info->field, earlier->field);
        INFO_SAMPLE_COUNTERS(X)
#undef X
    }
}

static void forget_ids(struct load *load)
{
    id_map_free(&load->scopes);
    id_map_free(&load->lines);
    id_map_free(&load->short_names);
    id_map_free(&load->modules);
    load->sample_nodes.count = 0;
}

static int add_process(struct load *load, const struct process_info *stored)
{
    struct profile *profile = load->profile;
    struct process_info whole = *stored, *info = &whole;
    /* Where the kernel's count was not kept, the samples are taken to be all. */
    info->cpu_ns = info->cpu_ns ? info->cpu_ns : info->sampled_ns;
    forget_ids(load);
    load->pid = info->pid;
    load->sample_ns =
        info->samples && info->sampled_ns ? info->sampled_ns / info->samples : NS_PER_S / 99;
    if (load->takes_only_stacks)
        return 0;
    if (load->subtracts) {
        subtract_process(load, info);
        return 0;
    }
    profile->was_sampled |= info->samples || (info->sampler && info->sampler < SAMPLER_REFUSED);
    if (profile->processes.count == MAX_PROCESSES)
        return -EFBIG;
    if (!(profile->folding && profile->processes.count) && !array_add(&profile->processes))
        return -ENOMEM;
    if (profile->folding)
        fold_info(&profile->processes.at[0], info, profile->folding);
    else
        profile->processes.at[profile->processes.count - 1] = *info;
    load->process = profile->processes.count - 1;
    return 0;
}

static uint32_t find_thread(const struct profile *profile, const struct thread *wanted)
{
    for (uint32_t i = 0; i < profile->threads.count; i++) {
        const struct thread *thread = &profile->threads.at[i];
        if (thread->is.kind == wanted->is.kind && thread->is.tid == wanted->is.tid &&
            (thread->is.tid || strcmp(thread->name, wanted->name) == 0))
            return i;
    }
    return NONE;
}

/* The thread that `thread` folds into, or NONE after making it fit to be added. */
static uint32_t fold_thread(struct profile *profile, struct thread *thread)
{
    thread->is.tid = 0;
    if (profile->folding >= FOLD_THREADS) {
        thread->is.kind = THREAD_SHARED;
        thread->name[0] = '\0';
    } else if (thread->is.kind != THREAD_SHARED) {
        thread->is.kind = THREAD_ENDED;
    }
    uint32_t index = find_thread(profile, thread);
    if (index == NONE && profile->threads.count >= FOLDED_THREADS) {
        memcpy(thread->name, "(other)", sizeof "(other)");
        index = find_thread(profile, thread);
    }
    return index;
}

static int add_thread(struct load *load, const struct item *item)
{
    struct profile *profile = load->profile;
    struct thread thread = {.process = profile->processes.count - 1, .is = item->thread};
    thread.open.first = profile->open.count;
    thread.events.first = profile->events.count;
    memcpy(thread.name, item->text, utf8_clip(item->text, item->text_length, LABEL_BYTES - 1));
    load->thread = profile->folding  ? fold_thread(profile, &thread)
                   : load->subtracts ? find_thread(profile, &thread)
                                     : NONE;
    if (load->thread == NONE && load->subtracts)
        return 0;
    if (load->thread == NONE) {
        thread.base = paths_add_base(&profile->by_thread);
        if (thread.base == NONE || !array_add(&profile->threads))
            return -ENOMEM;
        load->thread = profile->threads.count - 1;
        profile->threads.at[load->thread] = thread;
    } else {
        struct item_thread *sum = &profile->threads.at[load->thread].is;
        sum->threads += load->subtracts ? 0 : thread.is.threads;
        sum->overhead_ns = load->subtracts ? excess_u64(sum->overhead_ns, thread.is.overhead_ns)
                                           : sum->overhead_ns + thread.is.overhead_ns;
    }
    load->above[0] = profile->threads.at[load->thread].base;
    return 0;
}

/* Past the limit a new path becomes its parent's `(other)`. Calls inside that one are counted as
 * untimed, so their time stays in their caller's. */
static uint32_t place_folded(struct load *load, uint64_t depth, uint32_t scope)
{
    struct paths *paths = &load->profile->by_thread;
    uint32_t parent = load->above[depth - 1];
    uint32_t path = parent == NONE ? NONE : paths_find(paths, parent, scope);
    load->above[depth] = path;
    if (path != NONE)
        return path;
    if (depth == 1 && scope == NAME_UNTIMED)
        return load->above[depth] = paths_child(paths, parent, scope);
    /* No `(other)` gets one of its own, or each added snapshot could make the tree deeper. */
    if (parent == NONE || paths->list.at[parent].scope == NAME_OTHER)
        parent = paths_child(paths, load->above[0], NAME_UNTIMED);
    return parent == NONE ? NONE : paths_child(paths, parent, NAME_OTHER);
}

static int add_node(struct load *load, const struct item *item)
{
    struct paths *paths = &load->profile->by_thread;
    const struct item_node *node = &item->node;
    uint32_t scope = load_scope_of(load, node->name), path;
    if (load->thread == NONE)
        return 0;
    if (load->profile->folding == FOLD_ENDED && paths->list.count >= FOLDED_PATHS)
        path = place_folded(load, node->depth, scope);
    else
        path = load->above[node->depth] = paths_child(paths, load->above[node->depth - 1], scope);
    if (path == NONE)
        return -ENOMEM;

    struct weights weights = weights_check(node->weights);
    struct stats stats = {.open = node->open, .weights.calls_variance = weights.calls_variance};
    stats.calls = stats.untimed = stats.unassigned = excess_u64(node->calls, weights.untimed);
    if (!paths->list.at[path].is_untimed) {
        stats.calls = node->calls;
        stats.untimed = min_u64(weights.untimed, node->calls);
        stats.unassigned = 0;
        stats.weights = weights;
        stats.timed_ns = node->timed_ns;
        stats.total_ns = excess_u64(node->timed_ns + node->partial_ns, node->earlier_ns);
        stats.min_ns = node->min_ns;
        stats.max_ns = node->max_ns;
        stats.flags = node->flags;
        stats.watched_ns = node->watched_ns;
        stats.own_pauses = (struct pauses){node->blocked_ns, node->preempted_ns, node->sampled_ns};
        stats.buckets = (struct bucket *)item->buckets;
        stats.bucket_count = item->bucket_count;
    }
    if (load->subtracts)
        stats_subtract(&paths->list.at[path].stats, &stats);
    return load->subtracts || stats_add(&paths->list.at[path].stats, &stats) ? 0 : -ENOMEM;
}

static int add_slow(struct load *load, struct item item)
{
    if (item.type == ITEM_SLOW) {
        item.slow.name = load_scope_of(load, item.slow.name);
        item.slow.pid = item.slow.pid ? item.slow.pid : load->pid;
        if (load->profile->wants_slow_call &&
            !load->profile->wants_slow_call(load->profile->context, load->profile, &item))
            return SNAPSHOT_SKIP_TRACKS;
    } else if (item.type == ITEM_SLICE) {
        item.slice.name = load_scope_of(load, item.slice.name);
    }
    return slow_calls_add(&load->profile->slows, &item) ? 0 : -ENOMEM;
}

static int add_stack(struct load *load, const struct item *item)
{
    struct profile *profile = load->profile;
    uint64_t role = item->stack.role;
    load->takes_frames =
        !load->subtracts &&
        (load->takes_only_stacks ? role == STACK_NOW : role >= STACK_CAUSE || !profile->folding);
    if (!load->takes_frames)
        return 0;
    if (!stacks_add(&profile->stacks, item, load->process, load->pid))
        return -ENOMEM;
    if (role >= STACK_CAUSE) {
        struct slow_entry *call = &profile->slows.calls.at[profile->slows.calls.count - 1];
        *(role == STACK_CAUSE ? &call->cause : &call->holder) = profile->stacks.list.count;
    }
    return 0;
}

static int add_frame(struct load *load, const struct item_sample *frame)
{
    struct sample_node node = {.key.type = SAMPLE_NODE_FRAME};
    if (!load->takes_frames)
        return 0;
    load_describe_frame(load, frame, &node);
    if (node.name == NONE || node.detail == NONE || !stacks_add_frame(&load->profile->stacks, node))
        return -ENOMEM;
    wait_names_review(load->profile);
    return 0;
}

static int add_span(struct load *load, const struct item *item)
{
    struct open_span *span = array_add(&load->profile->spans);
    if (!span)
        return -ENOMEM;
    *span = (struct open_span){item->span, load->profile->processes.count - 1, tag_of_item(item)};
    span->is.name = load_scope_of(load, span->is.name);
    return 0;
}

static int add_moment(struct load *load, const struct item *item)
{
    struct profile *profile = load->profile;
    struct thread *thread = &profile->threads.at[load->thread];
    if (item->type == ITEM_OPEN) {
        struct open_call *open = array_add(&profile->open);
        if (!open)
            return -ENOMEM;
        *open = (struct open_call){item->open, tag_of_item(item)};
        open->is.name = load_scope_of(load, open->is.name);
        thread->open.count++;
    } else {
        struct item_event *event = array_add(&profile->events);
        if (!event)
            return -ENOMEM;
        *event = item->event;
        event->name = load_scope_of(load, event->name);
        thread->events.count++;
    }
    return 0;
}

static int add_item(void *context, const struct item *untrusted_item)
{
    struct load *load = context;
    const struct profile *profile = load->profile;
    int error = validate_item(&load->sequence, untrusted_item);
    if (error)
        return error;
    if (profile->by_thread.list.count + profile->names.list.count + profile->events.count +
            profile->open.count + profile->samples.nodes.count + profile->lines.list.count +
            profile->spans.count + profile->slows.calls.count + profile->slows.tracks.count +
            profile->slows.slices.count + profile->stacks.list.count +
            profile->stacks.frames.count >
        PROFILE_MAX_ITEMS)
        return -EFBIG;
    if (untrusted_item->type == ITEM_PROCESS && profile->wants_process)
        load->skips_process = !profile->wants_process(profile->context, untrusted_item->info);
    if (load->skips_process)
        return 0;
    if (load->takes_only_stacks && untrusted_item->type > ITEM_NAME &&
        untrusted_item->type < ITEM_LINE)
        return 0;
    switch (untrusted_item->type) {
    case ITEM_STACK:
        return add_stack(load, untrusted_item);
    case ITEM_FRAME:
        return add_frame(load, &untrusted_item->sample);
    case ITEM_PROCESS:
        return add_process(load, untrusted_item->info);
    case ITEM_NAME:
        return load_add_name(load, untrusted_item);
    case ITEM_THREAD:
        return add_thread(load, untrusted_item);
    case ITEM_NODE:
        return add_node(load, untrusted_item);
    case ITEM_SAMPLE:
        return load_add_sample(load, &untrusted_item->sample);
    case ITEM_LINE:
        return load_add_line(load, &untrusted_item->line);
    case ITEM_SLOW:
    case ITEM_TRACK:
    case ITEM_SLICE:
        return load->subtracts ? SNAPSHOT_SKIP_TRACKS : add_slow(load, *untrusted_item);
    default:
        if (profile->folding || load->subtracts)
            return 0;
        return (untrusted_item->type == ITEM_SPAN ? add_span : add_moment)(load, untrusted_item);
    }
}

static int load_items(struct load load, const struct blob *untrusted_snapshot)
{
    int error = blob_read_items(untrusted_snapshot, add_item, &load);
    forget_ids(&load);
    free(load.sample_nodes.at);
    return error;
}

int profile_add(struct profile *profile, const struct blob *untrusted_snapshot)
{
    return load_items((struct load){profile}, untrusted_snapshot);
}

int profile_add_stacks(struct profile *profile, uint32_t process,
                       const struct blob *untrusted_snapshot)
{
    return load_items((struct load){profile, .takes_only_stacks = true, process},
                      untrusted_snapshot);
}

/* Version 0.1 had no names in the vDSO or a PLT, and gave each address without one its own. */
static bool name_as_version_1(struct profile *profile)
{
    char location[PRINT_LOCATION_BYTES], hex[16];
    for (uint32_t i = 0; i < profile->samples.nodes.count; i++) {
        struct sample_node *node = &profile->samples.nodes.at[i];
        if (node->type != SAMPLE_NODE_FRAME || !node->key.address)
            continue;
        const struct name_entry *module = &profile->names.list.at[node->key.module];
        if (node->has_symbol && strcmp(module->text, MODULE_VDSO) != 0 &&
            !strstr(profile->names.list.at[node->name].text, "@plt"))
            continue;
        print_location(location, module->text, module->length, hex,
                       print_hex(hex, node->key.address, 1));
        if ((node->name = load_intern_text(profile, location)) == NONE)
            return false;
    }
    return samples_merge_by_name(&profile->samples);
}

int profile_subtract(struct profile *profile, const struct blob *untrusted_snapshot)
{
    bool is_by_name = untrusted_snapshot->length >= SNAPSHOT_HEADER_BYTES &&
                      snapshot_version(untrusted_snapshot->bytes) == 1;
    if (is_by_name && !name_as_version_1(profile))
        return -ENOMEM;
    return load_items((struct load){profile, true}, untrusted_snapshot);
}
