#include "server/hosts/worker_task.h"

static struct fair_queue workers = {TASK_WORKERS, TASK_WORKERS / 3};
static uint32_t count;

static void run(uv_work_t *work)
{
    struct task *task = work->data;
    task->run(task->context);
}

static void finish(uv_work_t *work, int status)
{
    (void)status;
    struct task *task = work->data;
    count--;
    fair_queue_leave(&workers, &task->ticket);
    task->finish(task->context);
}

static void enter(void *context)
{
    struct task *task = context;
    task->work.data = task;
    uv_queue_work(uv_default_loop(), &task->work, run, finish);
}

void task_start(struct task *task, uid_t uid)
{
    count++;
    task->ticket = (struct ticket){enter, task};
    fair_queue_join(&workers, &task->ticket, uid);
}

uint32_t task_count(void)
{
    return count;
}
