/* Merges an ended thread into those of its name, and frees its slot. Callers: the collector. */
#pragma once

#include "core/shm/thread_slot.h"

/* Ended threads with further names share the group `(other)`. */
#define MAX_GROUPS 256

struct thread_group {
    struct node root;
    char label[LABEL_BYTES];
    uint64_t threads;
    uint64_t overhead_ns;
    uint32_t next;
};

/* The ring must have been drained. False if there is no memory for a group; try again later. */
bool thread_exit_merge(struct segment *segment, struct slot *slot);
