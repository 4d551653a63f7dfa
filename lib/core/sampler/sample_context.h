/* What a host knows of a thread at the moment of a sample: its name and its open scopes. Callers:
 * the sampler, and the collector. */
#pragma once

#include "core/shm/open_calls.h"

struct sample_context {
    char label[LABEL_BYTES]; /* empty for the kernel's name */
    bool is_idle;            /* its innermost scope is */
    bool has_own_scope;      /* one of them is no whole function */
    uint32_t scope_count;
    uint32_t scopes[MAX_DEPTH + 1]; /* outermost first */
};

void sample_context_make(const struct segment *segment, const struct slot *slot,
                         const struct open_calls *open, struct sample_context *context);

/* `slot` may be NULL, or have gone to another thread. */
static inline bool sample_context_has_slot(const struct slot *slot, uint32_t tid)
{
    return slot && slot_is_live(slot) && !slot->is_fiber && slot->tid == tid;
}

/* As of now. False if the thread has made records since the drain. */
bool sample_context_read(const struct segment *segment, const struct slot *slot, uint32_t tid,
                         struct sample_context *context);
