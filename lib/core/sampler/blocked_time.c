#include "core/sampler/blocked_time.h"

#include "core/sampler/run_queue.h"

/* A stay is one wait in the run queue. From so many on, their mean says how long the next may be:
 * seldom more than a few times that. */
#define TELLING_STAYS 8
#define LONG_STAY 4
#define LONGEST_STAY_NS (500 * NS_PER_MS)
#define BRIEF_NS (60 * NS_PER_MS)
/* Sums over young threads lose this part with each reading. */
#define YOUNG_REMEMBERED 128

/* Of recent threads while they were young. It speaks for one that ends before it says much. */
static struct {
    double life_ns;
    double asleep_ns; /* the part of that which ended with a reading of a blocked thread */
    double cpu_ns, queued_ns, turns;
} young = {NS_PER_MS, .turns = 1};

static void learn(double *sum, uint64_t more)
{
    *sum += (double)more - *sum / YOUNG_REMEMBERED;
}

uint64_t blocked_time_long_stay_ns(void)
{
    return round_u64(LONG_STAY * young.queued_ns / max_double(young.turns, 1));
}

uint64_t blocked_time_of_brief(uint64_t life_ns)
{
    return round_u64((double)life_ns * young.asleep_ns / max_double(young.life_ns, 1));
}

/* The kernel counts a stay only when it is over. So if the thread is in the run queue now, what
 * seems to be blocked time may be that stay. */
static uint64_t without_present_stay(const struct blocked_time *before, uint64_t passed_ns,
                                     struct thread_times times, uint64_t blocked_ns)
{
    uint64_t turns = excess_u64(times.turns, before->times.turns);
    uint64_t stay_ns =
        turns && times.turns >= TELLING_STAYS
            ? 2 * max_u64(excess_u64(times.queued_ns, before->times.queued_ns) / turns,
                          times.queued_ns / times.turns)
            : LONGEST_STAY_NS;
    uint64_t likely_ns = before->blocked_ns + round_u64((double)before->share * (double)passed_ns);
    return max_u64(excess_u64(blocked_ns, stay_ns), min_u64(blocked_ns, likely_ns));
}

static void take_reading(struct blocked_time *time, uint64_t life_ns, struct thread_times times,
                         bool may_run, bool has_ended)
{
    uint64_t passed_ns = life_ns - time->life_ns, before_ns = time->blocked_ns;
    uint64_t blocked_ns =
        excess_u64(life_ns, excess_u64(times.cpu_ns + times.queued_ns, time->first_busy_ns));
    time->blocked_ns =
        may_run ? without_present_stay(time, passed_ns, times, blocked_ns) : blocked_ns;
    time->share = (float)excess_u64(time->blocked_ns, before_ns) / (float)passed_ns;
    if (life_ns < BRIEF_NS && !has_ended) {
        learn(&young.life_ns, passed_ns);
        learn(&young.asleep_ns, may_run ? 0 : passed_ns);
        learn(&young.cpu_ns, times.cpu_ns);
        learn(&young.queued_ns,
              excess_u64(life_ns + time->first_busy_ns, times.cpu_ns + time->blocked_ns));
        learn(&young.turns, times.turns);
    }
    time->times = times;
}

/* What is known puts the thread's blocked time between two bounds. With processors to spare they
 * are close together; on a crowded machine, what is likely decides. */
static uint64_t estimate_at_end(const struct sampled_thread *thread, uint64_t life_ns)
{
    const struct blocked_time *time = &thread->wait.time;
    uint64_t passed_ns = life_ns - time->life_ns, doubt_ns = UINT64_MAX;
    uint64_t most_ns = time->blocked_ns + excess_u64(passed_ns, time->sampled_ns);
    uint64_t likely_ns =
        time->life_ns < BRIEF_NS
            ? max_u64(blocked_time_of_brief(life_ns), time->blocked_ns)
            : time->blocked_ns + round_u64((double)time->share * (double)passed_ns);
    double queued_for_cpu =
        (young.queued_ns / YOUNG_REMEMBERED +
         (double)max_u64(time->times.queued_ns, thread->queue.taken.preempted_ns)) /
        (young.cpu_ns / YOUNG_REMEMBERED + (double)time->times.cpu_ns + NS_PER_MS);
    uint64_t stay_ns = round_u64((double)blocked_time_long_stay_ns() * (1 + queued_for_cpu));
    if (run_queue_has_whole_life(thread, time->from_ns + life_ns)) {
        most_ns = run_queue_blocked_ns(thread);
        doubt_ns = run_queue_unread_wake_ups(thread) * stay_ns;
    } else if (thread->wait.ended_cpu_ns) {
        uint64_t cpu_ns = excess_u64(thread->wait.ended_cpu_ns, time->times.cpu_ns);
        most_ns = time->blocked_ns + excess_u64(passed_ns, cpu_ns);
        doubt_ns = round_u64(2 * queued_for_cpu * (double)cpu_ns) + stay_ns;
    }
    return min_u64(most_ns, max_u64(likely_ns, excess_u64(most_ns, doubt_ns)));
}

bool blocked_time_read(const struct target *target, struct sampled_thread *thread, uint64_t now_ns,
                       bool is_blocked)
{
    struct blocked_time *time = &thread->wait.time;
    struct thread_times times;
    char name[PROC_NAME_BYTES];
    uint64_t life_ns = excess_u64(now_ns, time->from_ns);
    if (life_ns <= time->life_ns || time->is_unknown)
        return false;
    /* A process that has ended keeps its counts until its parent has waited for it. */
    bool is_read = proc_thread_times(target->pid, thread->tid, &times);
    int state = is_read && !is_blocked && !thread->has_ended
                    ? proc_thread_state(target->pid, thread->tid, name)
                    : 'S';
    if (!state) {
        thread->has_ended = true;
        return false;
    }
    if (is_read)
        take_reading(time, life_ns, times, state == 'R', thread->has_ended);
    else
        time->blocked_ns = estimate_at_end(thread, life_ns);
    time->is_estimate = !is_read;
    time->life_ns = life_ns;
    time->sampled_ns = 0;
    return state == 'R';
}
