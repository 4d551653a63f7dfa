/* The collector thread and its main loop. Callers: the holder of the life cycle's lock. */
#pragma once

#include "runtime/collector/dump.h"

struct collector_options {
    bool forked;
    /* False if the collector may be the thread that runs `exit`, and so must see the host's
     * descriptors to flush its output. */
    bool own_descriptors;
};

/* Returns once probes can record. */
int collector_start(struct collector_options options);

/* Whether a thread was started and has not been stopped. */
bool collector_is_started(void);

/* For any thread. 0 if there is none. */
uint32_t collector_tid(void);

enum collector_end {
    COLLECTOR_STOP,   /* the process goes on */
    COLLECTOR_RETURN, /* the last thread is about to run `exit` */
    COLLECTOR_EXIT,
};

/* False if the thread is still stuck in a file system after the time. It ends when it can. */
bool collector_stop(enum collector_end end, uint64_t timeout_ns);

/* After COLLECTOR_STOP: whether the caller may have seccomp filters that the collector did not
 * start under. Those may kill for starting a thread, and for the fork that would find that out. */
bool collector_stopper_has_new_filters(void);

typedef int (*collector_job)(struct dump dump, const void *argument);

/* Runs the job once every call that has ended is in the trees, and gives its result. After a stop
 * it runs on a thread of its own, since it needs more stack than the host's threads may have. */
int collector_run(collector_job job, const void *argument);

/* Has the collector watch for the end of the host's last thread. */
void collector_watch_last_thread(void);

/* For any thread. Returns when the host has no threads left, or the collector has ended. */
void collector_await_last_thread(void);

/* In the child of a fork. */
void collector_forget(void);
