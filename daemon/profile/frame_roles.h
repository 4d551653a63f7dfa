/* What the words in a function's name say of its part in a wait. Callers: wait_stacks. */
#pragma once

#include <stdbool.h>

struct frame_role {
    bool starts_thread; /* or is its loop: `main`, `worker_loop`, `Thread::run` */
    bool takes_work;    /* `queue_pop`, `next_job`, `wait_for_task` */
    bool wraps_wait;    /* `my_cond_wait`, `Semaphore::wait`, `park` */
    bool sleeps, locks;
};

struct frame_role frame_role_of(const char *function);

/* Whether a thread of this name is likely to be an executor's: `pool-1-thread-4`. */
bool frame_roles_name_pool(const char *thread);
