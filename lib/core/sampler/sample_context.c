#include "core/sampler/sample_context.h"

void sample_context_make(const struct segment *segment, const struct slot *slot,
                         const struct open_calls *open, struct sample_context *context)
{
    uint32_t count = context->scope_count = open_calls_count(open);
    copy_shared(context->label, slot->label, LABEL_BYTES - 1);
    context->label[LABEL_BYTES - 1] = '\0';
    context->has_own_scope = false;
    for (uint32_t i = 0; i < count; i++) {
        context->scopes[i] = word_name(open_calls_word(open, slot_frames(segment, slot), i + 1));
        context->has_own_scope |= !segment_is_function(segment, context->scopes[i]);
    }
    context->is_idle =
        count &&
        load_relaxed(&segment_name(segment, context->scopes[count - 1])->kind) == NAME_IDLE;
}

bool sample_context_read(const struct segment *segment, const struct slot *slot, uint32_t tid,
                         struct sample_context *context)
{
    struct open_calls open;
    context->label[0] = '\0';
    context->scope_count = context->is_idle = context->has_own_scope = 0;
    if (!sample_context_has_slot(slot, tid))
        return true;
    open_calls_read(segment, slot, &open);
    sample_context_make(segment, slot, &open, context);
    return open.is_current;
}
