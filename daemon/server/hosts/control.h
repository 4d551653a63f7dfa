/* Sends `enable`, `disable` and `set` to hosts, and sums up their answers. Callers: the loop. */
#pragma once

#include "server/hosts/targets.h"

/* Takes `reply` over. If that is NULL, `failure` says why. */
typedef void (*control_done)(void *context, struct blob *reply, const struct failure *failure);

/* `request` must last until `done`, which is called later, and only if this gives true. */
bool control_start(const struct request *request, const struct peer *peer,
                   const struct selection *selection, control_done done, void *context,
                   struct failure *failure);

/* Takes `untrusted_fd` over, unless it is -1. */
void control_on_answer(const struct host *host, const struct protocol_message *untrusted_answer,
                       int untrusted_fd);
void control_on_hang_up(const struct host *host);
