/* The patterns of `enable` and `disable`, oldest first. Callers: those who apply them. */
#pragma once

#include "core/format/host_protocol.h"

#define MAX_RULES 32

struct rules {
    struct name_rule {
        char pattern[PROTOCOL_TEXT_BYTES];
        bool disables;
    } all[MAX_RULES];
    uint32_t count;
};

/* It replaces the same pattern, and * replaces all. False if there is no room. */
bool rules_add(struct rules *rules, const char *pattern, bool disables);
