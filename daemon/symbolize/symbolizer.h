/* Has a snapshot's addresses named by a confined child, which stays, and remembers each module by
 * its identity. Callers: the daemon and the command line; one thread at a time for each. */
#pragma once

#include "symbolize/child_protocol.h"
#include "util/blob.h"

struct symbolizer {
    uid_t uid;
    gid_t gid;
    enum child_rights rights;
    uint32_t patience_ms; /* for one snapshot */
    pid_t child;          /* 0 until it is needed */
    int socket;
};

/* The files that the caller has for one snapshot. */
struct module_source {
    /* Gives a new descriptor, or -1. `identity` has only hex digits and hyphens. May be NULL. */
    int (*open)(void *context, enum child_message what, const char *identity);
    void *context;
    pid_t pid; /* of a live host, or 0 */
    enum lines_wanted lines;
};

/* Gives a file in memory with the better snapshot, which is untrusted; or -1 if there is none. */
int symbolizer_run(struct symbolizer *symbolizer, const struct blob *snapshot,
                   struct module_source source);

void symbolizer_stop(struct symbolizer *symbolizer);

/* For the start of `main`. It returns unless the arguments are those of the child. */
void symbolizer_become_child(int count, char **arguments);
