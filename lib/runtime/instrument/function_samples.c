#include "runtime/instrument/function_samples.h"

#include "core/aggregate/sample_tree.h"
#include "core/format/sample_kind.h"
#include "runtime/instrument/function_table.h"
#include "runtime/process/settings.h"
#include "runtime/record/names.h"

#define FUNCTIONS_HZ 99

uint32_t function_samples_hz(const struct segment *segment)
{
    return segment->header->info.has_all_functions && !settings_is_given("sample")
               ? FUNCTIONS_HZ
               : settings.sample_hz;
}

/* NAME_NONE unless a function that is on starts there. */
static uint32_t name_at(uintptr_t address)
{
    EACH_TABLE (table) {
        struct function *function = table->state == TABLE_NEW || table->state == TABLE_IN_USE
                                        ? function_table_find(table, address)
                                        : NULL;
        if (function)
            return function->state == FUNCTION_OFF ? NAME_NONE
                                                   : function_table_name(table, function);
    }
    return NAME_NONE;
}

/* The path is the thread, its scopes, and then its functions. */
void function_samples_add(struct sampler *sampler, const struct seen_stack *seen)
{
    struct segment *segment = sampler->target.segment;
    uint64_t keys[2 + MAX_DEPTH];
    uint32_t count = 0;
    if (!segment->header->info.has_all_functions)
        return;
    for (uint32_t i = 0; i < seen->context_count; i++) {
        if (!i || !segment_is_function(segment, (uint32_t)sample_key_item(seen->context[i]).name))
            keys[count++] = seen->context[i];
    }
    uint32_t first_function = count;
    function_tables_lock();
    for (uint32_t i = 0; i < seen->frames->start_count && count <= MAX_DEPTH; i++) {
        uint32_t name = name_at(seen->frames->starts[i]);
        /* Asking for its gate copies a name into the segment. */
        if (name >= NAME_FIRST_FREE && names_gate(name) != RINGPROF_GATE_OFF_)
            keys[count++] = sample_key(SAMPLE_NODE_SCOPE, name, 0);
    }
    function_tables_unlock();
    if (count > first_function)
        sample_tree_add(segment, &(struct sample){SAMPLE_KIND_FUNCTIONS, 1, seen->cpu_ns, keys,
                                                  first_function, count});
}
