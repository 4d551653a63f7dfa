/* Queues each request and takes it through its steps: fan out, then execute. Callers: the socket
 * and HTTP, on the loop. */
#pragma once

#include "server/query/execute.h"

/* Both give false if memory is out, and `done` will not be called. What the question points to
 * must last until then. */
bool scheduler_ask(const struct question *question);
bool scheduler_ask_line(const char *untrusted_line, size_t length, const struct peer *peer,
                        query_done done, void *context);
