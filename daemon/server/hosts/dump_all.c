/* Writes a snapshot of every live host into the state folder. */
#include "server/hosts/connection.h"

#include "server/hosts/connection.h"
#include "server/hosts/fetch.h"
#include "server/store/snapshot_dir.h"
#include "util/log.h"

#include <uv.h>

struct job {
    struct waiter waiter; /* first, so that its address is the errand's */
    uv_work_t work;
    struct blob *snapshot;
    struct process_info info;
    char path[PATH_BYTES];
    int error;
};

static uint32_t job_count;
static bool is_wanted_again;

static void finish(struct job *job)
{
    blob_drop(job->snapshot);
    free(job);
    if (!--job_count && is_wanted_again)
        dump_all_start();
}

static void write_file(uv_work_t *work)
{
    struct job *job = work->data;
    if (job->snapshot)
        job->error = snapshot_dir_put(job->snapshot, &job->info, job->path);
}

static void after_writing(uv_work_t *work, int status)
{
    (void)status;
    struct job *job = work->data;
    if (job->error)
        log_line("cannot write %s: %s. Use `ringprof dump -o FILE`.", job->path,
                 strerror(-job->error));
    else if (job->snapshot)
        log_line("wrote %s", job->path);
    finish(job);
}

static void on_snapshot(struct waiter *waiter, struct blob *snapshot,
                        const struct process_info *info)
{
    struct job *job = (struct job *)waiter;
    job->work.data = job;
    job->snapshot = blob_keep(snapshot);
    if (snapshot)
        job->info = *info;
    uv_queue_work(uv_default_loop(), &job->work, write_file, after_writing);
}

void dump_all_start(void)
{
    is_wanted_again = job_count != 0;
    if (is_wanted_again)
        return;
    connections_catch_up();
    LIST_EACH (struct host, host, &hosts) {
        bool is_readable = host->phase == HOST_ATTACHED && !host->is_refused;
        struct job *job = is_readable ? calloc(1, sizeof *job) : NULL;
        if (!job)
            continue;
        job_count++;
        job->waiter = (struct waiter){.detail = DETAIL_ALL, .done = on_snapshot};
        fetch_ask(host, &job->waiter);
    }
    if (!job_count)
        log_line("no host is attached, so there is no snapshot to write.");
}
