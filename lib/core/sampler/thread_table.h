/* What the sampler knows of each thread. Callers: its parts, and its owners. */
#pragma once

#include "core/sampler/sample_buffer.h"
#include "core/sampler/target.h"

enum pause { PAUSE_UNKNOWN, PAUSE_NONE, PAUSE_BLOCKED, PAUSE_PREEMPTED };

/* Threads that end within this time get more care, since their last moments are much of their life.
 */
#define YOUNG_THREAD_NS NS_PER_S
#define BIRTHS_KEPT 32

/* For blocked_time.c. */
struct blocked_time {
    uint64_t from_ns;             /* its start if that is known, or else when it was found */
    uint64_t first_busy_ns;       /* its time on a processor and in the run queue before that */
    uint64_t life_ns, blocked_ns; /* from then to the last reading */
    struct thread_times times;    /* of that reading */
    uint64_t sampled_ns;          /* CPU time since then */
    float share;     /* of the time between the last two readings that it was blocked */
    bool is_unknown; /* the kernel keeps no such times */
    bool is_estimate;
};

/* For wait_books.c. */
struct wait_books {
    uint64_t prolonged_ns, prolonged_to_ns; /* what `last_node` has got since its look */
    uint64_t given_ns;                      /* to samples, or written off */
    uint64_t overdue_ns, reviewed_ns, due_ns;
    uint32_t last_node, short_node;
    uint32_t short_reviews;
    bool is_current; /* it has stayed in one known wait since the last reading */
};

/* For wait_sampler.c. */
struct thread_wait {
    uint64_t runs;        /* changes whenever the thread gets a processor */
    uint64_t still_ns;    /* since when it has not; or 0 before the first pass */
    uint64_t switched_ns; /* when it blocked, UINT64_MAX if it has not, or 0 if that is not known */
    uint64_t looked_ns;
    uint64_t ended_ns, ended_cpu_ns; /* 0 unless that is known */
    uint64_t seen_ns;                /* when its wait was noted */
    uint32_t node; /* of the sample tree; 0 until the present wait has been looked at */
    uint8_t urgency;
    bool has_moved, was_running;
    struct blocked_time time;
    struct wait_books books;
};

/* For run_queue.c. */
struct run_queue {
    struct pause_sums {
        uint64_t blocked_ns, preempted_ns, wake_ups;
        uint64_t out_ns; /* when the present pause began, or 0 */
        bool is_preempted;
    } taken, read;      /* of the records so far, and of those up to the last reading */
    uint64_t queued_ns; /* the kernel's count then */
    uint64_t mean_ns;   /* from a wake-up to a processor */
    uint64_t
        level_ns; /* what is left of each pause up to that reading, or 0 if they were too many */
    double share; /* of the pauses that began with blocking */
    uint64_t delays_ns; /* from all its wake-ups so far to a processor */
    uint32_t pass;
    bool is_whole;            /* no record has been missed since it was found */
    uint64_t read_ns, cpu_ns; /* with timers: the time of the last reading, and the CPU time then */
};

struct sampled_thread {
    uint32_t tid; /* 0 if this entry is free */
    struct sample_buffer buffer;
    bool is_listed, has_ended;
    bool wants_stacks, is_busy;
    uint64_t attached_ns, sampled_ns;
    uint64_t opened_cpu_ns;   /* its CPU time when it got this buffer */
    uint64_t owed_ns;         /* CPU time that no sample stands for yet */
    uint64_t first_period_ns; /* 0 once it has the usual one; see draw_first_period */
    uint32_t first_samples;
    uint32_t name; /* the kernel's for the thread */
    bool name_is_old;
    uint32_t shown_tid;
    uint32_t last_node; /* of its last sample */
    struct thread_wait wait;

    /* For a host, which joins samples with scopes. */
    struct slot *slot;
    struct writer *writer;  /* one that has been told to watch the buffer, or NULL */
    uint32_t writer_serial; /* of its slot */
    bool is_drained;        /* in this pass */
    enum pause pause;
    uint64_t paused_ns; /* from when the pause has yet to be added up */
    struct run_queue queue;
};

struct sampled_threads {
    struct target *target;
    /* Only a host has these two. The second closes the buffers once no probe looks at them. */
    int (*open_timer)(struct sample_buffer *buffer, uint32_t tid, uint32_t hz);
    void (*close_buffers)(struct sampled_thread *first, uint32_t count);

    uint32_t hz;
    bool only_watches; /* for new threads and children, and takes no samples */
    bool lacks_locked; /* a thread has gone short, for want of locked memory */
    uint32_t swaps;    /* of one buffer for another, between which news may have been missed */
    int error;         /* why the last thread could not be sampled */
    struct sampled_thread *all;
    uint32_t count; /* of entries that have been used */
    uint32_t capacity, threads_seen, merged_names;
    uint64_t used_bytes, charged_bytes, swap_due_ns;
    struct birth {
        uint32_t tid;
        uint64_t ns;
    } births[BIRTHS_KEPT]; /* of new threads, each at its id modulo their number */
};
