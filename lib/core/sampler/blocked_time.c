#include "core/sampler/blocked_time.h"

#include "core/sampler/run_queue.h"

#define LONGEST_QUEUE_NS (500 * NS_PER_MS)
/* From so many stays in the run queue on, their mean says how long the present one may be. */
#define TELLING_TURNS 8
#define BRIEF_NS (60 * NS_PER_MS)
/* Sums over young threads lose this part with each reading. */
#define YOUNG_REMEMBERED 32

/* Of recent threads while they were young. It speaks for one that ends before it says much. */
static struct {
    double life_ns, blocked_ns, cpu_ns;
    double asleep_ns; /* the part of `life_ns` that ended with a reading of a blocked thread */
} young = {BRIEF_NS / 3, 0, BRIEF_NS / 3};

static void learn(double *sum, uint64_t ns)
{
    *sum += (double)ns - *sum / YOUNG_REMEMBERED;
}

/* Time in the run queue goes with CPU time, to within a factor of two. On a machine with processors
 * to spare that settles it; on a crowded one, `likely_ns` does. */
static uint64_t less_busy(uint64_t life_ns, uint64_t cpu_ns, double queued_for_cpu,
                          double likely_ns)
{
    uint64_t queued_ns = round_u64((double)cpu_ns * max_double(queued_for_cpu, 0));
    return max_u64(
        excess_u64(life_ns, cpu_ns + 2 * queued_ns),
        min_u64(excess_u64(life_ns, cpu_ns + queued_ns / 2), round_u64(max_double(likely_ns, 0))));
}

static double young_queued_for_cpu(void)
{
    return (young.life_ns - young.blocked_ns) / max_double(young.cpu_ns, 1) - 1;
}

uint64_t blocked_time_within(uint64_t life_ns, uint64_t cpu_ns)
{
    return less_busy(life_ns, cpu_ns, young_queued_for_cpu(),
                     (double)life_ns * young.asleep_ns / young.life_ns);
}

/* The kernel counts a stay in the run queue only when it is over. So if the thread is there now,
 * what seems to be blocked time may be that stay. */
static uint64_t without_present_stay(const struct blocked_time *before, uint64_t passed_ns,
                                     struct thread_times times, uint64_t blocked_ns)
{
    uint64_t turns = excess_u64(times.turns, before->times.turns);
    uint64_t stay_ns =
        turns && times.turns >= TELLING_TURNS
            ? 2 * max_u64(excess_u64(times.queued_ns, before->times.queued_ns) / turns,
                          times.queued_ns / times.turns)
            : LONGEST_QUEUE_NS;
    uint64_t likely_ns = before->blocked_ns + round_u64((double)before->share * (double)passed_ns);
    return max_u64(excess_u64(blocked_ns, stay_ns), min_u64(blocked_ns, likely_ns));
}

static void take_reading(struct blocked_time *time, uint64_t life_ns, struct thread_times times,
                         bool may_run)
{
    uint64_t passed_ns = life_ns - time->life_ns, before_ns = time->blocked_ns;
    uint64_t blocked_ns =
        excess_u64(life_ns, excess_u64(times.cpu_ns + times.queued_ns, time->first_busy_ns));
    time->blocked_ns =
        may_run ? without_present_stay(time, passed_ns, times, blocked_ns) : blocked_ns;
    time->share = (float)excess_u64(time->blocked_ns, before_ns) / (float)passed_ns;
    if (life_ns < BRIEF_NS) {
        learn(&young.life_ns, passed_ns);
        learn(&young.asleep_ns, may_run ? 0 : passed_ns);
        learn(&young.blocked_ns, excess_u64(time->blocked_ns, before_ns));
        learn(&young.cpu_ns, excess_u64(times.cpu_ns, time->times.cpu_ns));
    }
    time->times = times;
}

static uint64_t estimate_at_end(const struct sampled_thread *thread, uint64_t life_ns)
{
    const struct blocked_time *time = &thread->wait.time;
    uint64_t passed_ns = life_ns - time->life_ns;
    if (run_queue_has_whole_life(thread, time->from_ns + life_ns))
        return run_queue_blocked_ns(thread);
    uint64_t cpu_ns = excess_u64(thread->wait.ended_cpu_ns, time->times.cpu_ns);
    if (thread->wait.ended_cpu_ns && time->life_ns < BRIEF_NS)
        return time->blocked_ns + less_busy(passed_ns, cpu_ns, young_queued_for_cpu(),
                                            (double)life_ns * young.asleep_ns / young.life_ns -
                                                (double)time->blocked_ns);
    if (thread->wait.ended_cpu_ns)
        return time->blocked_ns +
               less_busy(passed_ns, cpu_ns,
                         (double)time->times.queued_ns / (double)max_u64(time->times.cpu_ns, 1),
                         (double)time->share * (double)passed_ns);
    double share = time->life_ns > BRIEF_NS ? time->share
                                            : (young.blocked_ns + (double)time->blocked_ns) /
                                                  (young.life_ns + (double)time->life_ns);
    return time->blocked_ns +
           min_u64(round_u64(share * (double)passed_ns), excess_u64(passed_ns, time->sampled_ns));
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
    char state = is_read && !is_blocked && !thread->has_ended
                     ? proc_thread_state(target->pid, thread->tid, name)
                     : 'S';
    if (!state) {
        thread->has_ended = true;
        return false;
    }
    if (is_read)
        take_reading(time, life_ns, times, state == 'R');
    else
        time->blocked_ns = estimate_at_end(thread, life_ns);
    time->is_estimate = !is_read;
    time->life_ns = life_ns;
    time->sampled_ns = 0;
    return state == 'R';
}
