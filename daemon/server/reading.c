#include "server/reading.h"

#include "server/naming.h"

#include <errno.h>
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

void reading_pause(struct host *host)
{
    gate_leave(&turns, &host->reading.turn);
}

struct waiter *reading_take_waiter(struct host *host)
{
    struct reading *reading = &host->reading;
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
    give(&host->reading.current, snapshot, &facts);
    blob_drop(snapshot);
}

static void work(void *context)
{
    struct host *host = context;
    int fd = host->reading.being_read;
    host->error = fd >= 0 ? capture_answer(&host->capture, fd)
                          : capture_segment(&host->capture, capture_read_fd, &host->segment);
    if (fd >= 0)
        close(fd);
    naming_apply(&host->capture);
}

static void judge(struct host *host)
{
    struct reading *reading = &host->reading;
    const struct capture *capture = &host->capture;
    reading->replay_due_ms = now_ms() + REPLAY_AGAIN_MS;
    host->is_refused |= host->error == -EPROTONOSUPPORT && reading->being_read >= 0;
    if (!host->error && (capture->is_consistent || reading->answer < 0))
        give(&reading->current, capture_is_hidden(capture) ? NULL : capture->snapshot,
             &capture->facts);
    else if (host->error == -EPROTO && capture->is_consistent)
        host_drop(host, "its segment or its answer is damaged");
    else if ((host->error == -EFBIG && capture->is_consistent) ||
             (now_ms() - reading->started_ms >= GIVE_UP_AFTER_MS && reading->answer < 0))
        give_up(host);
}

static void after_work(void *context)
{
    struct host *host = context;
    struct blob *snapshot = host->capture.snapshot;
    if (host->phase == HOST_ATTACHED)
        judge(host);
    blob_drop(snapshot);
    host->is_working = false;
    if (host->phase == HOST_DROPPED)
        host_drop(host, NULL);
    else if (host->phase == HOST_ATTACHED)
        advance(host);
}

static void start_work(struct host *host)
{
    struct reading *reading = &host->reading;
    reading->being_read = reading->answer;
    reading->answer = -1;
    host->capture = (struct capture){host->stamp, reading->detail,
                                     now_ms() - reading->started_ms < STALE_AFTER_MS};
    host->was_read |= reading->detail != DETAIL_FACTS;
    host_work(host, work, after_work);
}

/* Those who asked during a reading need one of their own, or they could miss a call. */
static void begin_next(struct host *host)
{
    struct reading *reading = &host->reading;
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
    uv_timer_start(&host->timer, on_tick, 0, 0);
}

/* One that cannot be woken answers in its own time, and so needs no turn. */
static void await_turn(struct host *host)
{
    struct reading *reading = &host->reading;
    reading->turn = (struct ticket){on_turn, host};
    if (host->segment < 0)
        on_turn(host);
    else
        gate_join(&turns, &reading->turn, host->stamp.uid);
}

static void advance(struct host *host)
{
    struct reading *reading = &host->reading;
    if (host->is_working)
        return;
    if (!reading->current.first) {
        uv_timer_stop(&host->timer);
        if (reading->turn.is_inside)
            reading_pause(host);
        if (reading->next.first && !reading->turn.lane)
            await_turn(host);
        return;
    }
    uv_timer_start(&host->timer, on_tick, TICK_MS, 0);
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
    list_append(&host->reading.next, &waiter->link);
    if (host->phase == HOST_ATTACHED && !host->reading.current.first)
        uv_timer_start(&host->timer, on_tick, 0, 0);
}

void reading_on_answer(struct host *host, uint32_t serial, int untrusted_fd)
{
    struct reading *reading = &host->reading;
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
