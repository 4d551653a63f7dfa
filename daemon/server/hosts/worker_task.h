/* Runs work on a host's data on the thread pool. The host's user decides how long that takes, so
 * each user gets only some of the workers. Callers: the loop. */
#pragma once

#include "util/fair_queue.h"

#include <uv.h>

#define TASK_WORKERS 6

struct task {
    void (*run)(void *context); /* on a worker */
    void (*finish)(void *context);
    void *context;
    struct ticket ticket;
    uv_work_t work;
};

/* Set the first three before. */
void task_start(struct task *task, uid_t uid);

/* How many have not finished. */
uint32_t task_count(void);
