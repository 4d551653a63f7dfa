#include "runtime/process/priority.h"

#include "runtime/process/os.h"
#include "runtime/process/seccomp.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* In a thread's stat, counted from the one after its name. The policy comes next. */
#define PRIORITY_FIELD 38

struct scheduling {
    int priority, policy;
};

static bool has_given_up;

/* From /proc, since a filter may kill for asking the kernel. */
static bool is_real_time(struct scheduling *own)
{
    char stat[1024];
    char *at =
        proc_read_text("/proc/thread-self/stat", stat, sizeof stat) ? strrchr(stat, ')') : NULL;
    for (int field = 0; at && field < PRIORITY_FIELD; field++)
        at = strchr(at + 1, ' ');
    if (!at)
        return false;
    own->priority = (int)strtol(at, &at, 10);
    own->policy = (int)strtol(at, NULL, 10);
    return own->policy == SCHED_FIFO || own->policy == SCHED_RR;
}

/* musl has no wrapper that works. */
static void schedule(uint32_t tid, struct scheduling scheduling)
{
    syscall(SYS_sched_setscheduler, tid, scheduling.policy, &scheduling.priority);
}

void priority_take_back(uint32_t tid)
{
    schedule(tid, (struct scheduling){0, SCHED_OTHER});
}

void priority_give_up(void)
{
    struct scheduling own;
    if (!is_real_time(&own) || !seccomp_allows(SECCOMP_SCHEDULE))
        return;
    store_relaxed(&has_given_up, true);
    priority_take_back(0);
}

/* A thread with a filter might be killed for so much as looking. */
bool priority_lend(uint32_t tid)
{
    struct scheduling own;
    bool lends = load_relaxed(&has_given_up) && prctl(PR_GET_SECCOMP) == 0 && is_real_time(&own);
    if (lends)
        schedule(tid, own);
    return lends;
}
