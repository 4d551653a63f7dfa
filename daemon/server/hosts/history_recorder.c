#include "server/hosts/history_recorder.h"

#include "ingest/exit_status.h"
#include "profile/merge.h"
#include "server/history/append.h"
#include "server/history/arrivals.h"
#include "server/history/clock_steps.h"
#include "server/history/ledger.h"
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
#define UPKEEP_MS 1000
/* For a host of an earlier daemon whose pid we cannot see. */
#define RETURN_MS 60000

/* Either one snapshot of a live process, or a crowd of one or more that have ended. */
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
    uv_timer_t timer, crowd_timer, upkeep_timer;
    uint64_t started_ms; /* on the loop's clock */
    bool awaits_hosts;
    void (*hear_greetings)(void);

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
    bool was_refused;   /* the disk did not take all of the entry */
    bool holds_files;   /* afterwards, the history has some only in memory */
    int error;
} job;

static void advance(void);

static uint64_t now_ms(void)
{
    return clock_ns(CLOCK_REALTIME) / NS_PER_MS;
}

static void write_or_tidy(void)
{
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

static void work(uv_work_t *unused)
{
    (void)unused;
    pthread_mutex_lock(&history.lock);
    history_flush(&history);
    pthread_mutex_unlock(&history.lock);
    /* Only this thread changes what is read here. */
    uint64_t refusals = history.refusals;
    job.error = 0;
    write_or_tidy();
    job.was_refused = history.refusals != refusals;
    job.holds_files = history.held_bytes;
    job.error = job.error ? job.error : history.write_error;
}

static void log_once(int error)
{
    if (error && error != recorder.logged_error)
        log_line(
            "cannot add to the history in %s: %s. Until that ends, what does not fit into memory "
            "counts as missing.",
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
    free(entry->content.ledger_entries.at);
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

static struct entry *join_crowd(const struct process_info *info, struct blob *snapshot);
static void on_upkeep(uv_timer_t *timer);

static void start_upkeep(void)
{
    if (!recorder.is_stopping && !uv_is_active((uv_handle_t *)&recorder.upkeep_timer))
        uv_timer_start(&recorder.upkeep_timer, on_upkeep, UPKEEP_MS, 0);
}

/* Without memory for the index, the next daemon counts it as missing unless it has a series. */
static void add_ledger_entry(struct entry *crowd, uint32_t index)
{
    uint32_t *place = crowd && index != NONE ? array_add(&crowd->content.ledger_entries) : NULL;
    if (place)
        *place = index;
}

/* Those that could not even be counted try again with the next crowd, or are left to the next
 * daemon. */
static void settle(const struct addition *written)
{
    struct entry *next = NULL;
    if (job.unwritten && !recorder.is_stopping) {
        struct process_info lost = {.uid = written->uid, .processes = job.unwritten};
        memcpy(lost.name, written->name, sizeof lost.name);
        next = join_crowd(&lost, NULL);
    }
    for (uint32_t i = 0; i < written->ledger_entries.count; i++) {
        if (job.unwritten)
            add_ledger_entry(next, written->ledger_entries.at[i]);
        else
            ledger_settle(written->ledger_entries.at[i], !job.was_refused);
    }
}

static void after_work(uv_work_t *unused, int status)
{
    (void)unused;
    (void)status;
    if (job.entry)
        settle(&job.entry->content);
    if (job.holds_files)
        start_upkeep();
    else
        ledger_settle_held();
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
        ledger_keep_alive(unix_ms);
        recorder_count_awaited();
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

static void count_inherited(uint64_t last_ms);

void recorder_start(const char *state_folder, const char *runtime_folder, uint64_t step_ms,
                    uint64_t cap_bytes, void (*hear_greetings)(void))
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
    recorder.hear_greetings = hear_greetings;
    recorder.step_ms = step_ms;
    recorder.cap_bytes = cap_bytes;
    job.must_tidy = job.may_be_unchecked = history.series.count != 0;
    clock_steps_start(&history);
    uv_timer_init(uv_default_loop(), &recorder.crowd_timer);
    uv_timer_init(uv_default_loop(), &recorder.upkeep_timer);
    uv_timer_init(uv_default_loop(), &recorder.timer);
    uv_timer_start(&recorder.timer, on_timer, min_u64(FIRST_POINT_MS, step_ms), 0);
    recorder.started_ms = uv_now(uv_default_loop());
    uint64_t last_ms = ledger_open(&history, runtime_folder, now_ms(), step_ms);
    arrivals_open(runtime_folder);
    count_inherited(last_ms);
}

struct history *recorder_history(void)
{
    return recorder.is_on ? &history : NULL;
}

uint64_t recorder_step_ms(void)
{
    return recorder.step_ms;
}

/* They had all ended by then. */
static void close_crowds_at(uint64_t unix_ms)
{
    for (struct entry *crowd; (crowd = LIST_TAKE(&crowds, struct entry));)
        enqueue(crowd, unix_ms);
    advance();
}

static void close_crowds(void)
{
    close_crowds_at(UINT64_MAX);
}

static void on_crowd_timer(uv_timer_t *timer)
{
    if (!crowds.first)
        uv_timer_stop(timer);
    close_crowds();
}

static struct entry *new_crowd(const struct process_info *info)
{
    struct entry *crowd = calloc(1, sizeof *crowd);
    if (!crowd)
        return NULL;
    crowd->is_crowd = true;
    crowd->content.expect_sum = ledger_expect_sum;
    crowd->content.uid = info->uid;
    memcpy(crowd->content.name, info->name, LABEL_BYTES);
    return crowd;
}

static struct entry *crowd_of(const struct process_info *info)
{
    LIST_EACH (struct entry, crowd, &crowds) {
        if (crowd->content.uid == info->uid && strcmp(crowd->content.name, info->name) == 0)
            return crowd;
    }
    struct entry *crowd = new_crowd(info);
    if (crowd)
        list_append(&crowds, &crowd->link);
    return crowd;
}

/* Without a snapshot, they are lost. Gives the crowd, or NULL if memory is out. */
static struct entry *join_crowd(const struct process_info *info, struct blob *snapshot)
{
    struct entry *crowd = crowd_of(info);
    if (!crowd)
        return NULL;
    struct addition *content = &crowd->content;
    uint64_t since_ms = info->started_unix_ns / NS_PER_MS;
    if (!snapshot || !keep(crowd, snapshot)) {
        content->lost += info->processes;
        if (!content->lost_since_ms || (since_ms && since_ms < content->lost_since_ms))
            content->lost_since_ms = since_ms;
    }
    if (!recorder.is_stopping && !uv_is_active((uv_handle_t *)&recorder.crowd_timer))
        uv_timer_start(&recorder.crowd_timer, on_crowd_timer, 0, CROWD_MS);
    return crowd;
}

static void add_to_crowd(const struct process_info *info, struct blob *snapshot)
{
    struct entry *crowd = join_crowd(info, snapshot);
    add_ledger_entry(crowd, ledger_end(info, NONE));
    if (recorder.is_stopping || (crowd && crowd->content.snapshots.count == LARGEST_CROWD) ||
        (snapshot && recorder.queued_bytes > MOST_QUEUED_BYTES / 4))
        close_crowds();
}

/* Both read its arrival first, which would otherwise be taken for that of a process never heard. */
void recorder_note_running(const struct identity *identity)
{
    struct process_info info = ingest_bare_info(identity);
    arrivals_read(identity->uid);
    ledger_add_running(&info);
}

void recorder_note_gone(const struct identity *identity)
{
    struct process_info info = ingest_bare_info(identity);
    arrivals_read(identity->uid);
    ledger_remove_running(&info);
}

void recorder_add_lost(const struct process_info *info)
{
    if (recorder.is_on)
        add_to_crowd(info, NULL);
}

void recorder_add_last(struct blob *snapshot, const struct process_info *info, bool may_sum)
{
    if (!recorder.is_on)
        return;
    if (may_sum && info->state == PROCESS_EXITED) {
        add_to_crowd(info, snapshot);
        return;
    }
    struct entry *entry = new_crowd(info);
    if (entry && keep(entry, snapshot)) {
        add_ledger_entry(entry, ledger_end(info, NONE));
        enqueue(entry, info->taken_unix_ns / NS_PER_MS);
        advance();
    } else {
        free(entry);
        add_to_crowd(info, NULL);
    }
}

/* For what an earlier daemon took with it. */
static void count_as_missing(uint32_t index, uint64_t ended_ms)
{
    const struct ledger_entry *entry = ledger_at(index);
    struct process_info info = {entry->pid, entry->uid, entry->instance, PROCESS_EXITED};
    struct blob *snapshot = NULL;
    info.processes = info.missing_processes = entry->processes;
    info.started_unix_ns = min_u64(entry->since_ms, ended_ms) * NS_PER_MS;
    info.taken_unix_ns = ended_ms * NS_PER_MS;
    memcpy(info.name, entry->name, sizeof info.name);
    if (info.instance)
        save_info(&info, &snapshot);
    add_ledger_entry(join_crowd(&info, snapshot), ledger_end(&info, index));
    blob_drop(snapshot);
}

static bool will_not_return(const struct ledger_entry *entry)
{
    if (entry->pid)
        return exit_status_is_over_since((pid_t)entry->pid, entry->since_ms);
    return uv_now(uv_default_loop()) - recorder.started_ms > RETURN_MS &&
           now_ms() - entry->since_ms > RETURN_MS;
}

/* At the start. The earlier daemon ran until `last_ms` at most. The greetings of those that are
 * expected may be waiting at our own sockets. */
static void count_inherited(uint64_t last_ms)
{
    const struct ledger_entry *entry;
    for (uint32_t i = 0; (entry = ledger_at(i)); i++) {
        if (entry->state == LEDGER_ENDED)
            count_as_missing(i, entry->ended_ms);
        else if (entry->state == LEDGER_AWAITED && will_not_return(entry))
            count_as_missing(i, last_ms);
        else if (entry->state == LEDGER_AWAITED)
            recorder.awaits_hosts = true;
    }
    if (recorder.awaits_hosts || ledger_expects_any())
        start_upkeep();
    close_crowds_at(last_ms);
}

static bool is_awaited(const struct ledger_entry *entry)
{
    return entry->state == LEDGER_AWAITED || entry->state == LEDGER_EXPECTED;
}

void recorder_count_awaited(void)
{
    const struct ledger_entry *entry;
    ARRAY(struct ended {
        uint32_t index;
        uint64_t instance;
    }) ended = {0};
    arrivals_read_all();
    if (!(recorder.awaits_hosts || ledger_expects_any()) || recorder.is_stopping)
        return;
    recorder.awaits_hosts = false;
    for (uint32_t i = 0; (entry = ledger_at(i)); i++) {
        recorder.awaits_hosts |= is_awaited(entry);
        struct ended *one = is_awaited(entry) && will_not_return(entry) ? array_add(&ended) : NULL;
        if (one)
            *one = (struct ended){i, entry->instance};
    }
    /* They may have greeted us as they ended, or have withdrawn. */
    if (ended.count) {
        recorder.hear_greetings();
        arrivals_read_all();
    }
    for (uint32_t i = 0; i < ended.count; i++) {
        entry = ledger_at(ended.at[i].index);
        if (is_awaited(entry) && entry->instance == ended.at[i].instance)
            count_as_missing(ended.at[i].index, now_ms());
    }
    free(ended.at);
}

static void on_upkeep(uv_timer_t *timer)
{
    (void)timer;
    recorder_count_awaited();
    if (recorder.awaits_hosts)
        start_upkeep();
    /* Each job tries the disk again. */
    job.must_tidy |= !job.is_running && job.holds_files;
    advance();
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
    arrivals_close();
    close_crowds();
    uv_close((uv_handle_t *)&recorder.timer, NULL);
    uv_close((uv_handle_t *)&recorder.upkeep_timer, NULL);
    uv_close((uv_handle_t *)&recorder.crowd_timer, NULL);
}

void recorder_free(void)
{
    if (recorder.is_on) {
        history_flush(&history);
        if (!history.held_bytes)
            ledger_settle_held();
        ledger_close(now_ms());
    }
    if (recorder.is_open)
        history_close(&history);
}
