/* Hands the daemon the files that have a process's names, so that neither a container, nor another
 * user, nor a deploy, nor the process's death stands between it and a name. The daemon hears of
 * each module, and asks for those that it lacks; so few descriptors are ever on their way. Callers:
 * the sampler's owners. */
#pragma once

#include "core/sampler/address_space.h"

/* Tells of the modules that are new. With `is_thorough` it also looks for a perf map. */
void module_offer_announce(struct address_space *space, int socket, bool is_thorough);

/* Takes `fd` over, which may be -1. */
void module_offer_send(int socket, const char *identity, int fd);

/* For a new connection. */
void module_offer_restart(struct address_space *space);
