#include "core/sampler/wait_books.h"

#include "core/aggregate/sample_tree.h"
#include "core/sampler/blocked_time.h"
#include "core/sampler/sample_context.h"

/* Estimates may be this many of their steps off before that means anything. */
#define SLACK_STEPS 3
#define STEP_NS (20 * NS_PER_MS)
/* A reading takes some 20 us, so readings of all threads take 0.4% at most. */
#define REVIEW_NS NS_PER_S
#define REVIEW_NS_A_THREAD (5 * NS_PER_MS)
#define YOUNG_NS (100 * NS_PER_MS)
#define YOUNG_REVIEWS 16
/* A wait that was seen so many reviews ago no longer speaks for the thread. */
#define REVIEWS_REMEMBERED 4
/* Interrupts and a hypervisor take time that the kernel counts for nobody. */
#define NOISE_PART 20

static uint64_t owed_ns(const struct sampled_thread *thread)
{
    return excess_u64(thread->wait.time.blocked_ns, thread->wait.books.given_ns);
}

static void give(const struct target *target, struct sampled_thread *thread, uint32_t node,
                 uint64_t ns, int sign)
{
    sample_tree_change(target->segment, node, &(struct sample){.value = ns}, sign);
    thread->wait.books.given_ns += (uint64_t)sign * ns;
}

static void read_clocks(const struct target *target, struct sampled_thread *thread, uint64_t now_ns,
                        bool is_blocked)
{
    struct thread_wait *wait = &thread->wait;
    /* A thread that has been woken and has yet to get a processor looks as if it still waited. */
    if (blocked_time_read(target, thread, now_ns, is_blocked) && wait->node) {
        wait->node = 0;
        wait->was_running = true;
    }
    uint64_t doubt_ns =
        !wait->time.is_estimate
            ? UINT64_MAX
            : blocked_time_long_stay_ns() + excess_u64(wait->books.prolonged_to_ns, now_ns);
    uint64_t wrong_ns = wait->time.is_unknown
                            ? 0
                            : min_u64(min_u64(wait->books.prolonged_ns, doubt_ns),
                                      excess_u64(wait->books.given_ns, wait->time.blocked_ns));
    if (wrong_ns)
        give(target, thread, wait->books.last_node, wrong_ns, -1);
    wait->books.prolonged_ns -= wrong_ns;
    wait->books.is_current = true;
}

uint64_t wait_books_value(const struct target *target, struct sampled_thread *thread,
                          struct estimate estimate, uint64_t now_ns)
{
    const struct blocked_time *time = &thread->wait.time;
    if (time->is_unknown)
        return estimate.ns;
    read_clocks(target, thread, now_ns, true);
    uint64_t most_ns = min_u64(time->life_ns, time->blocked_ns + SLACK_STEPS * estimate.ns);
    return estimate.is_sure ? min_u64(estimate.ns, excess_u64(most_ns, thread->wait.books.given_ns))
                            : owed_ns(thread);
}

void wait_books_note_look(struct sampled_thread *thread, uint32_t node, uint64_t value_ns,
                          bool is_short)
{
    struct wait_books *books = &thread->wait.books;
    books->given_ns += value_ns;
    books->overdue_ns = excess_u64(books->overdue_ns, value_ns);
    books->last_node = node;
    books->prolonged_ns = 0;
    if (is_short) {
        books->short_node = node;
        books->short_reviews = REVIEWS_REMEMBERED;
    }
}

void wait_books_prolong(const struct target *target, struct sampled_thread *thread,
                        uint64_t from_ns, uint64_t to_ns)
{
    uint64_t ns = excess_u64(to_ns, from_ns);
    give(target, thread, thread->wait.books.last_node, ns, 1);
    thread->wait.books.prolonged_to_ns = to_ns;
    thread->wait.books.prolonged_ns += ns;
}

void wait_books_write_off(const struct target *target, const struct sampled_thread *thread,
                          uint64_t ns)
{
    struct header *header = target->segment->header;
    struct sample_context context = {0};
    if (thread)
        sample_context_read(target->segment, thread->slot, thread->tid, &context);
    bool is_idle =
        thread && load_relaxed(&header->slot_count) && (context.is_idle || !context.has_own_scope);
    *(is_idle ? &header->info.unsampled_idle_ns : &header->info.unsampled_wait_ns) += ns;
}

/* Time that looks have missed went in short waits, or else is the error of the long ones. */
static void settle(const struct target *target, struct sampled_thread *thread, uint64_t ns)
{
    struct wait_books *books = &thread->wait.books;
    uint64_t life_ns = thread->wait.time.life_ns;
    uint32_t node = books->short_node && books->short_reviews ? books->short_node
                    : ns <= SLACK_STEPS * STEP_NS             ? books->last_node
                                                              : 0;
    if (node)
        give(target, thread, node, ns, 1);
    else if (ns > excess_u64(life_ns, books->reviewed_ns) / NOISE_PART)
        wait_books_write_off(target, thread, ns);
    books->given_ns += node ? 0 : ns;
    books->reviewed_ns = life_ns;
}

void wait_books_review(const struct sampled_threads *threads, struct sampled_thread *thread,
                       uint64_t now_ns)
{
    struct wait_books *books = &thread->wait.books;
    const struct blocked_time *time = &thread->wait.time;
    /* A young thread may be woken, wait for a processor and end, all before it is seen to move. */
    books->is_current &= thread->wait.node && time->life_ns >= YOUNG_NS;
    if (now_ns < books->due_ns || (books->is_current && !books->overdue_ns))
        return;
    read_clocks(threads->target, thread, now_ns, false);
    /* Only what was owed at the last review too, since a look may yet come. A young thread is read
     * often, but has the same patience. */
    uint64_t period_ns = max_u64(REVIEW_NS, threads->count * REVIEW_NS_A_THREAD);
    if (time->life_ns >= books->reviewed_ns + period_ns) {
        settle(threads->target, thread, min_u64(books->overdue_ns, owed_ns(thread)));
        books->short_reviews -= books->short_reviews > 0;
        books->overdue_ns = owed_ns(thread);
    }
    books->due_ns = now_ns + min_u64(period_ns, time->life_ns / YOUNG_REVIEWS +
                                                    (threads->count - 1) * REVIEW_NS_A_THREAD);
}

void wait_books_close(const struct target *target, struct sampled_thread *thread, uint64_t now_ns)
{
    read_clocks(target, thread, now_ns, false);
    settle(target, thread, owed_ns(thread));
}
