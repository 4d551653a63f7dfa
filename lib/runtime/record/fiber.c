#include "runtime/record/fiber.h"

#include "runtime/process/os.h"
#include "runtime/record/writer.h"

#include <ringprof/ringprof.h>

_Static_assert(sizeof(ringprof_fiber) == 32, "a fiber is ABI");

#define SPARES_KEPT 32

static struct writer *const unclaimed = &writer_sentinels[WRITER_UNCLAIMED];

/* A writer from before a fork has been wiped, and may be another's by now. */
static struct writer *take_writer(ringprof_fiber *fiber)
{
    struct writer *writer = fiber->process_ == (uint32_t)session_get()->pid ? fiber->writer_ : NULL;
    fiber->writer_ = NULL;
    return writer ? writer : unclaimed;
}

static void set_phase(struct writer *writer, enum fiber_phase phase)
{
    /* order(fiber): release, or the collector could retire the slot without its last records, or
     * go by the carrier before this one. */
    store_release(&writer->fiber_phase, phase);
}

static void put_aside(ringprof_fiber *fiber, struct writer *writer)
{
    pid_t process = session_get()->pid;
    struct session *session = session_pin();
    writer_hold(writer);
    const struct slot *slot = writer->slot;
    set_phase(writer, FIBER_RESTING);
    if (slot && session && !load_relaxed(&writer->abi.state) && !writer->current_span &&
        !load_relaxed(&slot->untimed.count)) {
        segment_push(&session->segment, &session->segment.header->idle_fibers,
                     segment_offset(&session->segment, slot));
    } else if (slot) {
        fiber->writer_ = writer;
        fiber->process_ = (uint32_t)process;
    }
    writer_hold(NULL);
    if (session)
        session_unpin(session);
}

static struct writer *take_up(ringprof_fiber *fiber)
{
    struct writer *writer = take_writer(fiber);
    writer_hold(writer);
    struct slot *slot = writer->slot;
    if (slot && session_is_running(session_get())) {
        store_relaxed(&slot->carrier, writer_tid());
        set_phase(writer, FIBER_RUNNING);
    }
    return slot ? writer : unclaimed;
}

void ringprof_fiber_switch(ringprof_fiber *next)
{
    if (next == this_thread.fiber)
        return;
    /* A signal handler that comes from here on only counts its calls. */
    struct writer *writer = writer_exchange(&writer_sentinels[WRITER_CLAIMING]);
    if (this_thread.fiber && !writer_is_sentinel(writer))
        put_aside(this_thread.fiber, writer);
    if (!this_thread.fiber)
        this_thread.stack_writer = writer;
    this_thread.fiber = next;
    if (writer != &writer_sentinels[WRITER_NEVER])
        writer = next ? take_up(next) : this_thread.stack_writer;
    writer_end_claim(writer);
}

void ringprof_fiber_end(ringprof_fiber *fiber)
{
    if (!fiber)
        return;
    if (fiber == this_thread.fiber)
        ringprof_fiber_switch(NULL);
    struct writer *writer = take_writer(fiber);
    if (!writer_is_sentinel(writer))
        set_phase(writer, FIBER_ENDED);
}

bool fiber_is_gone(const struct slot *slot)
{
    const uint32_t *phase = &session_get()->writers[slot->index].fiber_phase;
    if (load_acquire(phase) != FIBER_RUNNING) /* order(fiber) */
        return load_acquire(phase) == FIBER_ENDED;
    /* It may have moved on from a thread that has ended since. */
    uint32_t carrier = load_relaxed(&slot->carrier);
    return !os_thread_exists(carrier) && load_acquire(phase) == FIBER_RUNNING &&
           load_relaxed(&slot->carrier) == carrier;
}

void fiber_end_spares(struct segment *segment)
{
    uint64_t *list = &segment->header->idle_fibers;
    uint32_t kept[SPARES_KEPT], count = 0;
    for (uint32_t at, left = segment->geometry.slot_capacity;
         left && (at = segment_pop(segment, list)); left--) {
        if (count < SPARES_KEPT)
            kept[count++] = at;
        else
            set_phase(&session_get()->writers[slot_at(segment, at)->index], FIBER_ENDED);
    }
    while (count)
        segment_push(segment, list, kept[--count]);
}
