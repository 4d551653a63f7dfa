#include "server/hosts/fetch.h"

#include "server/hosts/symbolizer.h"
#include "server/hosts/worker_task.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TICK_MS 2
#define ANSWER_TIMEOUT_MS 100
#define REPLAY_AGAIN_MS 50
#define STALE_AFTER_MS 850
/* A host that has lost its segment's descriptor cannot be woken, but looks once a second. */
#define UNWOKEN_TIMEOUT_MS 1200
/* A copy of a large tree that is being changed may not even be readable. */
#define GIVE_UP_AFTER_MS 3000

/* If all were asked at once, none would answer in time. */
static struct gate turns = {96, 32};

struct reading {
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
    struct capture capture;
    int error;
};

static void advance(struct host *host);

static uint64_t now_ms(void)
{
    uv_update_time(uv_default_loop());
    return uv_now(uv_default_loop());
}

static void give(struct list *waiters, struct blob *snapshot, const struct facts *facts)
{
    for (struct waiter *waiter; (waiter = LIST_TAKE(waiters, struct waiter));)
        waiter->done(waiter, snapshot, snapshot ? facts : NULL);
}

bool reading_open(struct host *host)
{
    if (!(host->reading = calloc(1, sizeof *host->reading)))
        return false;
    host->reading->answer = -1;
    uv_timer_init(uv_default_loop(), &host->reading->timer);
    host->reading->timer.data = host;
    return true;
}

static void on_closed(uv_handle_t *timer)
{
    struct host *host = timer->data;
    free(host->reading);
    free(host);
}

void reading_close(struct host *host)
{
    if (host->reading->is_working)
        return;
    if (host->reading->answer >= 0)
        close(host->reading->answer);
    host_close_descriptors(host);
    uv_close((uv_handle_t *)&host->reading->timer, on_closed);
}

bool reading_is_working(const struct host *host)
{
    return host->reading->is_working;
}

void reading_pause(struct host *host)
{
    gate_leave(&turns, &host->reading->turn);
}

struct waiter *reading_take_waiter(struct host *host)
{
    struct reading *reading = host->reading;
    return LIST_TAKE(reading->current.first ? &reading->current : &reading->next, struct waiter);
}

/* Says that the host is there, and that its numbers are not. */
static void give_up(struct host *host)
{
    struct blob *snapshot;
    struct facts facts = capture_bare_facts(&host->stamp);
    facts.state = PROCESS_STALE;
    facts.refused = host->is_refused;
    memcpy(facts.version, host->release, sizeof facts.version);
    capture_facts(&facts, &snapshot);
    give(&host->reading->current, snapshot, &facts);
    blob_drop(snapshot);
}

static void work(void *context)
{
    struct host *host = context;
    struct reading *reading = host->reading;
    int fd = reading->being_read;
    reading->error = fd >= 0 ? capture_answer(&reading->capture, fd)
                             : capture_segment(&reading->capture, capture_read_fd, &host->segment);
    if (fd >= 0)
        close(fd);
    naming_apply(&reading->capture);
}

static void judge(struct host *host)
{
    struct reading *reading = host->reading;
    const struct capture *capture = &reading->capture;
    reading->replay_due_ms = now_ms() + REPLAY_AGAIN_MS;
    host->is_refused |= reading->error == -EPROTONOSUPPORT && reading->being_read >= 0;
    if (!reading->error && (capture->is_consistent || reading->answer < 0))
        give(&reading->current, capture_is_hidden(capture) ? NULL : capture->snapshot,
             &capture->facts);
    else if (reading->error == -EPROTO && capture->is_consistent)
        host->drop(host, "its segment or its answer is damaged");
    else if ((reading->error == -EFBIG && capture->is_consistent) ||
             (now_ms() - reading->started_ms >= GIVE_UP_AFTER_MS && reading->answer < 0))
        give_up(host);
}

static void after_work(void *context)
{
    struct host *host = context;
    struct reading *reading = host->reading;
    struct blob *snapshot = reading->capture.snapshot;
    if (host->phase == HOST_ATTACHED)
        judge(host);
    blob_drop(snapshot);
    reading->is_working = false;
    if (host->phase == HOST_DROPPED)
        reading_close(host);
    else if (host->phase == HOST_ATTACHED)
        advance(host);
}

static void start_work(struct host *host)
{
    struct reading *reading = host->reading;
    reading->being_read = reading->answer;
    reading->answer = -1;
    reading->capture = (struct capture){host->stamp, reading->detail,
                                        now_ms() - reading->started_ms < STALE_AFTER_MS};
    host->was_read |= reading->detail != DETAIL_FACTS;
    reading->is_working = true;
    reading->task = (struct task){work, after_work, host};
    task_start(&reading->task, host->stamp.uid);
}

/* Those who asked during a reading need one of their own, or they could miss a call. */
static void begin_next(struct host *host)
{
    struct reading *reading = host->reading;
    reading->detail = DETAIL_FACTS;
    for (struct waiter *waiter; (waiter = LIST_TAKE(&reading->next, struct waiter));) {
        list_append(&reading->current, &waiter->link);
        reading->detail = waiter->detail > reading->detail ? waiter->detail : reading->detail;
    }
    if (reading->answer >= 0)
        close(reading->answer);
    reading->answer = -1;
    reading->is_fresh = false;
    reading->started_ms = now_ms();
    reading->replay_due_ms = reading->started_ms + ANSWER_TIMEOUT_MS;
}

static void on_tick(uv_timer_t *timer)
{
    advance(timer->data);
}

static void on_turn(void *context)
{
    struct host *host = context;
    begin_next(host);
    uv_timer_start(&host->reading->timer, on_tick, 0, 0);
}

/* One that cannot be woken answers in its own time, and so needs no turn. */
static void await_turn(struct host *host)
{
    struct reading *reading = host->reading;
    reading->turn = (struct ticket){on_turn, host};
    if (host->segment < 0)
        on_turn(host);
    else
        gate_join(&turns, &reading->turn, host->stamp.uid);
}

static void advance(struct host *host)
{
    struct reading *reading = host->reading;
    if (reading->is_working || host->phase != HOST_ATTACHED)
        return;
    if (!reading->current.first) {
        uv_timer_stop(&reading->timer);
        if (reading->turn.is_inside)
            reading_pause(host);
        if (reading->next.first && !reading->turn.lane)
            await_turn(host);
        return;
    }
    uv_timer_start(&reading->timer, on_tick, TICK_MS, 0);
    /* One question at a time, so that a stopped host does not wake to a pile of them. */
    if (!reading->serial && !reading->is_fresh && !host->is_refused) {
        static const enum link_type questions[] = {LINK_FACTS, LINK_TOTALS, LINK_SNAPSHOT};
        reading->serial = host_ask(host, questions[reading->detail], "", -1);
        reading->is_fresh = reading->serial != 0;
    } else if (reading->serial) {
        host_wake(host);
    }
    bool may_replay = host->segment >= 0 && now_ms() >= reading->replay_due_ms;
    if (!host->is_refused && (reading->answer >= 0 || may_replay))
        start_work(host);
    else if (host->is_refused ||
             (host->segment < 0 && now_ms() - reading->started_ms >= UNWOKEN_TIMEOUT_MS))
        give_up(host);
}

void reading_ask(struct host *host, struct waiter *waiter)
{
    list_append(&host->reading->next, &waiter->link);
    if (host->phase == HOST_ATTACHED && !host->reading->current.first)
        uv_timer_start(&host->reading->timer, on_tick, 0, 0);
}

void reading_on_answer(struct host *host, uint32_t serial, int untrusted_fd)
{
    struct reading *reading = host->reading;
    bool is_awaited = reading->serial && serial == reading->serial;
    if (is_awaited && reading->is_fresh && reading->current.first) {
        reading->answer = untrusted_fd;
        reading->replay_due_ms = 0;
    } else if (untrusted_fd >= 0) {
        close(untrusted_fd);
    }
    if (is_awaited) {
        reading->serial = 0;
        advance(host);
    }
}
