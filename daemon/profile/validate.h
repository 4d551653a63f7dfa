/* Checks that untrusted items come in an order that makes sense, before anything relies on it. */
#pragma once

#include "core/format/items.h"

/* All zero is the start. */
struct sequence {
    bool in_process, in_thread;
    uint64_t depth, hits;
    bool in_slow_call;
    uint32_t lanes, passages;
};

/* 0, or -EBADMSG. */
int sequence_check(struct sequence *sequence, const struct item *untrusted_item);
