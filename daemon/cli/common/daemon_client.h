/* Asks the daemon. */
#pragma once

#include "request/request.h"

#include <cJSON.h>
#include <sys/types.h>

struct remote {
    int socket;
    char folder[PATH_BYTES];
    pid_t pid;
};

/* Connects to the first daemon that answers. Close `socket` afterwards. */
bool remote_open(struct remote *remote, struct failure *failure);

/* Sends the request's targets that are not files, and the options of a control query. Gives the
 * reply, or NULL. An error from the daemon is a failure. */
cJSON *remote_control(const struct request *request, struct failure *failure);

/* One snapshot of those targets, in the request's detail and of its window; or NULL. */
struct blob *remote_snapshot(const struct request *request, struct failure *failure);

/* The same in two steps, for a caller that waits for the socket. The second closes it. */
bool remote_ask_snapshot(struct remote *remote, const struct request *request,
                         struct failure *failure);
struct blob *remote_take_snapshot(struct remote *remote, struct failure *failure);
