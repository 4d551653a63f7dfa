/* Reads a segment out as a snapshot's items. Callers: the collector, or a replay. */
#pragma once

#include "core/format/items.h"
#include "core/shm/thread_stack.h"

/* The header's process info, with the counts that threads keep added in, as of `now_ns`. */
void serialize_info(struct segment *segment, uint64_t now_ns, struct process_info *info);

/* Open calls are included up to `now_ns`. -EPROTO if a copy runs out of fuel. */
int serialize_segment(struct segment *segment, const struct process_info *info, uint64_t now_ns,
                      enum detail detail, item_consumer consume, void *context);

/* A thread's present stack, to follow all that. */
int serialize_stack(struct segment *segment, const struct thread_stack *stack,
                    item_consumer consume, void *context);

/* The bytes of a name, which for a numbered scope are those of its latest label. */
const char *serialize_name_text(const struct segment *segment, uint32_t name, size_t *length);
