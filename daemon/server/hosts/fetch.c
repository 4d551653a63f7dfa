#include "server/hosts/fetch.h"

#include "profile/merge.h"
#include "server/hosts/ingest_names.h"
#include "server/hosts/worker_task.h"

#include <stdlib.h>
#include <unistd.h>

#define TICK_MS 2
#define ANSWER_TIMEOUT_MS 100
/* A replay has no stacks. */
#define STACKS_TIMEOUT_MS 700
#define REPLAY_AGAIN_MS 50
#define STALE_AFTER_MS 850
/* A host that has lost its segment's descriptor cannot be woken, but looks once a second. */
#define UNWOKEN_TIMEOUT_MS 1200
/* A copy of a large tree that is being changed may not even be readable. */
#define GIVE_UP_AFTER_MS 3000

/* If all were asked at once, none would answer in time. */
static struct fair_queue turns = {96, 32};

struct fetch {
    struct list current, next; /* of waiters */
    struct ticket turn;
    enum detail detail;
    uint64_t started_ms, replay_due_ms;
    uint32_t serial; /* of the question that has no answer yet, or 0 */
    bool is_fresh;   /* that question was sent for the current waiters */
    int answer;      /* a file that has come and has not been read, or -1 */
    uv_timer_t timer;

    /* While it is working, a worker owns the rest. */
    bool is_working;
    struct task task;
    int being_read; /* the answer, or -1 for a replay of the segment */
    struct ingest ingest;
    struct module_list modules;
    int error;
};

static void advance(struct host *host);

static uint64_t now_ms(void)
{
    uv_update_time(uv_default_loop());
    return uv_now(uv_default_loop());
}

static void give(struct list *waiters, struct blob *snapshot, const struct process_info *info)
{
    for (struct waiter *waiter; (waiter = LIST_TAKE(waiters, struct waiter));)
        waiter->done(waiter, snapshot, snapshot ? info : NULL);
}

bool fetch_open(struct host *host)
{
    if (!(host->fetch = calloc(1, sizeof *host->fetch)))
        return false;
    host->fetch->answer = -1;
    uv_timer_init(uv_default_loop(), &host->fetch->timer);
    host->fetch->timer.data = host;
    return true;
}

static void on_closed(uv_handle_t *timer)
{
    struct host *host = timer->data;
    free(host->fetch);
    free(host);
}

void fetch_close(struct host *host)
{
    if (host->fetch->is_working)
        return;
    if (host->fetch->answer >= 0)
        close(host->fetch->answer);
    host_close_descriptors(host);
    uv_close((uv_handle_t *)&host->fetch->timer, on_closed);
}

bool fetch_is_working(const struct host *host)
{
    return host->fetch->is_working;
}

void fetch_pause(struct host *host)
{
    fair_queue_leave(&turns, &host->fetch->turn);
}

struct waiter *fetch_take_waiter(struct host *host)
{
    struct fetch *fetch = host->fetch;
    return LIST_TAKE(fetch->current.first ? &fetch->current : &fetch->next, struct waiter);
}

/* Says that the host is there, and that its numbers are not. */
static void give_up(struct host *host)
{
    struct blob *snapshot;
    struct process_info info = ingest_bare_info(&host->identity);
    info.state = PROCESS_STALE;
    info.refused = host->is_refused;
    memcpy(info.version, host->release, sizeof info.version);
    save_info(&info, &snapshot);
    give(&host->fetch->current, snapshot, &info);
    blob_drop(snapshot);
}

static void work(void *context)
{
    struct host *host = context;
    struct fetch *fetch = host->fetch;
    int fd = fetch->being_read;
    fetch->error = fd >= 0 ? ingest_answer(&fetch->ingest, fd)
                           : ingest_segment(&fetch->ingest, ingest_read_fd, &host->segment);
    if (fd >= 0)
        close(fd);
    ingest_names_add(&fetch->ingest, &fetch->modules);
}

static void judge(struct host *host)
{
    struct fetch *fetch = host->fetch;
    const struct ingest *ingest = &fetch->ingest;
    fetch->replay_due_ms = now_ms() + REPLAY_AGAIN_MS;
    host->is_refused |= fetch->error == -EPROTONOSUPPORT && fetch->being_read >= 0;
    if (!fetch->error && (ingest->is_consistent || fetch->answer < 0))
        give(&fetch->current, ingest_is_hidden(ingest) ? NULL : ingest->snapshot, &ingest->info);
    else if (fetch->error == -EPROTO && ingest->is_consistent)
        host->drop(host, "its segment or its answer is damaged");
    else if ((fetch->error == -EFBIG && ingest->is_consistent) ||
             (now_ms() - fetch->started_ms >= GIVE_UP_AFTER_MS && fetch->answer < 0))
        give_up(host);
}

static void after_work(void *context)
{
    struct host *host = context;
    struct fetch *fetch = host->fetch;
    struct blob *snapshot = fetch->ingest.snapshot;
    if (host->phase == HOST_ATTACHED)
        judge(host);
    blob_drop(snapshot);
    module_list_free(&fetch->modules);
    fetch->is_working = false;
    if (host->phase == HOST_DROPPED)
        fetch_close(host);
    else if (host->phase == HOST_ATTACHED)
        advance(host);
}

static void start_work(struct host *host)
{
    struct fetch *fetch = host->fetch;
    fetch->being_read = fetch->answer;
    fetch->answer = -1;
    fetch->ingest = (struct ingest){host->identity, fetch->detail,
                                    now_ms() - fetch->started_ms < STALE_AFTER_MS};
    host->was_read |= fetch->detail != DETAIL_INFO;
    fetch->modules = module_list_copy(&host->modules);
    fetch->is_working = true;
    fetch->task = (struct task){work, after_work, host};
    task_start(&fetch->task, host->identity.uid);
}

/* Those who asked during a fetch need one of their own, or they could miss a call. */
static void begin_next(struct host *host)
{
    struct fetch *fetch = host->fetch;
    fetch->detail = DETAIL_INFO;
    for (struct waiter *waiter; (waiter = LIST_TAKE(&fetch->next, struct waiter));) {
        list_append(&fetch->current, &waiter->link);
        fetch->detail = waiter->detail > fetch->detail ? waiter->detail : fetch->detail;
    }
    if (fetch->answer >= 0)
        close(fetch->answer);
    fetch->answer = -1;
    fetch->is_fresh = false;
    fetch->started_ms = now_ms();
    fetch->replay_due_ms = fetch->started_ms +
                           (fetch->detail == DETAIL_STACKS ? STACKS_TIMEOUT_MS : ANSWER_TIMEOUT_MS);
}

static void on_tick(uv_timer_t *timer)
{
    advance(timer->data);
}

static void on_turn(void *context)
{
    struct host *host = context;
    begin_next(host);
    uv_timer_start(&host->fetch->timer, on_tick, 0, 0);
}

/* One that cannot be woken answers in its own time, and so needs no turn. */
static void await_turn(struct host *host)
{
    struct fetch *fetch = host->fetch;
    fetch->turn = (struct ticket){on_turn, host};
    if (host->segment < 0)
        on_turn(host);
    else
        fair_queue_join(&turns, &fetch->turn, host->identity.uid);
}

static void advance(struct host *host)
{
    struct fetch *fetch = host->fetch;
    if (fetch->is_working || host->phase != HOST_ATTACHED)
        return;
    if (!fetch->current.first) {
        uv_timer_stop(&fetch->timer);
        if (fetch->turn.is_inside)
            fetch_pause(host);
        if (fetch->next.first && !fetch->turn.user)
            await_turn(host);
        return;
    }
    uv_timer_start(&fetch->timer, on_tick, TICK_MS, 0);
    /* One question at a time, so that a stopped host does not wake to a pile of them. */
    if (!fetch->serial && !fetch->is_fresh && !host->is_refused) {
        static const enum protocol_type questions[] = {PROTOCOL_INFO, PROTOCOL_TOTALS,
                                                       PROTOCOL_SNAPSHOT, PROTOCOL_SNAPSHOT};
        fetch->serial = host_ask(host, questions[fetch->detail],
                                 fetch->detail == DETAIL_STACKS ? PROTOCOL_STACKS : "", -1);
        fetch->is_fresh = fetch->serial != 0;
    } else if (fetch->serial) {
        host_wake(host);
    }
    bool may_replay = host->segment >= 0 && now_ms() >= fetch->replay_due_ms;
    if (!host->is_refused && (fetch->answer >= 0 || may_replay))
        start_work(host);
    else if (host->is_refused ||
             (host->segment < 0 && now_ms() - fetch->started_ms >= UNWOKEN_TIMEOUT_MS))
        give_up(host);
}

void fetch_ask(struct host *host, struct waiter *waiter)
{
    list_append(&host->fetch->next, &waiter->link);
    if (host->phase == HOST_ATTACHED && !host->fetch->current.first)
        uv_timer_start(&host->fetch->timer, on_tick, 0, 0);
}

void fetch_on_answer(struct host *host, uint32_t serial, int untrusted_fd)
{
    struct fetch *fetch = host->fetch;
    bool is_awaited = fetch->serial && serial == fetch->serial;
    if (is_awaited && fetch->is_fresh && fetch->current.first) {
        fetch->answer = untrusted_fd;
        fetch->replay_due_ms = 0;
    } else if (untrusted_fd >= 0) {
        close(untrusted_fd);
    }
    if (is_awaited) {
        fetch->serial = 0;
        advance(host);
    }
}
