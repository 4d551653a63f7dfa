#include "core/sampler/wait_books.h"

#include "core/aggregate/sample_tree.h"
#include "core/sampler/sample_context.h"

/* Estimates may be this many of their steps off before that means anything. */
#define SLACK_STEPS 3
#define STEP_NS (20 * NS_PER_MS)
/* A reading takes some 20 us, so readings of all threads take 0.4% at most. */
#define REVIEW_NS NS_PER_S
#define REVIEW_NS_A_THREAD (5 * NS_PER_MS)
#define LONGEST_QUEUE_NS (500 * NS_PER_MS)
#define YOUNG_NS (100 * NS_PER_MS)
#define YOUNG_REVIEWS 4
#define YOUNG_REMEMBERED 16
/* A wait that was seen so many reviews ago no longer speaks for the thread. */
#define REVIEWS_REMEMBERED 4
/* Interrupts and a hypervisor take time that the kernel counts for nobody. */
#define NOISE_PART 20

/* Of recent threads up to their first reading. It speaks for one that ends before that. */
static struct {
    double life_ns, blocked_ns;
} young = {STEP_NS};

static uint64_t owed_ns(const struct wait_books *books)
{
    return excess_u64(books->blocked_ns, books->given_ns);
}

/* What a thread that has ended did since the last reading is taken to be as before. */
static void read_clocks(const struct target *target, struct sampled_thread *thread, uint64_t now_ns,
                        bool may_be_queued)
{
    struct wait_books *books = &thread->wait.books;
    struct thread_times times;
    char name[PROC_NAME_BYTES];
    uint64_t life_ns = excess_u64(now_ns, thread->attached_ns),
             passed_ns = excess_u64(life_ns, books->life_ns), before_ns = books->blocked_ns;
    if (!passed_ns || books->is_blind)
        return;
    if (!thread->has_ended && proc_thread_times(target->pid, thread->tid, &times)) {
        books->blocked_ns =
            excess_u64(life_ns, excess_u64(times.cpu_ns + times.queued_ns, books->first_busy_ns));
        /* The kernel counts time in the run queue only when it is over. */
        bool may_run = may_be_queued && proc_thread_state(target->pid, thread->tid, name) == 'R';
        if (may_run && thread->wait.node) {
            thread->wait.node = 0;
            thread->wait.was_running = true;
            books->share = 0;
        }
        if (may_run)
            books->blocked_ns =
                max_u64(excess_u64(books->blocked_ns, LONGEST_QUEUE_NS),
                        min_u64(books->blocked_ns,
                                before_ns + round_u64((double)books->share * (double)passed_ns)));
        books->share = (float)excess_u64(books->blocked_ns, before_ns) / (float)passed_ns;
        if (!books->life_ns && life_ns < SLACK_STEPS * STEP_NS) {
            young.life_ns += (double)life_ns - young.life_ns / YOUNG_REMEMBERED;
            young.blocked_ns += (double)books->blocked_ns - young.blocked_ns / YOUNG_REMEMBERED;
        }
        /* A thread that has been woken and has yet to get a processor looks as if it still waited.
         */
        uint64_t wrong_ns =
            min_u64(min_u64(books->prolonged_ns, excess_u64(times.queued_ns, books->queued_ns)),
                    excess_u64(books->given_ns, books->blocked_ns));
        if (wrong_ns)
            sample_tree_change(target->segment, books->last_node,
                               &(struct sample){.value = wrong_ns}, -1);
        books->given_ns -= wrong_ns;
        books->prolonged_ns -= wrong_ns;
        books->queued_ns = times.queued_ns;
    } else {
        books->share = books->life_ns > STEP_NS
                           ? books->share
                           : (float)((young.blocked_ns + (double)books->blocked_ns) /
                                     (young.life_ns + (double)books->life_ns));
        books->blocked_ns += min_u64(round_u64((double)books->share * (double)passed_ns),
                                     excess_u64(passed_ns, books->sampled_ns));
    }
    books->life_ns = life_ns;
    books->sampled_ns = 0;
    books->is_current = true;
}

uint64_t wait_books_value(const struct target *target, struct sampled_thread *thread,
                          struct estimate estimate, uint64_t now_ns)
{
    const struct wait_books *books = &thread->wait.books;
    if (books->is_blind)
        return estimate.ns;
    read_clocks(target, thread, now_ns, false);
    uint64_t most_ns = min_u64(books->life_ns, books->blocked_ns + SLACK_STEPS * estimate.ns);
    return estimate.is_sure ? min_u64(estimate.ns, excess_u64(most_ns, books->given_ns))
                            : owed_ns(books);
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

static void give(const struct target *target, struct sampled_thread *thread, uint32_t node,
                 uint64_t ns)
{
    ((struct sample_tree_node *)segment_at(target->segment, node))->value += ns;
    thread->wait.books.given_ns += ns;
}

void wait_books_prolong(const struct target *target, struct sampled_thread *thread, uint64_t ns)
{
    give(target, thread, thread->wait.books.last_node, ns);
    thread->wait.books.prolonged_ns += ns;
}

static void write_off(const struct target *target, struct sampled_thread *thread, uint64_t ns)
{
    struct header *header = target->segment->header;
    struct sample_context context;
    sample_context_read(target->segment, thread->slot, thread->tid, &context);
    bool is_idle = load_relaxed(&header->slot_count) && (context.is_idle || !context.has_own_scope);
    *(is_idle ? &header->info.unsampled_idle_ns : &header->info.unsampled_wait_ns) += ns;
    thread->wait.books.given_ns += ns;
}

/* Time that looks have missed went in short waits, or else is the error of the long ones. */
static void settle(const struct target *target, struct sampled_thread *thread, uint64_t ns)
{
    struct wait_books *books = &thread->wait.books;
    uint64_t noise_ns = excess_u64(books->life_ns, books->reviewed_ns) / NOISE_PART;
    if (books->short_node && books->short_reviews)
        give(target, thread, books->short_node, ns);
    else if (books->last_node && ns <= SLACK_STEPS * STEP_NS)
        give(target, thread, books->last_node, ns);
    else if (ns > noise_ns)
        write_off(target, thread, ns);
    else
        books->given_ns += ns;
    books->reviewed_ns = books->life_ns;
}

void wait_books_review(const struct sampled_threads *threads, struct sampled_thread *thread,
                       uint64_t now_ns)
{
    struct wait_books *books = &thread->wait.books;
    /* A young thread may be woken, wait for a processor and end, all before it is seen to move. */
    books->is_current &= thread->wait.node && books->life_ns >= YOUNG_NS;
    if (now_ns < books->due_ns || (books->is_current && !books->overdue_ns))
        return;
    read_clocks(threads->target, thread, now_ns, true);
    /* Only what was owed at the last review too, since a look may yet come. A young thread is read
     * often, but has the same patience. */
    uint64_t period_ns = max_u64(REVIEW_NS, threads->count * REVIEW_NS_A_THREAD);
    if (books->life_ns >= books->reviewed_ns + period_ns) {
        settle(threads->target, thread, min_u64(books->overdue_ns, owed_ns(books)));
        books->short_reviews -= books->short_reviews > 0;
        books->overdue_ns = owed_ns(books);
    }
    books->due_ns = now_ns + min_u64(period_ns, books->life_ns / YOUNG_REVIEWS +
                                                    (threads->count - 1) * REVIEW_NS_A_THREAD);
}

void wait_books_close(const struct target *target, struct sampled_thread *thread, uint64_t now_ns)
{
    read_clocks(target, thread, now_ns, true);
    settle(target, thread, owed_ns(&thread->wait.books));
}
