/* The global state of the running profiler, and the mapping of its segment. A fork wipes it, so a
 * child cannot write into its parent's rings. Callers: all of the runtime. */
#pragma once

#include "core/shm/thread_slot.h"
#include "runtime/process/private_fd.h"

#include <ringprof/probe.h>

/* The collector is woken when this share of the queue is full. */
#define WAKE_SHARE 16

enum fiber_phase {
    FIBER_RUNNING, /* on the slot's carrier, and so it ends if that thread does */
    FIBER_RESTING,
    FIBER_ENDED,
};

/* A thread's side of its ring. */
struct writer {
    struct ringprof_writer_ abi;
    struct slot *slot;
    uint64_t room_end;      /* enters may be recorded below this address */
    uint64_t inline_limit;  /* the most that abi.limit may be */
    uint64_t lost_word;     /* of the call at `lost_depth` */
    uintptr_t stack_top;    /* of its thread's own stack; 0 for a fiber's */
    uint32_t begun;         /* entries of slot->begun */
    uint32_t begun_excess;  /* open BEGINs beyond those */
    uint32_t forgiven_ends; /* ENDs that may come for BEGINs from before a fork or a stop */
    uint32_t lost_depth;    /* of an open call that found room on neither stack, or 0 */
    uint32_t epoch;
    uint32_t chunks, ticks;     /* counts, by which it is time to calibrate */
    uint32_t next_chunk;        /* one that has been taken, until the head is in it */
    struct probe_cost cost;     /* in sixteenths of a tick */
    uint64_t current_span;      /* the span that it works for */
    uint64_t current_span_told; /* the one that the collector has heard of */
    uint32_t fiber_phase;       /* of a fiber's writer: an enum fiber_phase */
    uint8_t thinning;           /* while the queue is nearly full, one call in 2^this is timed */
    bool hardware_clock;
    bool is_in_stall_chunk; /* no other was to be had, and it is kept for stalls */
    bool has_missed_tick;   /* there was no room to record it */
} __attribute__((aligned(64)));
_Static_assert(sizeof(struct writer) == 192, "writers share no cache line");

struct session {
    uint32_t running; /* probes may use the segment */
    uint32_t epoch;   /* counts starts */
    uint32_t exact;
    uint32_t hardware_clock;
    uint32_t span_period; /* about one span in this many is timed; 0 for all */
    pid_t pid;
    const uint64_t *coarse_clock; /* for new writers */
    uintptr_t main_stack_top;
    struct segment segment;
    struct writer *writers;
    uint32_t awaits_thread; /* the collector sets it, and a new thread clears it */
    uint32_t dozer;         /* the collector's id while it dozes */
    bool host_uses_doze_signal;
    uint32_t drains;            /* a futex that changes when the collector has made room */
    uint32_t waiters;           /* set by a probe that waits for that */
    _Alignas(64) uint32_t pins; /* probes that use the segment without a writer's guard */
};

/* Never NULL. */
extern struct session *session_pointer;

static inline struct session *session_get(void)
{
    /* order(session): acquire, so its memory is mapped. */
    return load_acquire(&session_pointer);
}

static inline bool session_is_running(const struct session *session)
{
    /* order(running): acquire, so the segment and the names are ready. */
    return load_acquire(&session->running);
}

/* For probes. Between a pin that succeeds and its unpin, the segment stays where it is. */
struct session *session_pin(void);
void session_unpin(struct session *session);

/* Whether the calling thread has been interrupted while it had the session pinned. */
bool session_is_pinned_here(void);

/* Wakes the collector. Safe in signal handlers. */
void session_ring(struct session *session);
void session_ring_if_running(void);

/* The same, if it dozes. */
static inline void session_end_doze(void)
{
    if (unlikely(load_relaxed(&session_get()->dozer)))
        session_ring_if_running();
}

/* Tells the collector that there is a thread to sample, if it wants to know. */
void session_note_thread(void);

/* In exact mode: waits until the collector has drained, or a short while has passed. */
void session_await_drain(struct session *session);

/* The rest is for the collector, or for the life cycle while there is none. */

/* Until the bell is no longer `bell`, or the time is up. */
void session_sleep(uint32_t bell, uint64_t timeout_ns);

/* The same, for a sampled host that stands still. Its next probe or sample ends a doze too, so the
 * collector need not keep looking. `is_still` is asked once that holds. Gives false if the time is
 * up. */
bool session_doze(uint32_t bell, uint64_t timeout_ns, bool (*is_still)(void));

/* Whether this process, and not its parent, has a segment. */
bool session_exists(void);

/* Makes the segment. After a stop it moves the old one into a new file instead, since the
 * collector took the old file with it; if that cannot be done `file` stays closed. */
int session_open(uint32_t cap_bytes, struct private_fd *file);

/* Keeps the segment accessible some way past what is used, so that probes need no system call. */
void session_keep_headroom(void);

/* Wakes the probes that wait for room. */
void session_announce_drain(void);

void session_run(void);
void session_halt(void);

/* Sends every thread's next probe into the library. */
void session_reset_writers(void);

/* After a halt, waits briefly until no probe is at work. False if one still is. */
bool session_await_rest(void);

/* Unmaps a halted segment in which nothing was recorded. False if something was. */
bool session_discard(void);

/* In the child of a fork, for an emulator that does not wipe. */
void session_wipe(void);
