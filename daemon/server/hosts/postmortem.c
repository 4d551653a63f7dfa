#include "server/hosts/postmortem.h"

#include "ingest/exit_status.h"
#include "profile/merge.h"
#include "server/hosts/exited_list.h"
#include "server/hosts/fetch.h"
#include "server/hosts/history_recorder.h"
#include "server/hosts/ingest_names.h"
#include "server/hosts/missing.h"
#include "server/hosts/worker_task.h"
#include "server/store/snapshot_dir.h"
#include "util/log.h"

#include <stdio.h>

#define TICK_MS 1
/* The connection closes with the collector, while other threads may still record. */
#define LAST_THREAD_TIMEOUT_MS 200

struct postmortem {
    struct host *host;
    uv_timer_t timer;
    uint64_t hung_up_ms;
    struct exit_status status;
    struct task task;
    struct ingest ingest; /* without a segment, what came with the goodbye */
    struct module_list modules;
    struct blob *last_info;
    int error;
};

static void work(void *context)
{
    struct postmortem *postmortem = context;
    struct host *host = postmortem->host;
    struct ingest *ingest = &postmortem->ingest;
    if (host->segment >= 0)
        postmortem->error = ingest_segment(ingest, ingest_read_fd, &host->segment);
    if (postmortem->error || ingest_is_hidden(ingest))
        return;
    ingest_names_add(ingest, &postmortem->modules);
    if (ingest->info.state == PROCESS_DIED) {
        char path[PATH_BYTES];
        ingest->info.dump_errno =
            (uint64_t)-snapshot_dir_put(ingest->snapshot, &ingest->info, path);
        snprintf(ingest->info.dump_path, INFO_PATH_BYTES, "%.*s", INFO_PATH_BYTES - 1, path);
    }
    postmortem->error = save_info(&ingest->info, &postmortem->last_info);
}

static void log_death(const struct process_info *info)
{
    if (info->dump_errno)
        log_line("%s (pid %ld) died, and %s cannot be written: %s. It will be tried again, and "
                 "`ringprof dump %ld` still gives its last snapshot.",
                 info->name, (long)info->pid, info->dump_path, strerror((int)info->dump_errno),
                 (long)info->pid);
    else
        log_line("%s (pid %ld) died; its last snapshot is %s", info->name, (long)info->pid,
                 info->dump_path);
}

static void keep_last(const struct postmortem *postmortem)
{
    const struct host *host = postmortem->host;
    const struct ingest *ingest = &postmortem->ingest;
    bool may_return = host->only_stopped ||
                      !(host->said_goodbye || exit_status_is_over(host->pidfd, host->identity.pid));
    if (postmortem->error)
        missing_add_ended(&host->identity, !host->only_stopped && postmortem->error != -EPROTO);
    if (!postmortem->last_info)
        return;
    exited_add(&ingest->identity, &ingest->info, ingest->snapshot, postmortem->last_info,
               may_return);
    if (ingest->info.state == PROCESS_DIED && ingest->info.dump_errno)
        retry_crashes_soon();
    recorder_add_last(ingest->snapshot, &ingest->info, !may_return && !host->was_read);
}

static void on_closed(uv_handle_t *timer)
{
    free(timer->data);
}

static void after_work(void *context)
{
    struct postmortem *postmortem = context;
    struct host *host = postmortem->host;
    const struct ingest *ingest = &postmortem->ingest;
    if (postmortem->last_info && ingest->info.state == PROCESS_DIED)
        log_death(&ingest->info);
    if (!host->is_superseded)
        keep_last(postmortem);
    for (struct waiter *waiter; postmortem->last_info && (waiter = fetch_take_waiter(host));)
        waiter->done(waiter, waiter->detail ? ingest->snapshot : postmortem->last_info,
                     &ingest->info);
    blob_drop(ingest->snapshot);
    blob_drop(postmortem->last_info);
    module_list_free(&postmortem->modules);
    uv_close((uv_handle_t *)&postmortem->timer, on_closed);
    host->is_lost = postmortem->error == -ENODATA;
    host->drop(host,
               postmortem->error == -EPROTO ? "it has ended, and its segment is damaged" : NULL);
}

/* An older kernel tells it only until the parent has waited. So it is read from the hang-up on,
 * while the process is still giving back its memory, and the last answer is kept. */
static void read_status(struct postmortem *postmortem)
{
    const struct host *host = postmortem->host;
    struct exit_status status = exit_status_read(host->pidfd, host->identity.pid);
    if (status.kind != EXIT_STATUS_UNKNOWN || postmortem->status.kind == EXIT_STATUS_RUNS_ON)
        postmortem->status = status;
}

static void on_tick(uv_timer_t *timer)
{
    struct postmortem *postmortem = timer->data;
    struct host *host = postmortem->host;
    bool is_late = uv_now(timer->loop) - postmortem->hung_up_ms >= LAST_THREAD_TIMEOUT_MS;
    if (fetch_is_working(host) || !(host->segment < 0 || host->only_stopped || is_late ||
                                    exit_status_is_over(host->pidfd, host->identity.pid))) {
        if (!host->said_goodbye)
            read_status(postmortem);
        return;
    }
    uv_timer_stop(timer);
    if (host->segment >= 0) {
        read_status(postmortem);
        struct exit_status status = postmortem->status;
        bool died = status.kind == EXIT_STATUS_KILLED ||
                    (status.kind == EXIT_STATUS_UNKNOWN && !host->said_goodbye);
        postmortem->ingest = (struct ingest){host->identity, DETAIL_ALL};
        postmortem->ingest.identity.state = died ? PROCESS_DIED : PROCESS_EXITED;
        postmortem->ingest.identity.exit_signal = status.signal;
    } else if (!postmortem->ingest.snapshot || !postmortem->ingest.has_addresses) {
        /* So small a snapshot is read at once, so that a flood of them cannot pile up. */
        postmortem->error = postmortem->ingest.snapshot ? 0 : -ENODATA;
        work(postmortem);
        after_work(postmortem);
        return;
    }
    postmortem->modules = module_list_copy(&host->modules);
    postmortem->task = (struct task){work, after_work, postmortem};
    task_start(&postmortem->task, host->identity.uid);
}

void postmortem_start(struct host *host, struct iovec untrusted_last)
{
    struct postmortem *postmortem = malloc(sizeof *postmortem);
    if (!postmortem) {
        missing_add_ended(&host->identity, 1);
        host->drop(host, NULL);
        return;
    }
    *postmortem = (struct postmortem){host, .hung_up_ms = uv_now(uv_default_loop()),
                                      .ingest = {host->identity}};
    postmortem->ingest.identity.state = PROCESS_EXITED;
    if (host->segment < 0 && untrusted_last.iov_len)
        ingest_bytes(&postmortem->ingest, untrusted_last.iov_base, untrusted_last.iov_len);
    uv_timer_init(uv_default_loop(), &postmortem->timer);
    postmortem->timer.data = postmortem;
    uv_timer_start(&postmortem->timer, on_tick, 0, TICK_MS);
    if (host->segment < 0)
        on_tick(&postmortem->timer);
}
