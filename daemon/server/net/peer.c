#include "server/net/peer.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static bool has_group;
static gid_t trusted_group;

void peer_trust_group(gid_t group)
{
    has_group = true;
    trusted_group = group;
}

/* The groups that the peer had when it connected, so no user database is asked. */
static bool has_further_group(int socket)
{
    socklen_t bytes = 0;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &bytes) == 0 || errno != ERANGE)
        return false;
    gid_t *groups = malloc(bytes);
    bool found = false;
    if (groups && getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups, &bytes) == 0) {
        for (size_t i = 0; i < bytes / sizeof *groups; i++)
            found |= groups[i] == trusted_group;
    }
    free(groups);
    return found;
}

bool peer_identify(int socket, struct peer *peer)
{
    struct ucred credentials;
    socklen_t bytes = sizeof credentials;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &bytes) != 0)
        return false;
    *peer = (struct peer){
        .pid = credentials.pid,
        .uid = credentials.uid,
        .gid = credentials.gid,
        .is_administrator = credentials.uid == 0 || credentials.uid == geteuid(),
        .is_in_group = has_group && (credentials.gid == trusted_group || has_further_group(socket)),
    };
    return true;
}
