/* Checks that untrusted items come in a valid order. Callers: all that takes a snapshot in. */
#pragma once

#include "core/format/items.h"

/* All zero is the start. */
struct validator {
    bool in_process, in_thread;
    uint64_t depth, sample_nodes;
    bool in_slow_call;
    uint32_t tracks, slices;
    uint32_t frames_left; /* that the last stack may still have */
};

/* 0, or -EBADMSG. */
int validate_item(struct validator *sequence, const struct item *untrusted_item);
