#include "server/ending.h"

#include "server/absent.h"
#include "server/ended.h"
#include "server/fate.h"
#include "server/log.h"
#include "server/naming.h"
#include "server/reading.h"
#include "server/recorder.h"
#include "server/shelf.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define TICK_MS 1
/* The connection closes with the collector, while other threads may still record. */
#define LAST_THREAD_TIMEOUT_MS 200

static void work(void *context)
{
    struct host *host = context;
    struct capture *capture = &host->capture;
    if (host->segment >= 0)
        host->error = capture_segment(capture, capture_read_fd, &host->segment);
    if (host->error || capture_is_hidden(capture))
        return;
    naming_apply(capture);
    if (capture->facts.state == PROCESS_DIED) {
        char path[PATH_BYTES];
        capture->facts.dump_errno = (uint64_t)-shelf_put(capture->snapshot, &capture->facts, path);
        snprintf(capture->facts.dump_path, FACT_PATH_BYTES, "%.*s", FACT_PATH_BYTES - 1, path);
    }
    host->error = capture_facts(&capture->facts, &host->last_facts);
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

static void keep_last(struct host *host)
{
    const struct capture *capture = &host->capture;
    bool may_return =
        host->only_stopped || !(host->said_goodbye || fate_is_over(host->watch, host->stamp.pid));
    if (host->error)
        absent_lose(&host->stamp, !host->only_stopped && host->error != -EPROTO);
    if (!host->last_facts)
        return;
    ended_add(&capture->stamp, &capture->facts, capture->snapshot, host->last_facts, may_return);
    recorder_add_last(capture->snapshot, &capture->facts, !may_return && !host->was_read);
}

static void after_work(void *context)
{
    struct host *host = context;
    const struct capture *capture = &host->capture;
    host->is_working = false;
    if (host->last_facts && capture->facts.state == PROCESS_DIED)
        log_death(&capture->facts);
    if (!host->is_superseded)
        keep_last(host);
    for (struct waiter *waiter; host->last_facts && (waiter = reading_take_waiter(host));)
        waiter->done(waiter, waiter->detail ? capture->snapshot : host->last_facts,
                     &capture->facts);
    blob_drop(capture->snapshot);
    blob_drop(host->last_facts);
    host_drop(host, host->error == -EPROTO ? "it has ended, and its segment is damaged" : NULL);
}

/* So small a snapshot is read at once, unless it needs names. Then a flood of them cannot pile up.
 */
static void end_without_segment(struct host *host)
{
    host->capture = host->parting;
    host->error = host->capture.snapshot ? 0 : -ENODATA;
    if (!host->error && host->capture.has_addresses) {
        host_work(host, work, after_work);
    } else {
        work(host);
        after_work(host);
    }
}

static void on_tick(uv_timer_t *timer)
{
    struct host *host = timer->data;
    bool is_late = uv_now(timer->loop) - host->hung_up_ms >= LAST_THREAD_TIMEOUT_MS;
    if (host->is_working || !(host->segment < 0 || host->only_stopped || is_late ||
                              fate_is_over(host->watch, host->stamp.pid)))
        return;
    uv_timer_stop(timer);
    if (host->segment < 0) {
        end_without_segment(host);
        return;
    }
    struct fate fate = fate_of(host->watch, host->stamp.pid);
    bool died = fate.kind == FATE_KILLED || (fate.kind == FATE_UNKNOWN && !host->said_goodbye);
    host->capture = (struct capture){host->stamp, DETAIL_ALL};
    host->capture.stamp.state = died ? PROCESS_DIED : PROCESS_EXITED;
    host->capture.stamp.exit_signal = fate.signal;
    host_work(host, work, after_work);
}

void ending_start(struct host *host, struct iovec untrusted_last)
{
    host->hung_up_ms = uv_now(uv_default_loop());
    host->parting = (struct capture){host->stamp};
    host->parting.stamp.state = PROCESS_EXITED;
    if (host->segment < 0 && untrusted_last.iov_len)
        capture_bytes(&host->parting, untrusted_last.iov_base, untrusted_last.iov_len);
    uv_timer_start(&host->timer, on_tick, 0, TICK_MS);
    if (host->segment < 0)
        on_tick(&host->timer);
}
