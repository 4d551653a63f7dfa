#include "runtime/sampling/sampled_threads.h"

#include "runtime/process/os.h"
#include "runtime/process/seccomp.h"
#include "runtime/record/kernel_tick.h"
#include "runtime/record/names.h"

#include <errno.h>
#include <string.h>

/* A thread that switches 100,000 times a second fills the larger buffer in 20 ms. */
#define LARGE_BUFFER_BYTES (64 * KIB)
#define SMALL_BUFFER_BYTES (8 * KIB)
#define LARGE_BUFFERS 32
/* Later threads merge by name, or a server that keeps making them would fill the cap. */
#define THREADS_TOLD_APART 512

static struct {
    struct watchers list;
    uint32_t capacity, threads_seen;
    uint64_t reserved_bytes;
} table;

struct scan {
    struct segment *segment;
    uint32_t hz;
    bool has_found;
};

struct watchers watchers_get(void)
{
    return table.list;
}

struct watcher *watchers_find(uint32_t tid)
{
    for (uint32_t i = 0; i < table.list.count; i++) {
        if (table.list.all[i].tid == tid)
            return &table.list.all[i];
    }
    return NULL;
}

/* A buffer counts against the cap by taking blocks that nobody will ever touch. */
static struct watcher *add_place(struct segment *segment)
{
    uint32_t count = table.list.count;
    uint32_t bytes = count < LARGE_BUFFERS && segment->geometry.bytes > 16 * MIB
                         ? LARGE_BUFFER_BYTES
                         : SMALL_BUFFER_BYTES;
    bytes = (uint32_t)max_u64(bytes, tap_mapped_bytes(0));
    uint32_t blocks = (uint32_t)((tap_mapped_bytes(bytes) + BLOCK_BYTES - 1) / BLOCK_BYTES);
    if (count == table.capacity || table.reserved_bytes > segment->geometry.bytes / 3 ||
        !segment_take_blocks(segment, blocks, NEED_PATH))
        return NULL;
    table.reserved_bytes += blocks * (uint64_t)BLOCK_BYTES;
    table.list.all[count].tap.data_bytes = bytes;
    return &table.list.all[table.list.count++];
}

static int open_perf(struct tap *tap, uint32_t tid, uint32_t hz, bool with_kernel)
{
    int error = sandbox_recalls(SANDBOX_PERF) ? tap_open_perf(tap, tid, hz, with_kernel) : -EPERM;
    /* The allowance of locked memory may still have room for a small buffer. */
    if (error != -ENOMEM || tap->data_bytes <= SMALL_BUFFER_BYTES)
        return error;
    tap->data_bytes = (uint32_t)max_u64(SMALL_BUFFER_BYTES, tap_mapped_bytes(0));
    return tap_open_perf(tap, tid, hz, with_kernel);
}

/* The handler runs under the thread's own filters. */
static int open_timer(struct tap *tap, uint32_t tid, const struct scan *scan)
{
    uint64_t *refusal = &scan->segment->header->facts.refusal;
    *refusal = !sandbox_recalls(SANDBOX_TIMERS) ? REFUSAL_FILTER
               : !tap_hold_signal()             ? REFUSAL_SIGNAL
                                                : REFUSAL_UNKNOWN;
    if (*refusal)
        return -EBUSY;
    return tap_signal_is_blocked(tid) || !sandbox_covers(tid) ? -EAGAIN
                                                              : tap_open_timer(tap, tid, scan->hz);
}

static int open_tap(struct watcher *watcher, uint32_t tid, const struct scan *scan)
{
    uint64_t *sampler = &scan->segment->header->facts.sampler;
    /* The first thread settles which way works; the ways are in order of preference. */
    bool is_settled = *sampler != SAMPLER_NONE;
    for (uint64_t way = is_settled ? *sampler : SAMPLER_PERF; way < SAMPLER_REFUSED; way++) {
        int error = way == SAMPLER_TIMERS
                        ? open_timer(&watcher->tap, tid, scan)
                        : open_perf(&watcher->tap, tid, scan->hz, way == SAMPLER_PERF);
        if (!error || error == -EAGAIN)
            *sampler = way;
        if (!error || error == -EAGAIN || error == -ESRCH || is_settled)
            return error;
    }
    *sampler = SAMPLER_REFUSED;
    return -EPERM;
}

static bool take_thread(uint32_t tid, void *context)
{
    struct scan *scan = context;
    struct facts *facts = &scan->segment->header->facts;
    struct watcher *watcher = watchers_find(tid);
    if (watcher) {
        watcher->is_listed = true;
        return true;
    }
    char name[LABEL_BYTES];
    if (!os_thread_state(tid, name))
        return true;
    watcher = watchers_find(0);
    watcher = watcher ? watcher : add_place(scan->segment);
    if (!watcher || open_tap(watcher, tid, scan) != 0) {
        facts->unsampled_threads++;
        return true;
    }
    watcher->tid = tid;
    watcher->is_listed = scan->has_found = true;
    watcher->has_ended = false;
    watcher->name = names_note(name, strlen(name));
    watcher->name_is_old = true;
    watcher->pause = os_thread_state(tid, name) == 'R' ? PAUSE_UNKNOWN : PAUSE_BLOCKED;
    watcher->attached_ns = watcher->paused_ns = clock_ns(CLOCK_MONOTONIC);
    watcher->shown_tid = table.threads_seen++ < THREADS_TOLD_APART ? tid : 0;
    return true;
}

bool watchers_scan(struct segment *segment, uint32_t hz)
{
    struct scan scan = {segment, hz};
    /* The host may have added a filter since the last time. */
    sandbox_allows(SANDBOX_PERF);
    if (!table.list.all) {
        table.list.all = os_map_wiped(segment->geometry.slot_capacity * sizeof(struct watcher));
        table.capacity = segment->geometry.slot_capacity;
    }
    if (!table.list.all) {
        segment->header->facts.sampler = SAMPLER_REFUSED;
        return false;
    }
    for (uint32_t i = 0; i < table.list.count; i++)
        table.list.all[i].is_listed = false;
    segment->header->facts.unsampled_threads = 0;
    bool is_whole = os_each_thread(take_thread, &scan);
    for (uint32_t i = 0; i < table.list.count && is_whole; i++)
        table.list.all[i].has_ended |= !table.list.all[i].is_listed;
    if (!is_whole && !table.list.count)
        segment->header->facts.sampler = SAMPLER_REFUSED;
    return scan.has_found;
}

void watchers_attach_writer(struct watcher *watcher, const struct slot *slot)
{
    /* Of two slots with one thread id, the older belongs to a thread that is gone. */
    if (watcher->writer && (int32_t)(slot->serial - watcher->writer_serial) < 0)
        return;
    watcher->writer = &session_get()->writers[slot->index];
    watcher->writer_serial = slot->serial;
    tick_watch_samples(watcher->writer, &watcher->tap.page->head);
}

/* Gives whether a probe could be reading the tap's buffer. */
static bool call_off_writer(struct watcher *watcher)
{
    if (watcher->writer && !tick_leave_samples(watcher->writer, &watcher->tap.page->head))
        watcher->writer = NULL;
    return watcher->writer && os_thread_exists(watcher->tid);
}

/* Probes have no fence. The pause lets a guard that has just been set reach memory. */
static void await_guards(void)
{
    uint32_t never = 0;
    os_wait(&never, 0, 100 * NS_PER_US);
}

static void close_tap(struct watcher *watcher)
{
    tap_close(&watcher->tap, watcher->writer && !tick_has_left_samples(watcher->writer));
    watcher->writer = NULL;
    watcher->tid = 0;
}

void watchers_close(struct watcher *watcher)
{
    if (call_off_writer(watcher))
        await_guards();
    close_tap(watcher);
}

void watchers_close_all(void)
{
    bool must_wait = false;
    for (uint32_t i = 0; i < table.list.count; i++)
        must_wait |= call_off_writer(&table.list.all[i]);
    if (must_wait)
        await_guards();
    for (uint32_t i = 0; i < table.list.count; i++)
        close_tap(&table.list.all[i]);
}

void watchers_forget(void)
{
    table.list.count = table.threads_seen = 0;
    table.reserved_bytes = 0;
}
