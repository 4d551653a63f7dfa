/* How the heap was sampled, and how far its sums may be off. Callers: analysis and views. */
#pragma once

#include "profile/profile.h"

/* Over the processes: the widest setting and interval, and the sums of the losses. */
struct heap_books {
    uint64_t setting_bytes, interval_bytes;
    uint64_t stackless_bytes, untracked_bytes, folded_paths;
};

struct heap_books heap_books_of(const struct profile *profile);

/* Half of the width of a 95% interval for the value of a sum of nodes. */
uint64_t heap_books_error(const struct profile *profile, const struct sample_node *sum);

/* Once, before any error is asked for. */
void heap_books_settle(struct profile *profile);
