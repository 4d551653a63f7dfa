#include "runtime/instrument/function_samples.h"

#include "core/aggregate/sample_tree.h"
#include "core/format/sample_kind.h"
#include "runtime/instrument/function_switch.h"
#include "runtime/instrument/function_table.h"
#include "runtime/process/settings.h"
#include "runtime/record/names.h"

#define FUNCTIONS_HZ 99
#define FLOOD_CALLS 1000 /* in one of the budget's windows */

static bool are_needed(const struct process_info *info)
{
    return functions_are_backing_off() || (info->functions_on && info->has_all_functions);
}

uint32_t function_samples_hz(const struct segment *segment)
{
    return are_needed(&segment->header->info) && !settings_is_given("sample") ? FUNCTIONS_HZ
                                                                              : settings.sample_hz;
}

/* The function that starts there, unless it is off. */
static const struct function *function_at(uintptr_t address, uint32_t *name)
{
    EACH_TABLE (table) {
        struct function *function = table->state == TABLE_NEW || table->state == TABLE_IN_USE
                                        ? function_table_find(table, address)
                                        : NULL;
        if (function && function->state != FUNCTION_OFF) {
            *name = function_table_name(table, function);
            return function;
        }
    }
    return NULL;
}

/* A call that began before its function came back on has met no probe. But in a flood, calls are
 * short, and one that is not known to be open has only found the queue full. */
static bool is_timed(const struct segment *segment, const struct function *function,
                     const struct seen_stack *seen, uint32_t name)
{
    bool is_open = !function->backoff ||
                   segment->call_rates[name & segment->call_rate_mask].timed >= FLOOD_CALLS;
    for (uint32_t i = 1; i < seen->context_count; i++)
        is_open |= sample_key_item(seen->context[i]).name == name;
    return function->state == FUNCTION_ON && is_open;
}

void function_samples_add(struct sampler *sampler, const struct seen_stack *seen)
{
    struct segment *segment = sampler->target.segment;
    bool has_all = segment->header->info.has_all_functions;
    uint64_t keys[2 + MAX_DEPTH];
    uint32_t count = 0;
    if (!are_needed(&segment->header->info))
        return;
    for (uint32_t i = 0; i < seen->context_count; i++) {
        uint32_t name = (uint32_t)sample_key_item(seen->context[i]).name;
        /* A call that was open when its function went off may not have been ended yet. */
        if (!i || !segment_is_function(segment, name) ||
            (!has_all && !segment->call_rates[name & segment->call_rate_mask].is_unpatched))
            keys[count++] = seen->context[i];
    }
    if (!has_all && count <= MAX_DEPTH)
        keys[count++] = sample_key(SAMPLE_NODE_SCOPE, NAME_UNTIMED, 0);
    uint32_t first_function = count;
    function_tables_lock();
    for (uint32_t i = 0; i < seen->frames->start_count && count <= MAX_DEPTH; i++) {
        uint32_t name = NAME_NONE;
        const struct function *function = function_at(seen->frames->starts[i], &name);
        if (function && !has_all && is_timed(segment, function, seen, name))
            count = first_function;
        /* Asking for its gate copies a name into the segment. */
        else if (name >= NAME_FIRST_FREE && names_gate(name) != RINGPROF_GATE_OFF_)
            keys[count++] = sample_key(SAMPLE_NODE_SCOPE, name, 0);
    }
    function_tables_unlock();
    if (count > first_function)
        sample_tree_add(segment, &(struct sample){SAMPLE_KIND_FUNCTIONS, 1, seen->cpu_ns, keys,
                                                  first_function, count});
}
