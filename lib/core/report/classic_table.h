/* Prints the seven-column text report. Callers: the host's dumps, and `report --classic`. */
#pragma once

#include "core/util/clock.h"
#include "core/util/sink.h"

struct classic_row {
    uint64_t total_ns, self_ns;
    uint64_t calls; /* open and untimed ones too */
    uint64_t untimed;
    uint64_t unassigned; /* the untimed calls whose time is not estimated */
    const char *text;
    size_t text_length;
};

/* `clock_ns` is the time in root scopes as the clock saw it. */
void classic_put_head(struct sink *sink, uint64_t clock_ns);
void classic_put_row(struct sink *sink, const struct classic_row *row, uint64_t clock_ns);

/* Scripts read the rows, so what is to be said of one comes under the table: call this for each row
 * again. `is_first` starts as true. */
void classic_put_note(struct sink *sink, const struct classic_row *row, bool *is_first);
