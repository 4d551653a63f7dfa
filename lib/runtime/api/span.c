/* The public calls for spans. One that is shed is counted when it ends, so that it counts under its
 * last name. So is one that finds no room in the table, which has a ticket in place of an id. */
#include "core/shm/span_table.h"
#include "runtime/record/names.h"
#include "runtime/record/untimed_stack.h"
#include "runtime/record/writer.h"

#include <ringprof/ringprof.h>

_Static_assert(sizeof(ringprof_span) == 16, "a span is ABI");

#define MOST_WAITS 100
#define TICKET (UINT64_C(1) << 63)

/* Has the calling thread work for that span, or for none, and gives the one before. */
static uint64_t set_current_span(uint64_t span)
{
    uint64_t state, word = ringprof_stack_() | WORD_MANUAL | WORD_ENTER;
    uint64_t before = writer_self()->current_span;
    struct writer *writer = span != before ? writer_acquire(word, &state) : NULL;
    if (!writer)
        return before;
    bool must_tell = writer->current_span_told || (span && !(span & WRITER_SHED_SPAN));
    must_tell = must_tell && untimed_record(writer, 1);
    writer->current_span = span;
    if (must_tell)
        writer_tell_current_span(writer, MARK_CURRENT_SPAN, writer_read_clock(writer));
    writer_release(writer, state);
    return before;
}

static struct {
    uint64_t count;
    _Alignas(64) uint64_t ended[4096]; /* the last of each remainder, to know it through a copy */
} tickets;

/* The last shed span that this thread has freed. */
static RINGPROF_TLS_ uint64_t hint;

static bool is_ours(const ringprof_span *span)
{
    return span && span->name_ && span->process_ == (uint32_t)session_get()->pid;
}

static uint64_t id_of(const ringprof_span *span)
{
    return is_ours(span) && !(span->id_ & TICKET) ? span->id_ : 0;
}

static uint64_t table_id(const ringprof_span *span)
{
    return span->id_ & ~WRITER_SHED_SPAN;
}

/* Gives the session if the span is in its table. */
static struct session *visit(const ringprof_span *span)
{
    return id_of(span) ? session_pin() : NULL;
}

/* How many spans this one stands for, or 0 if it is shed. */
static uint32_t draw_weight(void)
{
    uint32_t period = load_relaxed(&session_get()->span_period);
    uint64_t state;
    struct writer *writer = period ? writer_acquire(ringprof_stack_() | WORD_ENTER, &state) : NULL;
    if (!writer)
        return !period;
    bool is_timed = writer_draws_one_in(writer, period);
    writer_release(writer, state);
    return is_timed ? period : 0;
}

static uint64_t begin(struct session *session, uint32_t name, uint32_t weight)
{
    bool needs_collector = false;
    for (int waits = 0;; waits++) {
        struct span_start start = {name, writer_tid(), clock_ns(CLOCK_MONOTONIC), weight, hint};
        uint64_t id = span_begin(&session->segment, start, &needs_collector);
        if (needs_collector)
            session_ring(session);
        if (id)
            return id | (weight ? 0 : WRITER_SHED_SPAN);
        if (waits == MOST_WAITS || !load_relaxed(&session->exact) || !session_is_running(session) ||
            !span_any_has_ended(&session->segment))
            return 0;
        session_await_drain(session);
    }
}

ringprof_span ringprof_span_begin_(struct ringprof_site_ *site)
{
    uint64_t gate = names_site_gate(site);
    ringprof_span span = {0, word_name(gate), (uint32_t)session_get()->pid};
    uint32_t weight = span.name_ ? draw_weight() : 0;
    struct session *session = span.name_ ? session_pin() : NULL;
    if (session) {
        span.id_ = begin(session, span.name_, weight);
        session_unpin(session);
    }
    if (span.name_ && !span.id_)
        span.id_ = TICKET | add_relaxed(&tickets.count, 1);
    return span;
}

static void finish(ringprof_span *span, bool counts)
{
    if (!is_ours(span))
        return;
    /* Before the clock is read, so that the collector has the timeline when it sees the end. */
    if (writer_self()->current_span == span->id_)
        set_current_span(0);
    struct session *session = visit(span);
    uint32_t shed_name = NAME_NONE;
    if (session) {
        shed_name =
            span_end(&session->segment, table_id(span), counts ? clock_ns(CLOCK_MONOTONIC) : 0);
        session_unpin(session);
    }
    if (shed_name) {
        hint = span->id_;
        writer_count_anywhere(shed_name);
    }
    if (span->id_ & TICKET &&
        exchange_seq_cst(&tickets.ended[span->id_ % COUNT_OF(tickets.ended)], span->id_) !=
            span->id_ &&
        counts)
        writer_count_anywhere(span->name_);
    *span = (ringprof_span){0};
}

void ringprof_span_end(ringprof_span *span)
{
    finish(span, true);
}

void ringprof_span_cancel(ringprof_span *span)
{
    finish(span, false);
}

void ringprof_span_tag(const ringprof_span *span, const char *text, size_t length)
{
    struct session *session = text ? visit(span) : NULL;
    if (!session)
        return;
    span_tag(&session->segment, table_id(span), text, tag_size_of(length));
    session_unpin(session);
}

void ringprof_span_rename(ringprof_span *span, const char *text, size_t length)
{
    if (!is_ours(span) || !text || !session_is_running(session_get()))
        return;
    uint32_t name = word_name(
        names_gate(names_intern(&(struct name_request){text, length, NAME_SPAN, 0, false})));
    /* Its new name is switched off. */
    if (!name) {
        finish(span, false);
        return;
    }
    span->name_ = name;
    struct session *session = visit(span);
    if (!session)
        return;
    span_rename(&session->segment, table_id(span), name);
    session_unpin(session);
}

ringprof_span ringprof_resume_for_now_(const ringprof_span *span)
{
    uint64_t before = set_current_span(id_of(span));
    return (ringprof_span){before, NAME_OTHER, (uint32_t)session_get()->pid};
}

void ringprof_resume_again_(const ringprof_span *before)
{
    ringprof_resume_for_now_(before);
}

void ringprof_span_resume(const ringprof_span *span)
{
    ringprof_resume_for_now_(span);
}

void ringprof_span_suspend(void)
{
    set_current_span(0);
}
