#include "runtime/sampling/thread_ends.h"

#include "core/sampler/blocked_time.h"
#include "core/sampler/wait_books.h"
#include "runtime/process/os.h"

#define NOTES 128
#define BEING_WRITTEN UINT32_MAX

static struct note {
    uint32_t tid; /* 0 if it is free */
    uint64_t started_ns, ended_ns, cpu_ns;
} notes[NOTES];
static uint32_t is_on, written;
static RINGPROF_TLS_ uint64_t started_ns;

bool thread_ends_watch(void)
{
    return load_relaxed(&is_on) && (started_ns = clock_ns(CLOCK_MONOTONIC));
}

void thread_ends_note(void)
{
    if (!started_ns || !load_relaxed(&is_on))
        return;
    struct note *note = &notes[add_relaxed(&written, 1) % NOTES];
    /* order(note): acquire, so the collector has finished reading it. */
    if (!swap_if_acq_rel(&note->tid, &(uint32_t){0}, BEING_WRITTEN))
        return;
    note->started_ns = started_ns;
    note->cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    note->ended_ns = clock_ns(CLOCK_MONOTONIC);
    store_release(&note->tid,
                  os_tid()); /* order(note): release, or it could be read half-written */
}

void thread_ends_switch(bool on)
{
    if (on == load_relaxed(&is_on))
        return;
    store_relaxed(&is_on, on);
    thread_ends_take(NULL);
}

static void take(struct sampler *sampler, const struct note *note)
{
    struct sampled_thread *thread = sampled_threads_find(&sampler->threads, note->tid);
    uint64_t unseen_ns =
        excess_u64(thread ? thread->wait.time.from_ns : note->ended_ns, note->started_ns);
    if (unseen_ns >= YOUNG_THREAD_NS)
        return;
    if (!thread) {
        wait_books_write_off(&sampler->target, NULL, blocked_time_within(unseen_ns, note->cpu_ns));
        return;
    }
    /* One that could run when it was found may have been in the run queue since its start. */
    if (!thread->queue.taken.is_preempted)
        wait_books_write_off(&sampler->target, thread,
                             excess_u64(unseen_ns, thread->wait.time.first_busy_ns));
    thread->has_ended = true;
    thread->wait.ended_ns = note->ended_ns;
    thread->wait.ended_cpu_ns = note->cpu_ns;
}

void thread_ends_take(struct sampler *sampler)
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
