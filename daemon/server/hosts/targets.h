/* Finds the processes that a request means, among those that its sender may see. Callers: the
 * loop. */
#pragma once

#include "request/request.h"
#include "server/hosts/exited_list.h"
#include "server/hosts/host.h"
#include "server/net/peer.h"

/* Good until control returns to the loop. */
struct selection {
    ARRAY(struct host *) hosts;
    ARRAY(struct exited *) ended;
    ARRAY(const struct identity *) absent;
    const char
        *unknown_target; /* the one that a failure is about, if none is of that name or pid */
};

/* Free the selection whatever this gives. */
bool targets_select(const struct request *request, const struct peer *peer,
                    struct selection *selection, struct failure *failure);
void targets_free(struct selection *selection);

bool targets_fail(struct failure *failure, const char *target);

bool targets_cover_ended(const struct request *request);

/* Whether the request means that process, whoever may see it. For any thread. */
bool targets_include(const struct request *request, uint64_t pid, const char *name);
