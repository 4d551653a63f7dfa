#include "server/hosts/history_recorder.h"

#include "server/history/append.h"
#include "server/history/clock_steps.h"
#include "server/history/name_sums.h"
#include "server/history/retention.h"
#include "server/hosts/fetch.h"
#include "util/log.h"

#include <uv.h>

/* By then the hosts that were waiting for a daemon have attached. */
#define FIRST_POINT_MS 1500
#define MOST_ASKED 4
#define MOST_QUEUED_BYTES (64 * (uint64_t)MIB)
/* Processes of one name that end within this time are written together. */
#define CROWD_MS 1000
#define LARGEST_CROWD 4096

/* Either one snapshot, for a point of its process's series, or a crowd. */
struct entry {
    struct waiter waiter; /* first, so that its address is the entry's */
    struct list_link link;
    struct addition content;
    bool is_crowd;
};

static struct history history;
static struct list queue, crowds, marks;

static struct {
    bool is_open, is_on, is_stopping;
    uint64_t step_ms, cap_bytes;
    uv_timer_t timer, crowd_timer;
    uint64_t due_ms, round_ms; /* on the wall clock: of the next round, and of this one */
    uint32_t asked;
    uint64_t queued_bytes, entries_queued, entries_written;
    int logged_error;
} recorder;

/* The one job that may be under way. */
static struct {
    uv_work_t work;
    bool is_running;
    struct entry *entry; /* NULL to tidy and check */
    bool must_tidy, may_be_unchecked;
    uint32_t written;   /* since the last tidying */
    uint64_t unwritten; /* of a crowd */
    int error;
} job;

static void advance(void);

static uint64_t now_ms(void)
{
    return clock_ns(CLOCK_REALTIME) / NS_PER_MS;
}

static void work(uv_work_t *unused)
{
    (void)unused;
    if (job.entry) {
        const struct addition *content = &job.entry->content;
        job.error = job.entry->is_crowd ? name_sums_record(&history, content, &job.unwritten)
                                        : history_append(&history, content->snapshots.at[0],
                                                         content->unix_ms, content->ahead_ns);
        return;
    }
    uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    while (job.may_be_unchecked && clock_ns(CLOCK_MONOTONIC) - start_ns < 50 * NS_PER_MS)
        job.may_be_unchecked = history_check_next(&history);
    history_thin(&history, now_ms() + clock_steps_ahead_ns() / NS_PER_MS);
    retention_run(&history, recorder.cap_bytes);
}

static void log_once(int error)
{
    if (error && error != recorder.logged_error)
        log_line("cannot add to the history in %s: %s. Its windows grow longer until that ends.",
                 history.folder, error == -ENOBUFS ? "the disk is too slow" : strerror(-error));
    recorder.logged_error = error;
}

static void free_entry(struct entry *entry)
{
    for (uint32_t i = 0; i < entry->content.snapshots.count; i++) {
        recorder.queued_bytes -= entry->content.snapshots.at[i]->capacity;
        blob_drop(entry->content.snapshots.at[i]);
    }
    free(entry->content.snapshots.at);
    free(entry);
}

static void pass_marks(void)
{
    for (struct recorder_mark *mark; (mark = LIST_FIRST_OF(&marks, struct recorder_mark)) &&
                                     mark->entries <= recorder.entries_written;) {
        list_remove(&marks, &mark->link);
        mark->reached(mark->context);
    }
}

static void after_work(uv_work_t *unused, int status)
{
    (void)unused;
    (void)status;
    if (job.entry && job.unwritten && !recorder.is_stopping) {
        struct process_info lost = {.uid = job.entry->content.uid, .processes = job.unwritten};
        memcpy(lost.name, job.entry->content.name, sizeof lost.name);
        recorder_add_lost(&lost);
    }
    job.unwritten = 0;
    job.is_running = false;
    job.written = job.entry ? job.written + 1 : 0;
    job.must_tidy = job.entry || job.may_be_unchecked;
    if (job.entry) {
        log_once(job.error);
        free_entry(job.entry);
        recorder.entries_written++;
    }
    pass_marks();
    advance();
}

static bool keep(struct entry *entry, struct blob *snapshot)
{
    if (recorder.queued_bytes > MOST_QUEUED_BYTES ||
        !array_push(&entry->content.snapshots, blob_keep(snapshot))) {
        log_once(-ENOBUFS);
        return false;
    }
    recorder.queued_bytes += snapshot->capacity;
    return true;
}

static void enqueue(struct entry *entry, uint64_t unix_ms)
{
    entry->content.unix_ms = min_u64(unix_ms, now_ms());
    entry->content.ahead_ns = clock_steps_ahead_ns();
    recorder.entries_queued++;
    list_append(&queue, &entry->link);
}

static void on_snapshot(struct waiter *waiter, struct blob *snapshot,
                        const struct process_info *info)
{
    struct entry *entry = (struct entry *)waiter;
    recorder.asked--;
    /* One that has ended meanwhile gets its last point instead. */
    if (snapshot && info->state == PROCESS_LIVE && keep(entry, snapshot))
        enqueue(entry, entry->content.unix_ms);
    else
        free_entry(entry);
    advance();
}

static void ask_more(void)
{
    LIST_EACH (struct host, host, &hosts) {
        if (recorder.asked == MOST_ASKED || recorder.queued_bytes > MOST_QUEUED_BYTES / 2)
            return;
        struct entry *entry =
            host->needs_point && host->phase == HOST_ATTACHED ? calloc(1, sizeof *entry) : NULL;
        if (!entry)
            continue;
        *entry = (struct entry){{.detail = DETAIL_ALL, .done = on_snapshot},
                                .content.unix_ms = recorder.round_ms};
        host->needs_point = false;
        recorder.asked++;
        fetch_ask(host, &entry->waiter);
    }
}

static void advance(void)
{
    if (!recorder.is_stopping)
        ask_more();
    if (job.is_running)
        return;
    job.entry = job.written < 256 ? LIST_TAKE(&queue, struct entry) : NULL;
    if (!job.entry && job.written < 256 &&
        (!job.must_tidy || recorder.asked || recorder.is_stopping))
        return;
    job.is_running = true;
    uv_queue_work(uv_default_loop(), &job.work, work, after_work);
}

/* Rounds fall on multiples of the step, so that 03:00 is the edge of a window. */
static void on_timer(uv_timer_t *timer)
{
    uint64_t unix_ms = now_ms(), step_ms = recorder.step_ms;
    /* The loop's clock is not the wall clock, so the timer may be early. */
    if (unix_ms >= recorder.due_ms || recorder.due_ms - unix_ms > step_ms) {
        recorder.round_ms =
            unix_ms - unix_ms % step_ms == recorder.due_ms ? recorder.due_ms : unix_ms;
        recorder.due_ms = unix_ms - unix_ms % step_ms + step_ms;
        LIST_EACH (struct host, host, &hosts)
            host->needs_point = host->phase == HOST_ATTACHED && !host->is_refused;
        advance();
    }
    uv_timer_start(timer, on_timer, recorder.due_ms - unix_ms, 0);
}

static void report(const char *path, const char *problem)
{
    log_line("%s %s, so the history does without it.", path, problem);
}

void recorder_start(const char *state_folder, uint64_t step_ms, uint64_t cap_bytes)
{
    if (!cap_bytes)
        return;
    int error = history_open(&history, state_folder, report);
    recorder.is_open = true;
    recorder.is_on = !error;
    if (error) {
        log_line("keeping no history, since %s %s%s. Give each daemon a --state-dir of its own.",
                 history.folder, error == -EBUSY ? "is another daemon's" : "cannot be used: ",
                 error == -EBUSY ? "" : strerror(-error));
        return;
    }
    recorder.step_ms = step_ms;
    recorder.cap_bytes = cap_bytes;
    job.must_tidy = job.may_be_unchecked = history.series.count != 0;
    clock_steps_start(&history);
    uv_timer_init(uv_default_loop(), &recorder.crowd_timer);
    uv_timer_init(uv_default_loop(), &recorder.timer);
    uv_timer_start(&recorder.timer, on_timer, min_u64(FIRST_POINT_MS, step_ms), 0);
    advance();
}

struct history *recorder_history(void)
{
    return recorder.is_on ? &history : NULL;
}

uint64_t recorder_step_ms(void)
{
    return recorder.step_ms;
}

static void close_crowds(void)
{
    for (struct entry *crowd; (crowd = LIST_TAKE(&crowds, struct entry));)
        enqueue(crowd, UINT64_MAX);
    advance();
}

static void on_crowd_timer(uv_timer_t *timer)
{
    if (!crowds.first)
        uv_timer_stop(timer);
    close_crowds();
}

static struct entry *crowd_of(const struct process_info *info)
{
    LIST_EACH (struct entry, crowd, &crowds) {
        if (crowd->content.uid == info->uid && strcmp(crowd->content.name, info->name) == 0)
            return crowd;
    }
    struct entry *crowd = calloc(1, sizeof *crowd);
    if (!crowd)
        return NULL;
    crowd->is_crowd = true;
    crowd->content.uid = info->uid;
    memcpy(crowd->content.name, info->name, LABEL_BYTES);
    list_append(&crowds, &crowd->link);
    return crowd;
}

/* Without a snapshot, they are lost. */
static void join_crowd(const struct process_info *info, struct blob *snapshot)
{
    struct entry *crowd = crowd_of(info);
    if (!crowd)
        return;
    if (!snapshot || !keep(crowd, snapshot))
        crowd->content.lost += info->processes;
    if (recorder.is_stopping || crowd->content.snapshots.count == LARGEST_CROWD ||
        (snapshot && recorder.queued_bytes > MOST_QUEUED_BYTES / 4))
        close_crowds();
    else if (!uv_is_active((uv_handle_t *)&recorder.crowd_timer))
        uv_timer_start(&recorder.crowd_timer, on_crowd_timer, 0, CROWD_MS);
}

void recorder_add_lost(const struct process_info *info)
{
    if (recorder.is_on)
        join_crowd(info, NULL);
}

void recorder_add_last(struct blob *snapshot, const struct process_info *info, bool may_sum)
{
    if (!recorder.is_on)
        return;
    if (may_sum && info->state == PROCESS_EXITED) {
        join_crowd(info, snapshot);
        return;
    }
    struct entry *entry = calloc(1, sizeof *entry);
    if (entry && keep(entry, snapshot)) {
        enqueue(entry, info->taken_unix_ns / NS_PER_MS);
        advance();
    } else {
        free(entry);
        join_crowd(info, NULL);
    }
}

void recorder_catch_up(struct recorder_mark *mark)
{
    if (recorder.is_on)
        close_crowds();
    mark->entries = recorder.entries_queued;
    list_append(&marks, &mark->link);
    pass_marks();
}

void recorder_stop(void)
{
    recorder.is_stopping = true;
    if (!recorder.is_on)
        return;
    close_crowds();
    uv_close((uv_handle_t *)&recorder.timer, NULL);
    uv_close((uv_handle_t *)&recorder.crowd_timer, NULL);
}

void recorder_free(void)
{
    if (recorder.is_open)
        history_close(&history);
}
