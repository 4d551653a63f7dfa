/* Finds the threads to sample, and gives each a buffer. Callers: the sampler. */
#pragma once

#include "runtime/process/session.h"
#include "runtime/sampling/sample_buffer.h"

enum pause { PAUSE_UNKNOWN, PAUSE_NONE, PAUSE_BLOCKED, PAUSE_PREEMPTED };

struct sampled_thread {
    uint32_t tid; /* 0 if this entry is free */
    struct sample_buffer buffer;
    struct writer *writer;  /* one that has been told to watch the buffer, or NULL */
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

struct sampled_threads {
    struct sampled_thread *all;
    uint32_t count; /* of entries that have been used */
};

struct sampled_threads sampled_threads_get(void);
struct sampled_thread *sampled_threads_find(uint32_t tid);

/* Gives each new thread a buffer, and marks those that have ended. Sets the process info of
 * sampling, and gives whether there was a new one. */
bool sampled_threads_scan(struct segment *segment, uint32_t hz);

/* Has the slot's probes notice the buffer's samples. */
void sampled_threads_attach_writer(struct sampled_thread *sampled, const struct slot *slot);

void sampled_threads_close(struct sampled_thread *sampled);
void sampled_threads_close_all(void);

/* In the child of a fork. */
void sampled_threads_forget(void);
