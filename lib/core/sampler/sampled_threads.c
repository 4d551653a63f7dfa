#include "core/sampler/sampled_threads.h"

#include "core/sampler/thread_buffers.h"
#include "core/util/pages.h"

/* Later threads merge by name, or a server that keeps making them would fill the cap. */
#define THREADS_TOLD_APART 512
#define MERGED_NAMES 256

struct sampled_thread *sampled_threads_find(const struct sampled_threads *threads, uint32_t tid)
{
    for (uint32_t i = 0; i < threads->count; i++) {
        if (threads->all[i].tid == tid)
            return &threads->all[i];
    }
    return NULL;
}

uint32_t sampled_threads_name(struct sampled_threads *threads, const struct sampled_thread *thread,
                              const char *name)
{
    char merged[LABEL_BYTES];
    size_t length = 0;
    if (thread->shown_tid)
        return target_name(threads->target, name, strlen(name));
    for (const char *at = name; *at && length < sizeof merged; at++) {
        size_t digits = strspn(at, "0123456789");
        merged[length++] = (char)(digits ? '#' : *at);
        at += digits ? digits - 1 : 0;
    }
    const uint32_t *count = &threads->target->segment->header->name_count;
    uint32_t before = load_relaxed(count), id = threads->merged_names < MERGED_NAMES
                                                    ? target_name(threads->target, merged, length)
                                                    : NAME_OTHER;
    threads->merged_names += id >= before;
    return id;
}

/* What the kernel has not counted of its life so far went in the state that it is in now. */
static void start_counting(const struct sampled_threads *threads, struct sampled_thread *thread,
                           struct thread_times times)
{
    struct birth birth = threads->births[thread->tid % BIRTHS_KEPT];
    bool is_new = birth.tid == thread->tid && birth.ns + YOUNG_THREAD_NS > thread->attached_ns;
    uint64_t busy_ns = times.cpu_ns + times.queued_ns;
    thread->wait = (struct thread_wait){
        .time = {is_new ? birth.ns : thread->attached_ns, is_new ? 0 : busy_ns, .times = times}};
    thread->queue = (struct run_queue){
        .taken = {.out_ns = min_u64(is_new ? birth.ns + busy_ns : UINT64_MAX, thread->attached_ns),
                  .is_preempted = thread->pause != PAUSE_BLOCKED},
        .queued_ns = times.queued_ns,
        .is_whole = thread->buffer.is_perf && thread->queue.is_whole,
        .read_ns = thread->attached_ns,
        .cpu_ns = times.cpu_ns};
}

struct scan {
    struct sampled_threads *threads;
    bool has_found;
    uint32_t starting; /* of the threads that cannot be sampled */
};

static bool take_thread(uint32_t tid, void *context)
{
    struct scan *scan = context;
    struct sampled_threads *threads = scan->threads;
    struct sampled_thread *thread = sampled_threads_find(threads, tid);
    char name[PROC_NAME_BYTES];
    if (thread)
        thread->is_listed = true;
    int state = thread ? 0 : proc_thread_state(threads->target->pid, tid, name);
    if (!state)
        return true;
    struct thread_times times;
    bool has_times = proc_thread_times(threads->target->pid, tid, &times);
    thread = sampled_threads_find(threads, 0);
    if (!thread && threads->count < threads->capacity)
        thread = &threads->all[threads->count++];
    if (!thread || !thread_buffers_open(threads, thread, tid, times.cpu_ns, state == 'R')) {
        threads->target->segment->header->info.unsampled_threads += threads->error != -ESRCH;
        scan->starting += threads->error == -EAGAIN && times.cpu_ns < NS_PER_MS && state != 'S';
        return true;
    }
    thread->is_listed = thread->name_is_old = scan->has_found = true;
    thread->last_node = 0;
    thread->slot = NULL;
    thread->attached_ns = thread->sampled_ns = thread->paused_ns;
    start_counting(threads, thread, times);
    thread->wait.time.is_unknown = !has_times;
    thread->shown_tid = threads->threads_seen++ < THREADS_TOLD_APART ? tid : 0;
    thread->name = sampled_threads_name(threads, thread, name);
    return true;
}

bool sampled_threads_scan(struct sampled_threads *threads)
{
    struct scan scan = {threads};
    struct process_info *info = &threads->target->segment->header->info;
    if (!threads->all) {
        threads->capacity = threads->target->segment->geometry.slot_capacity;
        threads->all = pages_map(threads->capacity * sizeof *threads->all);
    }
    if (!threads->all) {
        info->sampler = SAMPLER_REFUSED;
        return false;
    }
    for (uint32_t i = 0; i < threads->count; i++)
        threads->all[i].is_listed = false;
    uint64_t before = info->unsampled_threads;
    info->unsampled_threads = 0;
    bool is_whole = proc_each_thread(threads->target->pid, take_thread, &scan);
    bool is_gone = !is_whole && threads->target->pid && (errno == ENOENT || errno == ESRCH);
    for (uint32_t i = 0; i < threads->count && (is_whole || is_gone); i++)
        threads->all[i].has_ended |= !threads->all[i].is_listed;
    /* A thread blocks all signals while it starts, so it gets a second try. */
    scan.has_found |= info->unsampled_threads > before;
    info->most_unsampled_threads = max_u64(
        info->most_unsampled_threads, min_u64(before, info->unsampled_threads - scan.starting));
    if (!is_whole && !threads->count)
        info->sampler = SAMPLER_REFUSED;
    return scan.has_found;
}

void sampled_threads_free(struct sampled_threads *threads)
{
    if (threads->all)
        munmap(threads->all, threads->capacity * sizeof *threads->all);
    *threads =
        (struct sampled_threads){threads->target, threads->open_timer, threads->close_buffers};
}
