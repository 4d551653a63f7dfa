/* profile_add and profile_subtract: a snapshot's items into a profile. */
#include "core/format/snapshot.h"
#include "core/util/print.h"
#include "core/util/utf8.h"
#include "profile/growth.h"
#include "profile/profile.h"
#include "profile/validate.h"
#include "profile/wait_names.h"
#include "util/function_name.h"
#include "util/id_map.h"

#define MAX_PROCESSES 16384
#define FOLDED_SCOPES 8192
#define FOLDED_PATHS 32768
#define FOLDED_SAMPLE_NODES 131072
#define FOLDED_THREADS 64

struct load {
    struct profile *profile;
    bool subtracts, takes_only_stacks, skips_process;
    uint32_t process;
    bool takes_frames; /* of the last stack */
    struct validator sequence;
    uint64_t pid;
    uint64_t sample_ns;            /* the mean, for samples that have no values of their own */
    struct id_map scopes;          /* by the present process's name ids; 0 for none */
    ARRAY(uint32_t) sample_nodes;  /* its sample items' nodes, by id less one */
    struct id_map lines;           /* by its lines' ids; 0 for none */
    struct id_map short_names;     /* of modules, by name id; 0 until one is needed */
    struct id_map modules;         /* of its timed functions, by scope */
    uint32_t thread;               /* NONE while one that the profile lacks is being subtracted */
    uint32_t above[MAX_DEPTH + 1]; /* the last path of each depth; NONE inside a folded one */
};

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

static uint32_t scope_of(const struct load *load, uint64_t name)
{
    if (name == NAME_UNTIMED)
        return NAME_UNTIMED;
    uint32_t scope = id_map_get(&load->scopes, name);
    return scope ? scope : NAME_OTHER;
}

static uint32_t intern(struct profile *profile, struct name_entry wanted)
{
    return name_table_intern(&profile->names, &wanted,
                             profile->folding != FOLD_ENDED ||
                                 profile->names.list.count < FOLDED_SCOPES);
}

/* Spells an address in a module, or with no address the module alone. */
static struct name_entry spell_location(const struct load *load, uint64_t module, const char *hex,
                                        size_t hex_length, char location[PRINT_LOCATION_BYTES])
{
    const struct name_entry *file = &load->profile->names.list.at[scope_of(load, module)];
    return (struct name_entry){location,
                               print_location(location, file->text, file->length, hex, hex_length)};
}

/* Of a process's timed functions that have one name in several modules, all but the first get their
 * module's. A later one must not rename the first, or a range could not subtract its past. */
static uint32_t intern_function(struct load *load, struct name_entry wanted, uint64_t module_id)
{
    struct profile *profile = load->profile;
    char location[PRINT_LOCATION_BYTES], text[NAME_MAX_BYTES + 1];
    uint32_t module = intern(profile, spell_location(load, module_id, "", 0, location));
    uint32_t scope = intern(profile, (struct name_entry){wanted.text, wanted.length});
    if (module == NONE || scope == NONE)
        return NONE;
    uint32_t first = id_map_get(&load->modules, scope);
    if (!first)
        return id_map_set(&load->modules, scope, module) ? intern(profile, wanted) : NONE;
    if (first == module || scope < NAME_FIRST_FREE)
        return intern(profile, wanted);
    wanted.text = text;
    wanted.length = function_name_qualify(profile->names.list.at[scope].text, location, text);
    return intern(profile, wanted);
}

static int add_name(struct load *load, const struct item *item)
{
    char location[PRINT_LOCATION_BYTES];
    struct name_entry wanted = {(char *)item->text, item->text_length,
                                item->name.kind == NAME_IDLE   ? NAME_IDLE
                                : item->name.kind == NAME_SPAN ? NAME_SPAN
                                                               : NAME_SCOPE};
    if (item->name.kind == NAME_ADDRESS)
        wanted = spell_location(load, item->name.number, item->text, item->text_length, location);
    wanted.is_function = item->name.kind == NAME_ADDRESS || item->name.kind == NAME_FUNCTION;
    wanted.partial = (enum partial)min_u64(item->name.partial, PARTIAL_TOO_HOT);
    wanted.number = wanted.is_function ? 0 : (uint32_t)item->name.number;
    uint32_t scope = item->name.kind == NAME_FUNCTION && item->name.number
                         ? intern_function(load, wanted, item->name.number)
                         : intern(load->profile, wanted);
    return scope != NONE && id_map_set(&load->scopes, item->name.id, scope) ? 0 : -ENOMEM;
}

static uint32_t line_of(const struct load *load, uint64_t id)
{
    return id_map_get(&load->lines, id);
}

static int add_line(struct load *load, const struct item_line *line)
{
    struct profile *profile = load->profile;
    if (profile->folding == FOLD_ENDED && profile->lines.list.count >= FOLDED_SAMPLE_NODES)
        return 0;
    uint32_t index = source_lines_intern(
        &profile->lines,
        (struct inlined_line){scope_of(load, line->function), scope_of(load, line->file),
                              (uint32_t)line->number, line_of(load, line->caller)});
    return index != NONE && id_map_set(&load->lines, line->id, index) ? 0 : -ENOMEM;
}

static uint32_t intern_text(struct profile *profile, char *text)
{
    return intern(profile, (struct name_entry){text, strlen(text)});
}

/* Without a symbol, all of a function has the name of its start, and all of the kernel and of the
 * vDSO that of their module. */
static void describe_frame(struct load *load, const struct item_sample *sample,
                           struct sample_node *node)
{
    struct profile *profile = load->profile;
    char location[PRINT_LOCATION_BYTES], hex[16];
    uint32_t module = scope_of(load, sample->name);
    if (module < NAME_FIRST_FREE || sample->type == SAMPLE_NODE_CUT) {
        node->name = sample->type == SAMPLE_NODE_FRAME
                         ? NAME_OTHER
                         : intern_text(profile, sample->type == SAMPLE_NODE_CUT ? "(cut short)"
                                                                                : MODULE_KERNEL);
        node->key.name = node->key.module = node->detail = node->name;
        return;
    }
    uint32_t short_name = id_map_get(&load->short_names, sample->name);
    if (!short_name) {
        short_name = intern(profile, spell_location(load, sample->name, "", 0, location));
        id_map_set(&load->short_names, sample->name, short_name); /* or it is spelled again */
    }
    node->name = node->detail = short_name;
    node->has_symbol = sample->function && scope_of(load, sample->function) != node->detail;
    node->start = sample->start;
    node->lack = (uint8_t)sample->lack;
    node->line = line_of(load, sample->line);
    if (sample->function)
        node->name = scope_of(load, sample->function);
    else if (sample->type == SAMPLE_NODE_FRAME &&
             strcmp(profile->names.list.at[module].text, MODULE_VDSO) != 0)
        node->name =
            intern(profile,
                   spell_location(load, sample->name, hex,
                                  print_hex(hex, sample->start ? sample->start : sample->detail, 1),
                                  location));
    node->key.is_coarse = sample->is_coarse != 0;
    node->key.name = sample->detail ? 0 : node->name;
    node->key.module = sample->detail ? module : node->detail;
    node->key.address = sample->detail;
}

/* A heap's stack ends at the caller of the allocator, also where no hook stands before this one. */
static bool is_operator_new(const struct profile *profile, const struct sample_node *node)
{
    if (node->kind != SAMPLE_KIND_ALLOC && node->kind != SAMPLE_KIND_HEAP)
        return false;
    const char *name = node->has_symbol ? profile->names.list.at[node->name].text : "";
    return strncmp(name, "operator new", strlen("operator new")) == 0;
}

static int add_sample(struct load *load, const struct item_sample *sample)
{
    struct profile *profile = load->profile;
    struct sample_node node = {
        .key = {sample->parent ? load->sample_nodes.at[sample->parent - 1] : NONE,
                (uint8_t)sample->type, (uint8_t)sample->kind}};
    node.key.name = node.name = scope_of(load, sample->name);
    if (sample->parent)
        node.kind = profile->samples.nodes.at[node.parent].kind;
    if (sample->type == SAMPLE_NODE_THREAD) {
        node.process = profile->processes.count - 1;
        /* Threads that have no id would otherwise merge across services. */
        node.key.module =
            node.kind == SAMPLE_KIND_FUNCTIONS || sample_kind_is_level(node.kind) || !sample->detail
                ? load->process
                : 0;
        node.key.address = node.detail =
            profile->folding == FOLD_ENDED || profile->folding == FOLD_ALL
                ? 0
                : (uint32_t)sample->detail & INT32_MAX;
    } else if (sample->type >= SAMPLE_NODE_FRAME) {
        describe_frame(load, sample, &node);
    } else if (sample->detail) {
        node.key.address =
            profile->folding == FOLD_ENDED || profile->folding == FOLD_ALL ? 1 : sample->detail;
    }
    bool may_add =
        profile->folding != FOLD_ENDED || profile->samples.nodes.count < FOLDED_SAMPLE_NODES;
    uint32_t index = node.name == NONE || node.detail == NONE ? NONE
                     : is_operator_new(profile, &node)
                         ? node.parent
                         : samples_intern(&profile->samples, node, may_add);
    if (index == NONE || !array_push(&load->sample_nodes, index))
        return -ENOMEM;
    if (sample_kind_is_level(node.kind) && profile->folding == FOLD_ENDED)
        return 0;
    struct sample_node *sum = &profile->samples.nodes.at[index];
    uint64_t value = sample->value || node.kind ? sample->value : sample->samples * load->sample_ns;
    if (!load->subtracts) {
        sum->variance += sample->variance;
        sum->shrinkage += sample->shrinkage;
    } else if (!sample_kind_is_level(node.kind)) {
        sum->variance = excess_u64(sum->variance, sample->variance);
    } else if (load->process != NONE) {
        growth_subtract(sum, sample);
    }
    sum->samples = load->subtracts ? excess_u64(sum->samples, sample->samples)
                                   : sum->samples + sample->samples;
    sum->value = load->subtracts ? excess_u64(sum->value, value) : sum->value + value;
    /* A wait grows with no new look, and a stack's blocks may become fewer and larger. */
    if (load->subtracts && node.kind != SAMPLE_KIND_CPU)
        sum->samples = sum->value ? max_u64(sum->samples, 1) : 0;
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
    uint32_t scope = scope_of(load, node->name), path;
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
        item.slow.name = scope_of(load, item.slow.name);
        item.slow.pid = item.slow.pid ? item.slow.pid : load->pid;
        if (load->profile->wants_slow_call &&
            !load->profile->wants_slow_call(load->profile->context, load->profile, &item))
            return SNAPSHOT_SKIP_TRACKS;
    } else if (item.type == ITEM_SLICE) {
        item.slice.name = scope_of(load, item.slice.name);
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
    describe_frame(load, frame, &node);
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
    span->is.name = scope_of(load, span->is.name);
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
        open->is.name = scope_of(load, open->is.name);
        thread->open.count++;
    } else {
        struct item_event *event = array_add(&profile->events);
        if (!event)
            return -ENOMEM;
        *event = item->event;
        event->name = scope_of(load, event->name);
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
        return add_name(load, untrusted_item);
    case ITEM_THREAD:
        return add_thread(load, untrusted_item);
    case ITEM_NODE:
        return add_node(load, untrusted_item);
    case ITEM_SAMPLE:
        return add_sample(load, &untrusted_item->sample);
    case ITEM_LINE:
        return add_line(load, &untrusted_item->line);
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
        if ((node->name = intern_text(profile, location)) == NONE)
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
