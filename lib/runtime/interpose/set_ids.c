/* libc has every thread make these calls, and aborts if they work on some only. So where the caller
 * has changed its capabilities, the collector steps aside, and a new one inherits the outcome. */
#include "runtime/api/lifecycle.h"
#include "runtime/collector/collector.h"
#include "runtime/interpose/interpose.h"
#include "runtime/process/credentials.h"

#include <grp.h>
#include <unistd.h>

#define SET_IDS(name, parameters, arguments)                                            \
    NEXT(name, NULL)                                                                    \
    INTERPOSED int name parameters                                                      \
    {                                                                                   \
        if (!next_##name()) {                                                           \
            errno = ENOSYS;                                                             \
            return -1;                                                                  \
        }                                                                               \
        struct lifecycle_guard guard;                                                   \
        uint32_t collector = collector_tid();                                           \
        bool is_alone =                                                                 \
            collector && credentials_differ(collector) && lifecycle_step_aside(&guard); \
        int result = next_##name() arguments;                                           \
        if (is_alone)                                                                   \
            lifecycle_come_back(guard);                                                 \
        return result;                                                                  \
    }

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
SET_IDS(setuid, (uid_t id), (id))
SET_IDS(setgid, (gid_t id), (id))
SET_IDS(seteuid, (uid_t id), (id))
SET_IDS(setegid, (gid_t id), (id))
SET_IDS(setreuid, (uid_t real, uid_t effective), (real, effective))
SET_IDS(setregid, (gid_t real, gid_t effective), (real, effective))
SET_IDS(setresuid, (uid_t real, uid_t effective, uid_t saved), (real, effective, saved))
SET_IDS(setresgid, (gid_t real, gid_t effective, gid_t saved), (real, effective, saved))
SET_IDS(setgroups, (size_t count, const gid_t *groups), (count, groups))
SET_IDS(initgroups, (const char *user, gid_t group), (user, group))
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
