#include "runtime/record/probe_slow.h"

#include "runtime/process/os.h"
#include "runtime/record/names.h"
#include "runtime/record/untimed_stack.h"
#include "runtime/record/writer.h"

#include <ringprof/ringprof.h>

_Static_assert(RINGPROF_KIND_ == WORD_KIND_MASK && RINGPROF_KIND_STEP_ == WORD_ENTER &&
                   RINGPROF_GATE_SHED_ == WORD_LATE,
               "the header and the core agree on a word");
_Static_assert(sizeof(struct ringprof_record_) == sizeof(struct record) &&
                   RINGPROF_UNTIMED_DEPTH_ == UNTIMED_FIRST_DEPTH &&
                   RINGPROF_DEPTH_STEP_ / RINGPROF_KIND_STEP_ == sizeof(struct call_counter),
               "the header and the core agree on these layouts");

/* The word of a call that has been counted, and is on neither stack. */
#define WORD_LOST (WORD_ENTER | WORD_LATE)

static const struct ringprof_scope_ no_scope = {0, 0};

/* The end of a block scope also ends the BEGINs that were left open inside it. */
static void prune_begun(struct writer *writer, uint64_t state)
{
    while (writer->begun &&
           writer->slot->begun.depths[writer->begun - 1] >= state / RINGPROF_DEPTH_STEP_) {
        writer->begun--;
        writer->begun_excess = 0;
    }
}

/* How many calls this one stands for if it is timed, or 0 if it is not to be. */
static uint32_t draw_weight(struct writer *writer, uint64_t gate)
{
    uint64_t weight = 1;
    if (names_gate_is_shed(gate))
        weight = writer_random(writer) < gate ? names_gate_weight(gate) : 0;
    uint32_t thinning =
        (uint32_t)min_u64(UINT32_C(1) << writer->thinning, UINT32_MAX / max_u64(weight, 1));
    return thinning == 1 || writer_draws_one_in(writer, thinning) ? (uint32_t)weight * thinning : 0;
}

/* Among untimed calls the ring is cold, and so is this code. Any wait after the clock has been read
 * would be in the call's time. So the places of the enter and the exit are fetched here, and the
 * clock is left to `release`. */
static void prepare_weighted(struct writer *writer, uint64_t word, uint32_t weight)
{
    struct record *records = (struct record *)(uintptr_t)writer->abi.cursor;
    const uint64_t words[] = {(uint64_t)weight << 32 | WORD_MARK | MARK_WEIGHT, word, 0};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        (void)*(volatile uint64_t *)&records[i].word;
        store_relaxed(&records[i].word, words[i]);
    }
}

/* The last step of an enter. */
HOT_INLINE void release(struct writer *writer, uint64_t state, bool is_weighted)
{
    writer_set_limit(writer, state);
    if (is_weighted) {
        struct record *records = (struct record *)(uintptr_t)writer->abi.cursor;
        uint64_t ticks =
            likely(writer->hardware_clock) ? clock_hardware_ticks() : writer_read_clock(writer);
        store_relaxed(&records[0].ticks, ticks);
        store_relaxed(&records[1].ticks, ticks);
        writer_publish(writer, records + 2);
    }
    writer_drop_guard(writer, state);
}

/* Gives the word that `leave` needs. `state` is the writer's from before. */
static uint64_t enter(struct writer *writer, uint64_t gate, uint64_t word, uint64_t state,
                      bool *is_weighted)
{
    uint32_t weight = draw_weight(writer, gate);
    if (writer->lost_depth && !(writer->lost_word & WORD_MANUAL) &&
        word_proves_left(writer->lost_word, word, writer->slot->stack_top))
        writer->lost_depth = 0;
    if (weight != 1 || !writer_is_settled(writer))
        untimed_notice_tick(writer);
    if (weight && untimed_record(writer, 3)) {
        *is_weighted = weight != 1;
        if (*is_weighted)
            prepare_weighted(writer, word, weight);
        else
            writer_put(writer, word);
        return word;
    }
    /* The ring may have been full. */
    untimed_notice_tick(writer);
    if (writer_is_too_deep(writer)) {
        writer_count(writer, word_name(word));
        return WORD_LOST;
    }
    if (untimed_push(writer, word | WORD_LATE))
        return word | WORD_LATE;
    writer->lost_depth = (uint32_t)(state / RINGPROF_DEPTH_STEP_) + 1;
    writer->lost_word = word;
    return WORD_LOST;
}

/* `ticks` is the time of the exit, or 0 if that has not been read. */
static void leave(struct writer *writer, uint64_t word, uint64_t ticks)
{
    if (word == WORD_LOST)
        return;
    uint64_t cursor = writer->abi.cursor;
    if (word & WORD_LATE || load_relaxed(&writer->slot->untimed.count))
        untimed_notice_tick(writer);
    if (untimed_pop(writer, word))
        return;
    /* Into the reserve first, or the call's time would hold the way to the next chunk. */
    if (writer_has_reserve(writer) || writer_make_stall_room(writer, 1)) {
        bool is_in_order = ticks && writer->abi.cursor == cursor;
        ringprof_append_(&writer->abi, writer->abi.cursor,
                         is_in_order ? ticks : writer_read_clock(writer), word_exit(word));
        writer_make_room(writer, 1);
        return;
    }
    /* order(dropped): release, so a reader that sees it also sees the head that it follows. */
    store_release(&writer->slot->dropped, word_exit(word) ^ WORD_LATE);
    if (!(word & WORD_LATE))
        writer_count(writer, word_name(word));
}

static OUT_OF_LINE struct ringprof_scope_ enter_slowly(uint64_t gate, uint64_t fingerprint)
{
    if (gate == RINGPROF_GATE_OFF_)
        return no_scope;
    struct ringprof_scope_ scope = {word_of_name(word_name(gate)) | WORD_ENTER | fingerprint, 0};
    struct writer *writer = writer_acquire(scope.word, &scope.state);
    if (!writer) {
        writer_count_unguarded(word_name(gate));
        return no_scope;
    }
    prune_begun(writer, scope.state);
    bool is_weighted = false;
    scope.word = enter(writer, gate, scope.word, scope.state, &is_weighted);
    release(writer, scope.state + RINGPROF_DEPTH_STEP_, is_weighted);
    return scope;
}

/* As inline code does, for any shed name. */
HOT_INLINE bool count_quickly(struct ringprof_scope_ *scope, uint64_t gate, uint64_t fingerprint)
{
    struct writer *writer = writer_self();
    *scope = (struct ringprof_scope_){word_of_name(word_name(gate)) | WORD_LATE | WORD_ENTER |
                                          fingerprint,
                                      load_relaxed(&writer->abi.state)};
    if (unlikely(scope->state & WORD_KIND_MASK))
        return false;
    ringprof_state_(&writer->abi, scope->word);
    uint64_t *counter = writer_counter(writer, word_name(gate));
    bool is_counted = likely(counter) && ringprof_count_(&writer->abi, counter, gate, scope->word);
    ringprof_state_(&writer->abi, scope->state + (is_counted ? RINGPROF_DEPTH_STEP_ : 0));
    return is_counted;
}

struct ringprof_scope_ probe_enter(uint64_t gate, uint64_t fingerprint)
{
    struct ringprof_scope_ scope;
    return (names_gate_is_shed(gate) ? count_quickly(&scope, gate, fingerprint)
                                     : ringprof_open_(&scope, gate, fingerprint))
               ? scope
               : enter_slowly(gate, fingerprint);
}

/* Gives the gate. Inline code cannot do what writer_place does. So a site stays unbound, with its
 * name in `reserved`, for as long as it has run on signal stacks alone. */
static uint64_t bind_site(struct ringprof_site_ *site, uint64_t *fingerprint)
{
    if (load_relaxed(&site->gate) != &ringprof_unbound_ || !session_is_running(session_get()) ||
        os_own_stack_bytes((uintptr_t)__builtin_frame_address(0)))
        return names_bind(site);
    /* order(handler): acquire, so the name is in the table. */
    uint32_t name = (uint32_t)load_acquire(&site->reserved);
    if (!name && !this_thread.fiber && os_on_signal_stack()) {
        name = names_of_site(site);
        store_release(&site->reserved, name); /* order(handler) */
    }
    if (!name)
        return names_bind(site);
    *fingerprint = word_off_stack(*fingerprint, word_of_stack(writer_stack_top()));
    return names_gate(name);
}

static OUT_OF_LINE struct ringprof_scope_ enter_unbound(struct ringprof_site_ *site,
                                                        uint64_t fingerprint)
{
    uint64_t gate = bind_site(site, &fingerprint);
    return probe_enter(gate, fingerprint);
}

struct ringprof_scope_ ringprof_enter_call_(struct ringprof_site_ *site, uint64_t fingerprint)
{
    uint64_t gate = names_bound_gate(site);
    return likely(gate) ? probe_enter(gate, fingerprint) : enter_unbound(site, fingerprint);
}

struct ringprof_scope_ ringprof_enter_named_(const char *text, size_t length, uint64_t fingerprint)
{
    uint32_t name = names_intern(&(struct name_request){text, length, NAME_SCOPE, 0, false});
    return probe_enter(names_gate(name), writer_place(fingerprint));
}

/* The guard is set. A timed call's clock is read first, so that all this is not in its time. */
static OUT_OF_LINE void leave_slowly(uint64_t word, uint64_t state)
{
    struct writer *writer = writer_self();
    uint64_t ticks = writer->hardware_clock && !(word & WORD_LATE) ? ringprof_ticks_() : 0;
    if (writer_is_sentinel(writer))
        return;
    if (writer_is_usable(writer)) {
        prune_begun(writer, state);
        leave(writer, word, ticks);
    } else if (writer->slot && word & WORD_LATE && word != WORD_LOST) {
        /* Or after the next start it would seem to be open still. */
        untimed_pop(writer, word);
    }
    writer_release(writer, state);
}

void ringprof_exit_call_(uint64_t word, uint64_t state)
{
    struct ringprof_writer_ *writer = ringprof_self_;
    if (word & WORD_LATE &&
        (ringprof_pop_(writer, word) || ringprof_pop_(writer, word | UNTIMED_TAGGED)))
        ringprof_state_(writer, state);
    else
        leave_slowly(word, state);
}

void probe_begin(uint32_t name, uint64_t gate, uint64_t stack)
{
    bool is_off = gate == RINGPROF_GATE_OFF_;
    uint64_t state;
    struct writer *writer = writer_acquire(stack | WORD_ENTER, &state);
    if (!writer) {
        if (!is_off)
            writer_count_unguarded(name);
        return;
    }
    prune_begun(writer, state);
    if (writer->begun == MAX_BEGUN) {
        writer->begun_excess++;
        bump_owned(&writer->slot->too_deep);
        if (!is_off)
            writer_count(writer, name);
        writer_release(writer, state);
        return;
    }
    /* Its level in the stack of BEGINs tells it from the other open calls of its name. */
    uint64_t word =
        writer_place(stack) | word_of_name(name) | WORD_MANUAL | WORD_ENTER | writer->begun;
    bool is_weighted = false;
    uint64_t entered = is_off ? WORD_LOST : enter(writer, gate, word, state, &is_weighted);
    writer->slot->begun.words[writer->begun] =
        entered == WORD_LOST ? word & ~WORD_KIND_MASK : entered;
    writer->slot->begun.depths[writer->begun++] = (uint32_t)(state / RINGPROF_DEPTH_STEP_);
    release(writer, state + RINGPROF_DEPTH_STEP_, is_weighted);
}

static uint64_t end_begun(struct writer *writer, uint32_t name, uint64_t state)
{
    struct slot *slot = writer->slot;
    prune_begun(writer, state);
    uint32_t at = writer->begun;
    while (name && at && word_name(slot->begun.words[at - 1]) != name)
        at--;
    if (writer->begun_excess) {
        writer->begun_excess--;
    } else if (at) {
        writer->begun = --at;
        if (slot->begun.words[at] & WORD_KIND_MASK)
            leave(writer, slot->begun.words[at], 0);
        return slot->begun.depths[at] * RINGPROF_DEPTH_STEP_;
    } else if (writer->forgiven_ends) {
        writer->forgiven_ends--;
    } else {
        bump_owned(&slot->stray_ends);
    }
    return state;
}

void probe_end(uint32_t name)
{
    if (writer_forgives_end())
        return;
    uint64_t state;
    struct writer *writer = writer_acquire(ringprof_stack_() | WORD_ENTER, &state);
    if (writer)
        writer_release(writer, end_begun(writer, name, state));
}

static OUT_OF_LINE void begin_unbound(struct ringprof_site_ *site, uint64_t stack)
{
    uint64_t gate = bind_site(site, &stack);
    probe_begin(word_name(gate), gate, stack);
}

void ringprof_begin_(struct ringprof_site_ *site, uint64_t stack)
{
    uint64_t gate = names_bound_gate(site);
    if (likely(gate))
        probe_begin(word_name(gate), gate, stack);
    else
        begin_unbound(site, stack);
}

void ringprof_end_(void)
{
    probe_end(NAME_NONE);
}

void ringprof_thread_name(const char *name)
{
    writer_set_label(name);
    /* The collector knows only the labels of threads that have a slot. Most slots stay for scopes.
     */
    struct session *session = session_pin();
    if (!session)
        return;
    bool has_room = load_relaxed(&session->segment.header->slot_count) <
                    session->segment.geometry.slot_capacity / 4;
    session_unpin(session);
    uint64_t state;
    struct writer *writer =
        has_room ? writer_acquire(ringprof_stack_() | WORD_ENTER, &state) : NULL;
    if (writer)
        writer_release(writer, state);
}
