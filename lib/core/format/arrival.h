/* A host appends one of these to its user's file before it greets the daemon, so that the next
 * daemon can count it if that greeting is never heard. Only a daemon makes such a file, and an
 * empty one takes no arrivals. Callers: both ends. */
#pragma once

#include "core/format/process_info.h"

#include <sys/stat.h>

/* In the folder of the sockets. The uid follows. */
#define ARRIVALS_PREFIX "arrivals-"
#define MOST_ARRIVALS 4096

/* A file's first is the daemon's. It has no instance, and `unix_ms` is how many have been read. */
struct arrival {
    uint64_t instance;
    uint64_t unix_ms;
    uint64_t pid_namespace;
    uint32_t pid;
    uint32_t is_withdrawn; /* it takes back an earlier one */
    char name[LABEL_BYTES];
};
_Static_assert(sizeof(struct arrival) == 96, "the arrival is a format");

/* The caller's; 0 without /proc. */
static inline uint64_t arrival_pid_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}
