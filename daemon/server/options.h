/* ringprofd's command line. Callers: main.c. */
#pragma once

#include "server/http/listen.h"

enum { STATUS_RUN = -1, STATUS_FAILED = 1, STATUS_USAGE = 2 };

struct options {
    const char *state_dir; /* NULL for the default */
    uint64_t history_step_ms, history_bytes;
    bool serves_http;
    union port_address http;
};

/* Gives STATUS_RUN, or the status to exit with once it has said why. */
int options_read(int count, char **arguments, struct options *options);
