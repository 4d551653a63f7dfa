#include "runtime/sampling/thread_ends.h"

#include "core/sampler/blocked_time.h"
#include "core/sampler/wait_books.h"
#include "runtime/process/os.h"

#define NOTES 128
#define TIMED_THREADS 1024
#define BEING_WRITTEN UINT32_MAX

static struct note {
    uint32_t tid; /* 0 if it is free */
    uint64_t started_ns, ended_ns, cpu_ns;
} notes[NOTES];
/* Threads that have had a timer, each at its id modulo their number. Only these are known to have
 * no seccomp filter of their own, which could kill for the reading of a CPU clock. */
static uint32_t timed[TIMED_THREADS];
static uint32_t is_on, written;
static uint64_t on_since_ns;
static RINGPROF_TLS_ uint64_t started_ns;

bool thread_ends_watch(void)
{
    return load_relaxed(&is_on) && (started_ns = clock_ns(CLOCK_MONOTONIC));
}

void thread_ends_note(void)
{
    if (!started_ns || !load_relaxed(&is_on))
        return;
    uint32_t tid = os_tid();
    struct note *note = &notes[add_relaxed(&written, 1) % NOTES];
    /* order(note): acquire, so the collector has finished reading it. */
    if (!swap_if_acq_rel(&note->tid, &(uint32_t){0}, BEING_WRITTEN))
        return;
    note->started_ns = started_ns;
    note->cpu_ns =
        load_relaxed(&timed[tid % TIMED_THREADS]) == tid ? clock_ns(CLOCK_THREAD_CPUTIME_ID) : 0;
    note->ended_ns = clock_ns(CLOCK_MONOTONIC);
    store_release(&note->tid, tid); /* order(note): release, or it could be read half-written */
}

void thread_ends_note_timer(uint32_t tid)
{
    store_relaxed(&timed[tid % TIMED_THREADS], tid);
}

/* Before the thread was found. One that could run then may have been in the run queue since its
 * start, and one that had a timer and is not there any more has been accounted for. */
static uint64_t unseen_blocked_ns(const struct sampled_thread *thread, const struct note *note)
{
    uint64_t ns = excess_u64(thread ? thread->wait.time.from_ns : note->ended_ns, note->started_ns);
    if (ns >= YOUNG_THREAD_NS || note->started_ns < on_since_ns)
        return 0;
    if (thread)
        return thread->queue.taken.is_preempted ? 0
                                                : excess_u64(ns, thread->wait.time.first_busy_ns);
    return note->cpu_ns ? 0 : blocked_time_of_brief(ns);
}

static void take(struct sampler *sampler, const struct note *note)
{
    struct sampled_thread *thread = sampled_threads_find(&sampler->threads, note->tid);
    wait_books_write_off(&sampler->target, thread, unseen_blocked_ns(thread, note));
    swap_if_relaxed(&timed[note->tid % TIMED_THREADS], &(uint32_t){note->tid}, 0);
    if (!thread)
        return;
    thread->has_ended = true;
    thread->wait.ended_ns = note->ended_ns;
    thread->wait.ended_cpu_ns = note->cpu_ns;
}

/* With no sampler, the notes are dropped. */
static void empty(struct sampler *sampler)
{
    for (struct note *note = notes; note < notes + NOTES; note++) {
        uint32_t tid = load_acquire(&note->tid); /* order(note) */
        if (!tid || tid == BEING_WRITTEN)
            continue;
        if (sampler)
            take(sampler, note);
        store_release(&note->tid, 0); /* order(note) */
    }
}

void thread_ends_switch(bool on)
{
    if (on == load_relaxed(&is_on))
        return;
    store_relaxed(&is_on, on);
    on_since_ns = clock_ns(CLOCK_MONOTONIC);
    empty(NULL);
}

void thread_ends_take(struct sampler *sampler)
{
    if (load_relaxed(&is_on))
        empty(sampler);
}
