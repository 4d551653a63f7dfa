#include "runtime/record/writer.h"

#include "core/shm/span_table.h"
#include "core/util/utf8.h"
#include "runtime/process/os.h"
#include "runtime/process/signal_stack.h"
#include "runtime/record/calibrate.h"

#include <sys/prctl.h>
#include <unistd.h>

#define CALIBRATE_EVERY_CHUNKS 16
#define WAKE_EVERY_THREADS 32
#define MOST_THINNING 16

struct writer writer_sentinels[WRITER_SENTINELS] = {
    {.abi.state = WORD_ENTER}, {.abi.state = WORD_ENTER}, {.abi.state = WORD_ENTER}};

RINGPROF_TLS_ struct ringprof_writer_ *ringprof_self_ = &writer_sentinels[WRITER_UNCLAIMED].abi;
RINGPROF_TLS_ struct thread_state this_thread;

uint64_t writer_read_clock(const struct writer *writer)
{
    return writer->hardware_clock ? ringprof_ticks_()
                                  : clock_ns(CLOCK_MONOTONIC) | CLOCK_TICKS_ARE_NS;
}

void writer_put(struct writer *writer, uint64_t word)
{
    ringprof_append_(&writer->abi, writer->abi.cursor, writer_read_clock(writer), word);
}

void writer_put_group(struct writer *writer, const uint64_t *words, uint32_t count, uint64_t ticks)
{
    struct record *records = (struct record *)(uintptr_t)writer->abi.cursor;
    for (uint32_t i = 0; i < count; i++)
        writer_fill(&records[i], ticks, words[i]);
    writer_publish(writer, records + count);
}

/* A full queue would lose calls in whole stretches of time. So through its last quarter, ever fewer
 * are timed, at random, and those stand for the rest. */
static uint8_t thinning_for(const struct session *session)
{
    uint32_t capacity = session->segment.geometry.queue_capacity, last = capacity / 4;
    uint64_t used =
        excess_u64(load_relaxed(&session->segment.header->queued_chunks) + last, capacity);
    return load_relaxed(&session->exact)
               ? 0
               : (uint8_t)min_u64((used * MOST_THINNING + last - 1) / last, MOST_THINNING);
}

/* Takes the time since `paused_ticks` out of the open calls. But the start of an untimed call is
 * known by the record before it, so no reading of the clock may come between. */
static void start_chunk(struct writer *writer, struct segment *segment, uint32_t chunk,
                        uint64_t paused_ticks)
{
    uint64_t start = (uintptr_t)segment->base + chunk;
    /* Any page fault comes now, while the time is known to be ours. */
    store_relaxed((uint64_t *)segment_at(segment, chunk + BLOCK_BYTES / 2), 0);
    writer->room_end = start + CHUNK_ROOM_BYTES - CHUNK_RESERVE_BYTES;
    store_relaxed(&writer->inline_limit, writer->hardware_clock ? writer->room_end : 0);

    uint64_t dropped = load_relaxed(&writer->slot->dropped);
    if (dropped) {
        store_relaxed(&writer->slot->dropped, 0);
        ringprof_append_(&writer->abi, start, paused_ticks, dropped);
        start = writer->abi.cursor;
    }
    bool has_untimed = load_relaxed(&writer->slot->untimed.count);
    ringprof_append_(&writer->abi, start, paused_ticks,
                     has_untimed ? WORD_MARK | MARK_NOTHING : WORD_PAUSE);
    program_order();
    store_relaxed(&writer->next_chunk, 0);
    if (has_untimed)
        return;
    uint64_t resume = WORD_RESUME;
    if (writer->chunks++ % CALIBRATE_EVERY_CHUNKS == 0)
        resume = calibrate_resume(&writer->cost, writer->hardware_clock);
    writer_put(writer, resume);
}

static bool should_wait(struct session *session)
{
    if (!load_relaxed(&session->exact) || !session_is_running(session))
        return false;
    session_await_drain(session);
    return true;
}

static OUT_OF_LINE bool next_chunk(struct writer *writer, bool is_for_stall)
{
    struct session *session = session_get();
    struct segment *segment = &session->segment;
    const struct header *header = segment->header;
    writer->thinning = thinning_for(session);
    if (load_relaxed(&header->queued_chunks) >= ring_most_queued(segment, is_for_stall) &&
        !load_relaxed(&session->exact))
        return false;

    uint64_t paused_ticks = load_relaxed(&writer->slot->untimed.count) ? writer_last_ticks(writer)
                                                                       : writer_read_clock(writer);
    uint32_t position = (uint32_t)(writer->abi.cursor - (uintptr_t)segment->base);
    /* A handler may jump out from here on, so the quick path must not follow until we are done. */
    store_relaxed(&writer->abi.limit, 0);
    program_order();
    bool has_room = ring_extend(segment, position, &writer->next_chunk, is_for_stall);
    /* With nothing queued, waiting would bring no chunk back. */
    for (bool hopeful = true; !has_room && hopeful;) {
        hopeful = load_relaxed(&header->queued_chunks) != 0;
        if (!should_wait(session))
            break;
        has_room = ring_extend(segment, position, &writer->next_chunk, is_for_stall);
    }
    uint32_t queued = load_relaxed(&header->queued_chunks);
    /* order(asleep): seq_cst, so that we see the collector asleep or it sees our chunk. */
    if ((has_room ? queued >= segment->geometry.queue_capacity / WAKE_SHARE : queued != 0) &&
        load_seq_cst(&header->asleep))
        session_ring(session);
    if (!has_room)
        return false;
    writer->is_in_stall_chunk = is_for_stall;
    start_chunk(writer, segment, writer->next_chunk, paused_ticks);
    return true;
}

static bool has_room_for(const struct writer *writer, uint32_t records)
{
    return writer->abi.cursor + (records - 1) * sizeof(struct record) < writer->room_end;
}

bool writer_make_room(struct writer *writer, uint32_t records)
{
    return (has_room_for(writer, records) && !writer->is_in_stall_chunk) ||
           next_chunk(writer, false);
}

bool writer_make_stall_room(struct writer *writer, uint32_t records)
{
    return has_room_for(writer, records) || next_chunk(writer, false) || next_chunk(writer, true);
}

/* Both glibc and musl keep a thread's descriptor just above its stack. */
uintptr_t writer_stack_top(void)
{
    return this_thread.had_main_stack ? session_get()->main_stack_top : (uintptr_t)pthread_self();
}

static uintptr_t stack_top(const struct session *session, uint32_t tid)
{
    if (!this_thread.is_forked)
        this_thread.had_main_stack = (pid_t)tid == session->pid;
    return writer_stack_top();
}

void writer_hold(struct writer *writer)
{
    program_order();
    this_thread.held = writer;
    program_order();
}

bool writer_end_claim(struct writer *writer)
{
    struct ringprof_writer_ *expected = &writer_sentinels[WRITER_CLAIMING].abi;
    program_order();
    bool is_ours = swap_if_relaxed(&ringprof_self_, &expected, &writer->abi);
    writer_hold(NULL);
    return is_ours;
}

uint32_t writer_tid(void)
{
    /* The child of a vfork must not leave its id behind. */
    if (!this_thread.tid && getpid() == session_get()->pid)
        this_thread.tid = os_tid();
    return this_thread.tid;
}

static void describe(struct slot *slot, const struct session *session)
{
    static const char fiber_label[LABEL_BYTES] = "fiber";
    char kernel_name[16] = "";
    int saved = errno;
    prctl(PR_GET_NAME, kernel_name);
    errno = saved;
    slot->is_fiber = this_thread.fiber != NULL;
    copy_shared(slot->kernel_name, kernel_name, sizeof kernel_name);
    copy_shared(slot->label, slot->is_fiber ? fiber_label : this_thread.label, LABEL_BYTES);
    store_relaxed(&slot->carrier, writer_tid());
    slot->tid = slot->is_fiber ? 0 : writer_tid();
    slot->stack_top =
        slot->is_fiber ? STACK_TOP_UNKNOWN : word_of_stack(stack_top(session, slot->tid));
}

static struct writer *borrow(struct session *session, uint64_t word)
{
    struct segment *segment = &session->segment;
    struct slot *slot = slot_at(segment, segment_pop(segment, &segment->header->idle_fibers));
    if (!slot)
        return NULL;
    struct writer *writer = &session->writers[slot->index];
    writer_hold(writer);
    store_relaxed(&writer->abi.state, word);
    store_relaxed(&slot->carrier, writer_tid());
    store_release(&writer->fiber_phase, FIBER_RUNNING); /* order(fiber) */
    writer_is_usable(writer);
    return writer;
}

static struct writer *claim(struct session *session, uint64_t word)
{
    struct segment *segment = &session->segment;
    /* The last quarter of the slots is for threads. */
    if (this_thread.fiber &&
        load_relaxed(&segment->header->fiber_slots) >= segment->geometry.slot_capacity / 4 * 3)
        return NULL;
    /* The child of a vfork runs on its parent's thread, under an id that will soon be gone. */
    struct slot *slot =
        slot_may_claim(segment) && getpid() == session->pid ? slot_claim(segment) : NULL;
    if (!slot)
        return NULL;
    describe(slot, session);
    signal_stack_give();
    session_end_doze();
    add_relaxed(&segment->header->fiber_slots, slot->is_fiber);

    /* Field by field, since the collector may be recalling this writer's limit. */
    struct writer *writer = &session->writers[slot->index];
    writer_hold(writer);
    store_relaxed(&writer->fiber_phase, FIBER_RUNNING);
    store_relaxed(&writer->abi.state, word);
    store_relaxed(&writer->abi.head, &slot->head);
    store_relaxed(&writer->abi.coarse_clock, load_relaxed(&session->coarse_clock));
    store_relaxed(&writer->abi.sample_head, &writer->abi.zero);
    writer->slot = slot;
    writer->stack_top = slot->is_fiber ? 0 : writer_stack_top();
    writer->abi.untimed = &slot->untimed.count;
    writer->abi.tallies = NULL;
    writer->has_missed_tick = writer->is_in_stall_chunk = false;
    writer->abi.tick = writer->current_span = writer->current_span_told = 0;
    writer->begun = writer->begun_excess = writer->lost_depth = writer->chunks =
        writer->next_chunk = writer->thinning = 0;
    writer->forgiven_ends = this_thread.is_forked ? this_thread.begun_at_fork : 0;
    writer->cost = (struct probe_cost){0, 0};
    writer->abi.random =
        (clock_ns(CLOCK_MONOTONIC) + slot->index) * UINT64_C(0x9e3779b97f4a7c16) | 1;
    writer->epoch = load_relaxed(&session->epoch);
    writer->hardware_clock = load_relaxed(&session->hardware_clock);
    slot_go_live(segment, slot, clock_pair_now(writer->hardware_clock));
    /* The collector has to find ended threads before their slots run out. */
    if (load_relaxed(&segment->header->serial) % WAKE_EVERY_THREADS == 0)
        session_ring(session);
    start_chunk(writer, segment, ring_head(segment, slot), writer_read_clock(writer));
    return writer;
}

/* In one step, or a signal handler could take a slot in between and lose it to us. */
static bool begin_claim(void)
{
    struct ringprof_writer_ *expected = &writer_sentinels[WRITER_UNCLAIMED].abi;
    return session_is_running(session_get()) &&
           swap_if_relaxed(&ringprof_self_, &expected, &writer_sentinels[WRITER_CLAIMING].abi);
}

static OUT_OF_LINE struct writer *first_probe(uint64_t word)
{
    struct session *session = session_pin();
    struct writer *writer = NULL;
    if (session) {
        writer = this_thread.fiber ? borrow(session, word) : NULL;
        writer = writer ? writer : claim(session, word);
        if (!writer && add_relaxed(&session->segment.header->ringless_calls, 1) % 1024 == 1)
            session_ring(session);
        session_unpin(session);
    }
    return writer_end_claim(writer ? writer : &writer_sentinels[WRITER_UNCLAIMED]) ? writer : NULL;
}

/* A handler has jumped out of a change of chunk, between any two stores. The ring goes on from
 * what was published. */
static OUT_OF_LINE void recover(struct writer *writer, const struct segment *segment)
{
    uint32_t head = ring_head(segment, writer->slot);
    store_relaxed(&writer->abi.cursor, (uintptr_t)segment->base + head);
    writer->room_end =
        (uintptr_t)segment->base + ring_chunk_of(head) + CHUNK_ROOM_BYTES - CHUNK_RESERVE_BYTES;
    program_order();
    if (ring_chunk_of(head) == writer->next_chunk)
        store_relaxed(&writer->next_chunk, 0);
}

bool writer_is_usable(struct writer *writer)
{
    const struct session *session = session_get();
    /* A fork from a handler may have wiped the writer just before its guard was set. */
    if (!session_is_running(session) || !writer->slot) {
        store_relaxed(&writer->inline_limit, 0);
        return false;
    }
    signal_stack_give();
    session_end_doze();
    if (unlikely(writer->next_chunk))
        recover(writer, &session->segment);
    if (unlikely(writer->epoch != load_relaxed(&session->epoch))) {
        /* The collector closed our open calls when it started again. */
        writer->epoch = load_relaxed(&session->epoch);
        writer->current_span = 0;
        writer->forgiven_ends += writer->begun + writer->begun_excess;
        writer->begun = writer->begun_excess = writer->lost_depth = 0;
        store_relaxed(&writer->slot->untimed.count, 0);
    }
    if (unlikely(writer->thinning))
        writer->thinning = thinning_for(session);
    if (unlikely(writer->hardware_clock != load_relaxed(&session->hardware_clock))) {
        writer->hardware_clock = !writer->hardware_clock;
        writer->cost = (struct probe_cost){0, 0};
        writer->chunks = 0;
    }
    store_relaxed(&writer->inline_limit, writer->hardware_clock ? writer->room_end : 0);
    return true;
}

/* A signal handler that jumps out of the probe it interrupted leaves the guard set. A handler that
 * is still running is further down the stack, or on a signal stack. */
static bool was_jumped_out_of(const struct writer *writer, uint64_t guard, uint64_t word)
{
    return session_is_running(session_get()) &&
           (word_rise(guard, word) == 0 ||
            word_proves_left(guard, word, writer->slot->stack_top)) &&
           !os_on_signal_stack();
}

struct writer *writer_acquire(uint64_t word, uint64_t *state)
{
    *state = 0;
    if (unlikely(writer_self() == &writer_sentinels[WRITER_UNCLAIMED]) && begin_claim())
        return first_probe(word);
    /* Read again, since a handler may just have taken the slot for us. */
    program_order();
    struct writer *writer = writer_self();
    *state = load_relaxed(&writer->abi.state);
    if (unlikely(*state & WORD_KIND_MASK)) {
        uint64_t guard = *state;
        *state = 0;
        if (writer_is_sentinel(writer) || !was_jumped_out_of(writer, guard, word))
            return NULL;
    }
    ringprof_state_(&writer->abi, word);
    if (likely(writer_is_usable(writer)))
        return writer;
    writer_release(writer, *state);
    return NULL;
}

void writer_count(struct writer *writer, uint32_t name)
{
    struct segment *segment = &session_get()->segment;
    struct call_counter *counter = slot_counter(segment, writer->slot, name);
    if (unlikely(!counter))
        counter = slot_make_counter(segment, writer->slot, name);
    char *first = writer->abi.tallies ? NULL : (char *)slot_make_counter(segment, writer->slot, 0);
    if (first)
        writer->abi.tallies = first - (WORD_LATE | WORD_ENTER) / WORD_ENTER;
    if (likely(counter))
        bump_owned(&counter->untimed);
    else
        add_relaxed(&segment_name(segment, name)->untimed_by_probes, 1);
}

bool writer_draws_one_in(struct writer *writer, uint32_t count)
{
    return (writer_random(writer) >> 32) * count >> 32 == 0;
}

void writer_count_unguarded(uint32_t name)
{
    struct session *session =
        writer_self() == &writer_sentinels[WRITER_NEVER] ? NULL : session_pin();
    if (!session)
        return;
    add_relaxed(&segment_name(&session->segment, name)->untimed_by_probes, 1);
    session_unpin(session);
}

/* In the thread's own counter. False unless it has one already, and is in no probe. */
HOT_INLINE bool count_quickly(uint32_t name)
{
    struct writer *writer = writer_self();
    uint64_t state = load_relaxed(&writer->abi.state);
    if (unlikely(state & WORD_KIND_MASK))
        return false;
    ringprof_state_(&writer->abi, ringprof_stack_() | WORD_ENTER);
    uint64_t *counter = writer_counter(writer, name);
    if (likely(counter))
        bump_owned(counter);
    ringprof_state_(&writer->abi, state);
    return counter;
}

void writer_count_anywhere(uint32_t name)
{
    uint64_t state, word = ringprof_stack_() | WORD_ENTER;
    struct writer *writer;
    if (likely(count_quickly(name)))
        return;
    if (!(writer = writer_acquire(word, &state))) {
        writer_count_unguarded(name);
        return;
    }
    writer_count(writer, name);
    writer_release(writer, state);
}

bool writer_forgives_end(void)
{
    if (writer_self() != &writer_sentinels[WRITER_UNCLAIMED] || !this_thread.begun_at_fork)
        return false;
    this_thread.begun_at_fork--;
    return true;
}

void writer_set_label(const char *label)
{
    size_t length = label ? utf8_clip(label, strnlen(label, LABEL_BYTES), LABEL_BYTES - 1) : 0;
    for (size_t i = 0; i < LABEL_BYTES; i++)
        this_thread.label[i] = (char)(i < length ? label[i] : 0);
    const struct writer *writer = this_thread.fiber ? this_thread.stack_writer : writer_self();
    struct session *session = writer_is_sentinel(writer) ? NULL : session_pin();
    if (!session)
        return;
    copy_shared(writer->slot->label, this_thread.label, sizeof this_thread.label);
    session_unpin(session);
}

void writer_tell_current_span(struct writer *writer, enum mark mark, uint64_t ticks)
{
    uint64_t span = writer->current_span;
    if (span & WRITER_SHED_SPAN &&
        !span_make_known(&session_get()->segment, span & ~WRITER_SHED_SPAN))
        span = 0;
    ringprof_append_(&writer->abi, writer->abi.cursor, ticks,
                     span << WORD_NAME_SHIFT | WORD_MARK | mark);
    writer->current_span_told = writer->current_span;
}
