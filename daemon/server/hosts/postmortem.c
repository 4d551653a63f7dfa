#include "server/hosts/postmortem.h"

#include "server/hosts/exit_status.h"
#include "server/hosts/exited_list.h"
#include "server/hosts/fetch.h"
#include "server/hosts/history_recorder.h"
#include "server/hosts/missing.h"
#include "server/hosts/symbolizer.h"
#include "server/hosts/worker_task.h"
#include "server/store/snapshot_dir.h"
#include "util/log.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TICK_MS 1
/* The connection closes with the collector, while other threads may still record. */
#define LAST_THREAD_TIMEOUT_MS 200

struct ending {
    struct host *host;
    uv_timer_t timer;
    uint64_t hung_up_ms;
    struct task task;
    struct capture capture; /* without a segment, what came with the goodbye */
    struct blob *last_facts;
    int error;
};

static void work(void *context)
{
    struct ending *ending = context;
    struct host *host = ending->host;
    struct capture *capture = &ending->capture;
    if (host->segment >= 0)
        ending->error = capture_segment(capture, capture_read_fd, &host->segment);
    if (ending->error || capture_is_hidden(capture))
        return;
    naming_apply(capture);
    if (capture->facts.state == PROCESS_DIED) {
        char path[PATH_BYTES];
        capture->facts.dump_errno = (uint64_t)-shelf_put(capture->snapshot, &capture->facts, path);
        snprintf(capture->facts.dump_path, FACT_PATH_BYTES, "%.*s", FACT_PATH_BYTES - 1, path);
    }
    ending->error = capture_facts(&capture->facts, &ending->last_facts);
}

static void log_death(const struct facts *facts)
{
    if (facts->dump_errno)
        log_line("%s (pid %ld) died, and %s cannot be written: %s. `ringprof dump %ld` still "
                 "gives its last snapshot.",
                 facts->name, (long)facts->pid, facts->dump_path, strerror((int)facts->dump_errno),
                 (long)facts->pid);
    else
        log_line("%s (pid %ld) died; its last snapshot is %s", facts->name, (long)facts->pid,
                 facts->dump_path);
}

static void keep_last(const struct ending *ending)
{
    const struct host *host = ending->host;
    const struct capture *capture = &ending->capture;
    bool may_return =
        host->only_stopped || !(host->said_goodbye || fate_is_over(host->watch, host->stamp.pid));
    if (ending->error)
        absent_lose(&host->stamp, !host->only_stopped && ending->error != -EPROTO);
    if (!ending->last_facts)
        return;
    ended_add(&capture->stamp, &capture->facts, capture->snapshot, ending->last_facts, may_return);
    recorder_add_last(capture->snapshot, &capture->facts, !may_return && !host->was_read);
}

static void on_closed(uv_handle_t *timer)
{
    free(timer->data);
}

static void after_work(void *context)
{
    struct ending *ending = context;
    struct host *host = ending->host;
    const struct capture *capture = &ending->capture;
    if (ending->last_facts && capture->facts.state == PROCESS_DIED)
        log_death(&capture->facts);
    if (!host->is_superseded)
        keep_last(ending);
    for (struct waiter *waiter; ending->last_facts && (waiter = reading_take_waiter(host));)
        waiter->done(waiter, waiter->detail ? capture->snapshot : ending->last_facts,
                     &capture->facts);
    blob_drop(capture->snapshot);
    blob_drop(ending->last_facts);
    uv_close((uv_handle_t *)&ending->timer, on_closed);
    host->is_lost = ending->error == -ENODATA;
    host->drop(host, ending->error == -EPROTO ? "it has ended, and its segment is damaged" : NULL);
}

static void on_tick(uv_timer_t *timer)
{
    struct ending *ending = timer->data;
    struct host *host = ending->host;
    bool is_late = uv_now(timer->loop) - ending->hung_up_ms >= LAST_THREAD_TIMEOUT_MS;
    if (reading_is_working(host) || !(host->segment < 0 || host->only_stopped || is_late ||
                                      fate_is_over(host->watch, host->stamp.pid)))
        return;
    uv_timer_stop(timer);
    if (host->segment >= 0) {
        struct fate fate = fate_of(host->watch, host->stamp.pid);
        bool died = fate.kind == FATE_KILLED || (fate.kind == FATE_UNKNOWN && !host->said_goodbye);
        ending->capture = (struct capture){host->stamp, DETAIL_ALL};
        ending->capture.stamp.state = died ? PROCESS_DIED : PROCESS_EXITED;
        ending->capture.stamp.exit_signal = fate.signal;
    } else if (!ending->capture.snapshot || !ending->capture.has_addresses) {
        /* So small a snapshot is read at once, so that a flood of them cannot pile up. */
        ending->error = ending->capture.snapshot ? 0 : -ENODATA;
        work(ending);
        after_work(ending);
        return;
    }
    ending->task = (struct task){work, after_work, ending};
    task_start(&ending->task, host->stamp.uid);
}

void ending_start(struct host *host, struct iovec untrusted_last)
{
    struct ending *ending = malloc(sizeof *ending);
    if (!ending) {
        absent_lose(&host->stamp, 1);
        host->drop(host, NULL);
        return;
    }
    *ending =
        (struct ending){host, .hung_up_ms = uv_now(uv_default_loop()), .capture = {host->stamp}};
    ending->capture.stamp.state = PROCESS_EXITED;
    if (host->segment < 0 && untrusted_last.iov_len)
        capture_bytes(&ending->capture, untrusted_last.iov_base, untrusted_last.iov_len);
    uv_timer_init(uv_default_loop(), &ending->timer);
    ending->timer.data = ending;
    uv_timer_start(&ending->timer, on_tick, 0, TICK_MS);
    if (host->segment < 0)
        on_tick(&ending->timer);
}
