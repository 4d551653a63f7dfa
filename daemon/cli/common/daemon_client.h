/* Sends a request to the daemon, and reads its reply. Callers: the commands. */
#pragma once

#include "request/request.h"

#include <cJSON.h>
#include <sys/types.h>

struct daemon_client {
    int socket;
    char folder[PATH_BYTES];
    pid_t pid;
};

/* Connects to the first daemon that answers. Close `socket` afterwards. */
bool daemon_client_open(struct daemon_client *client, struct failure *failure);

/* Sends the request's targets that are not files, and the options of a control query or a
 * `trend`. Gives the reply, or NULL. An error from the daemon is a failure. */
cJSON *daemon_client_ask(const struct request *request, struct failure *failure);

/* One snapshot of those targets, in the request's detail and of its window; or NULL. */
struct blob *daemon_client_snapshot(const struct request *request, struct failure *failure);

/* The same in two steps, for a caller that waits for the socket. The second closes it. */
bool daemon_client_ask_snapshot(struct daemon_client *client, const struct request *request,
                                struct failure *failure);
struct blob *daemon_client_take_snapshot(struct daemon_client *client, struct failure *failure);
