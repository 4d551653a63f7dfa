/* Who is at the other end of a socket, and what they may do. Callers: any thread. */
#pragma once

#include "core/util/base.h"

#include <sys/types.h>

struct peer {
    pid_t pid; /* 0 if it is outside our pid namespace */
    uid_t uid;
    gid_t gid;
    bool is_administrator; /* root or our own user: sees and controls all */
    bool is_in_group;      /* sees all */
};

/* Lets a group's members see every process. */
void peer_trust_group(gid_t group);

bool peer_identify(int socket, struct peer *peer);

static inline bool peer_may_control(const struct peer *peer, uid_t owner)
{
    return peer->is_administrator || peer->uid == owner;
}

static inline bool peer_may_see(const struct peer *peer, uid_t owner)
{
    return peer->is_in_group || peer_may_control(peer, owner);
}
