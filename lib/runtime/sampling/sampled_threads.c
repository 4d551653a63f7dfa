#include "runtime/sampling/sampled_threads.h"

#include "runtime/process/os.h"
#include "runtime/process/seccomp.h"
#include "runtime/record/kernel_tick.h"
#include "runtime/record/names.h"

/* A thread that switches 100,000 times a second fills the larger buffer in 20 ms. */
#define LARGE_BUFFER_BYTES (64 * KIB)
#define SMALL_BUFFER_BYTES (8 * KIB)
#define LARGE_BUFFERS 32
/* Later threads merge by name, or a server that keeps making them would fill the cap. */
#define THREADS_TOLD_APART 512

static struct {
    struct sampled_threads list;
    uint32_t capacity, threads_seen;
    uint64_t reserved_bytes;
} table;

struct scan {
    struct segment *segment;
    uint32_t hz;
    bool has_found;
};

struct sampled_threads sampled_threads_get(void)
{
    return table.list;
}

struct sampled_thread *sampled_threads_find(uint32_t tid)
{
    for (uint32_t i = 0; i < table.list.count; i++) {
        if (table.list.all[i].tid == tid)
            return &table.list.all[i];
    }
    return NULL;
}

/* A buffer counts against the cap by taking blocks that nobody will ever touch. */
static struct sampled_thread *add_place(struct segment *segment)
{
    uint32_t count = table.list.count;
    uint32_t bytes = count < LARGE_BUFFERS && segment->geometry.bytes > 16 * MIB
                         ? LARGE_BUFFER_BYTES
                         : SMALL_BUFFER_BYTES;
    bytes = (uint32_t)max_u64(bytes, sample_buffer_bytes(0));
    uint32_t blocks = (uint32_t)((sample_buffer_bytes(bytes) + BLOCK_BYTES - 1) / BLOCK_BYTES);
    if (count == table.capacity || table.reserved_bytes > segment->geometry.bytes / 3 ||
        !segment_take_blocks(segment, blocks, NEED_PATH))
        return NULL;
    table.reserved_bytes += blocks * (uint64_t)BLOCK_BYTES;
    table.list.all[count].buffer.data_bytes = bytes;
    return &table.list.all[table.list.count++];
}

static int open_perf(struct sample_buffer *buffer, uint32_t tid, uint32_t hz, bool with_kernel)
{
    int error = seccomp_last_allowed(SECCOMP_PERF)
                    ? sample_buffer_open_perf(buffer, tid, hz, with_kernel)
                    : -EPERM;
    /* The allowance of locked memory may still have room for a small buffer. */
    if (error != -ENOMEM || buffer->data_bytes <= SMALL_BUFFER_BYTES)
        return error;
    buffer->data_bytes = (uint32_t)max_u64(SMALL_BUFFER_BYTES, sample_buffer_bytes(0));
    return sample_buffer_open_perf(buffer, tid, hz, with_kernel);
}

/* The handler runs under the thread's own filters. */
static int open_timer(struct sample_buffer *buffer, uint32_t tid, const struct scan *scan)
{
    uint64_t *refusal = &scan->segment->header->info.refusal;
    *refusal = !seccomp_last_allowed(SECCOMP_TIMERS) ? REFUSAL_FILTER
               : !cpu_timer_hold_signal()            ? REFUSAL_SIGNAL
                                                     : REFUSAL_UNKNOWN;
    if (*refusal)
        return -EBUSY;
    return cpu_timer_signal_is_blocked(tid) || !seccomp_covers(tid)
               ? -EAGAIN
               : cpu_timer_open(buffer, tid, scan->hz);
}

static int open_tap(struct sampled_thread *sampled, uint32_t tid, const struct scan *scan)
{
    uint64_t *sampler = &scan->segment->header->info.sampler;
    /* The first thread settles which way works; the ways are in order of preference. */
    bool is_settled = *sampler != SAMPLER_NONE;
    for (uint64_t way = is_settled ? *sampler : SAMPLER_PERF; way < SAMPLER_REFUSED; way++) {
        int error = way == SAMPLER_TIMERS
                        ? open_timer(&sampled->buffer, tid, scan)
                        : open_perf(&sampled->buffer, tid, scan->hz, way == SAMPLER_PERF);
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
    struct process_info *info = &scan->segment->header->info;
    struct sampled_thread *sampled = sampled_threads_find(tid);
    if (sampled) {
        sampled->is_listed = true;
        return true;
    }
    char name[LABEL_BYTES];
    if (!os_thread_state(tid, name))
        return true;
    sampled = sampled_threads_find(0);
    sampled = sampled ? sampled : add_place(scan->segment);
    if (!sampled || open_tap(sampled, tid, scan) != 0) {
        info->unsampled_threads++;
        return true;
    }
    sampled->tid = tid;
    sampled->is_listed = scan->has_found = true;
    sampled->has_ended = false;
    sampled->name = names_note(name, strlen(name));
    sampled->name_is_old = true;
    sampled->pause = os_thread_state(tid, name) == 'R' ? PAUSE_UNKNOWN : PAUSE_BLOCKED;
    sampled->attached_ns = sampled->paused_ns = clock_ns(CLOCK_MONOTONIC);
    sampled->shown_tid = table.threads_seen++ < THREADS_TOLD_APART ? tid : 0;
    return true;
}

bool sampled_threads_scan(struct segment *segment, uint32_t hz)
{
    struct scan scan = {segment, hz};
    /* The host may have added a filter since the last time. */
    seccomp_allows(SECCOMP_PERF);
    if (!table.list.all) {
        table.list.all =
            os_map_wiped(segment->geometry.slot_capacity * sizeof(struct sampled_thread));
        table.capacity = segment->geometry.slot_capacity;
    }
    if (!table.list.all) {
        segment->header->info.sampler = SAMPLER_REFUSED;
        return false;
    }
    for (uint32_t i = 0; i < table.list.count; i++)
        table.list.all[i].is_listed = false;
    segment->header->info.unsampled_threads = 0;
    bool is_whole = os_each_thread(take_thread, &scan);
    for (uint32_t i = 0; i < table.list.count && is_whole; i++)
        table.list.all[i].has_ended |= !table.list.all[i].is_listed;
    if (!is_whole && !table.list.count)
        segment->header->info.sampler = SAMPLER_REFUSED;
    return scan.has_found;
}

void sampled_threads_attach_writer(struct sampled_thread *sampled, const struct slot *slot)
{
    /* Of two slots with one thread id, the older belongs to a thread that is gone. */
    if (sampled->writer && (int32_t)(slot->serial - sampled->writer_serial) < 0)
        return;
    sampled->writer = &session_get()->writers[slot->index];
    sampled->writer_serial = slot->serial;
    tick_watch_samples(sampled->writer, &sampled->buffer.page->head);
}

/* Gives whether a probe could be reading the buffer. */
static bool call_off_writer(struct sampled_thread *sampled)
{
    if (sampled->writer && !tick_leave_samples(sampled->writer, &sampled->buffer.page->head))
        sampled->writer = NULL;
    return sampled->writer && os_thread_exists(sampled->tid);
}

/* Probes have no fence. The pause lets a guard that has just been set reach memory. */
static void await_guards(void)
{
    uint32_t never = 0;
    os_wait(&never, 0, 100 * NS_PER_US);
}

static void close_tap(struct sampled_thread *sampled)
{
    sample_buffer_close(&sampled->buffer,
                        sampled->writer && !tick_has_left_samples(sampled->writer));
    sampled->writer = NULL;
    sampled->tid = 0;
}

void sampled_threads_close(struct sampled_thread *sampled)
{
    if (call_off_writer(sampled))
        await_guards();
    close_tap(sampled);
}

void sampled_threads_close_all(void)
{
    bool must_wait = false;
    for (uint32_t i = 0; i < table.list.count; i++)
        must_wait |= call_off_writer(&table.list.all[i]);
    if (must_wait)
        await_guards();
    for (uint32_t i = 0; i < table.list.count; i++)
        close_tap(&table.list.all[i]);
}

void sampled_threads_forget(void)
{
    table.list.count = table.threads_seen = 0;
    table.reserved_bytes = 0;
}
