/* Folds a thread that is gone into the group of its name, and frees its slot. Collector only. */
#pragma once

#include "core/segment.h"

/* Ended threads with further names share the group `(other)`. */
#define MAX_GROUPS 256

/* The name that the thread gave itself, or else the kernel's. */
void retire_label(const struct slot *slot, char label[LABEL_BYTES]);

/* The ring must have been drained. False if there is no memory for a group; try again later. */
bool retire_slot(struct segment *segment, struct slot *slot);
