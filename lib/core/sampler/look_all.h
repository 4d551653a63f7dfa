/* Looks at every thread of a process, and finds those that are stuck on each other's locks.
 * Callers: the sampler's owners. */
#pragma once

#include "core/format/items.h"
#include "core/sampler/sampler.h"

/* Thread stacks, each only as long as it needs to be. All zero is empty. */
struct all_stacks {
    unsigned char *bytes;
    size_t length, capacity;
};

/* Before the segment is serialized, since it names modules there. */
void look_all(struct sampler *sampler, struct all_stacks *all);

int look_all_serialize(const struct all_stacks *all, struct segment *segment, item_consumer consume,
                       void *context);

void look_all_free(struct all_stacks *all);
