#include "runtime/instrument/function_samples.h"

#include "core/aggregate/sample_tree.h"
#include "core/format/sample_kind.h"
#include "runtime/instrument/function_table.h"
#include "runtime/process/settings.h"
#include "runtime/record/names.h"

#define FUNCTIONS_HZ 99

static bool are_needed(const struct process_info *info)
{
    return info->functions_resting || (info->functions_on && info->has_all_functions);
}

uint32_t function_samples_hz(const struct segment *segment)
{
    return are_needed(&segment->header->info) && !settings_is_given("sample") ? FUNCTIONS_HZ
                                                                              : settings.sample_hz;
}

/* Of the function that starts there; FUNCTION_OFF if there is none. */
static enum function_state state_at(uintptr_t address, uint32_t *name)
{
    EACH_TABLE (table) {
        struct function *function = table->state == TABLE_NEW || table->state == TABLE_IN_USE
                                        ? function_table_find(table, address)
                                        : NULL;
        if (function && function->state != FUNCTION_OFF) {
            *name = function_table_name(table, function);
            return function->state;
        }
    }
    return FUNCTION_OFF;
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
        if (state_at(seen->frames->starts[i], &name) == FUNCTION_ON && !has_all)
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
