/* The threads that are being sampled: finding them, and giving each a tap. Collector only. */
#pragma once

#include "runtime/process/session.h"
#include "runtime/sampling/sample_buffer.h"

enum pause { PAUSE_UNKNOWN, PAUSE_NONE, PAUSE_BLOCKED, PAUSE_PREEMPTED };

struct watcher {
    uint32_t tid; /* 0 if this place is free */
    struct tap tap;
    struct writer *writer;  /* one that has been told to watch the tap, or NULL */
    uint32_t writer_serial; /* of its slot */
    bool is_listed, has_ended;
    bool is_drained; /* in this pass */
    enum pause pause;
    uint64_t paused_ns; /* from when the pause has yet to be added up */
    uint64_t attached_ns;
    uint32_t name; /* the kernel's for the thread */
    bool name_is_old;
    uint32_t shown_tid;
};

struct watchers {
    struct watcher *all;
    uint32_t count; /* of places that have been used */
};

struct watchers watchers_get(void);
struct watcher *watchers_find(uint32_t tid);

/* Gives each new thread a tap, and marks those that have ended. Sets the facts of sampling, and
 * gives whether there was a new one. */
bool watchers_scan(struct segment *segment, uint32_t hz);

/* Has the slot's probes notice the tap's samples. */
void watchers_attach_writer(struct watcher *watcher, const struct slot *slot);

void watchers_close(struct watcher *watcher);
void watchers_close_all(void);

/* In the child of a fork. */
void watchers_forget(void);
