/* Parses the command line into a request. Callers: main.c. */
#pragma once

#include "query/table.h"

struct invocation {
    struct request request; /* without a query if there was no command */
    bool wants_json, wants_help, wants_version;
};

/* Options may stand anywhere. `wants_json` is right even after a failure. */
bool arguments_read(int count, char **arguments, struct invocation *invocation,
                    struct failure *failure);

/* For the whole program if `query` is NULL. */
void help_put(struct sink *sink, const struct query *query);
