/* The items that a snapshot is a sequence of. Callers: the serializer and the snapshot reader,
 * which make them, and all that reads a snapshot.
 *
 *   process, its names, the stack of its crash;
 *   for each thread: thread, nodes (parents first), open calls, events;
 *   its open spans; its slow calls, each with its tracks, each with its slices, and its stacks;
 *   its samples (parents first); and the present stacks of its threads, each with its frames */
#pragma once

#include "core/format/histogram.h"
#include "core/format/process_info.h"
#include "core/format/weights.h"

/* The numbers are those of the snapshot format. */
enum item_type {
    ITEM_END,
    ITEM_PROCESS,
    ITEM_NAME,
    ITEM_THREAD,
    ITEM_NODE,
    ITEM_OPEN,
    ITEM_EVENT,
    ITEM_SAMPLE,
    ITEM_SPAN,
    ITEM_SLOW,
    ITEM_TRACK,
    ITEM_SLICE,
    ITEM_LINE,
    ITEM_STACK,
    ITEM_FRAME, /* has the numbers of a sample node */
    ITEM_TYPES
};

enum thread_kind {
    THREAD_LIVE,
    THREAD_ENDED,  /* all ended threads of one name */
    THREAD_SHARED, /* spans, pooled histograms, and untimed calls that no thread could keep */
    THREAD_FIBER,  /* the stack of one fiber after another */
    THREAD_KINDS
};

/* How much of a process a snapshot holds. */
enum detail {
    DETAIL_INFO,
    DETAIL_TOTALS, /* also names, nodes and samples */
    DETAIL_ALL,
    DETAIL_STACKS, /* and a look at every thread, which only a live host can take */
};

/* Whether probes have missed some of a function's calls. */
enum partial {
    PARTIAL_NO,
    PARTIAL_ESTIMATED, /* only in older snapshots, whose library estimated the calls it missed */
    PARTIAL_TOO_HOT,   /* it has been switched off for the budget */
};

/* Snapshots hold each item's numbers in this order, so the structs only grow at their ends. */
struct item_name {
    uint64_t id, kind, number;
    uint64_t partial; /* enum partial */
};

struct item_thread {
    uint64_t kind, tid, threads, overhead_ns;
};

enum node_flag {
    NODE_POOLED = 1, /* some of its durations are in the pool's histogram for this path */
    NODE_PARTIAL_HISTOGRAM = 2, /* memory ran out, and some of its durations are in none */
    NODE_ESTIMATED = 4,         /* it was sampled by timers, which cannot see a thread wait */
};

struct item_node {
    uint64_t depth; /* 1 for a root */
    uint64_t name, flags;
    uint64_t calls, open;
    uint64_t timed_ns;   /* of the finished calls */
    uint64_t partial_ns; /* of open calls, and of those whose end is not known */
    uint64_t min_ns, max_ns;
    uint64_t watched_ns; /* of the total: while the thread was being sampled */
    /* Of the self time. With timers only the last is known, and is an estimate of the rest. */
    uint64_t blocked_ns, preempted_ns, sampled_ns;
    uint64_t earlier_ns; /* in a window, the part of `timed_ns` that lies before it */
    struct weights weights;
};

enum sample_node_type {
    SAMPLE_NODE_THREAD,
    SAMPLE_NODE_SCOPE, /* with a detail it is a lock's holder, whose id is one less */
    SAMPLE_NODE_FRAME,
    SAMPLE_NODE_KERNEL,
    SAMPLE_NODE_CUT, /* stands for the outer frames of a stack that could not be followed */
    SAMPLE_NODE_TYPES
};

/* Why the symbolizer has found no name, no line or no inlined functions for a frame. */
enum frame_lack {
    LACK_NONE,
    LACK_FILE,
    LACK_DEBUG_INFO, /* at most that: the file was read */
    LACK_SECTIONS,   /* it had only a copy of the module's tables in memory */
    LACK_GO_DEBUG_INFO,
    LACK_LINE_IN_PERF_MAP,
    LACK_ZSTD,
    LACK_DEBUG_PART, /* a .dwo file, or dwz's shared one */
};

struct item_sample {
    uint64_t parent; /* its index among the process's sample items, from 1; 0 for a thread */
    uint64_t type;
    uint64_t name;   /* of the thread, the scope or the frame's module */
    uint64_t detail; /* the thread's id, or the frame's address; see SAMPLE_NODE_SCOPE too */
    uint64_t samples;
    uint64_t function;  /* a frame's, once symbols have been looked up */
    uint64_t kind;      /* of the samples under a thread */
    uint64_t value;     /* the sum of the samples' values; 0 from version 0.1 */
    uint64_t is_coarse; /* the address stands for any in its function */
    /* Once symbols have been looked up, and if they are known: the frame's innermost source line,
     * and for one without a name the address at which its function starts. */
    uint64_t line, start;
    uint64_t variance;  /* of a value in bytes, in square KiB; 0 if it is not known */
    uint64_t shrinkage; /* in a window, what a level has fallen by */
    uint64_t lack;      /* enum frame_lack */
};

/* A line of source in a function. If that was inlined, `caller` is the id of the line that calls
 * it, which comes earlier. */
struct item_line {
    uint64_t id, function, file, number, caller;
};

/* Flags for the duration of a call that was not timed. */
enum precision {
    PRECISION_UNTIMED = 1, /* alone: the call took at least that long */
    PRECISION_TICK = 4,    /* a stall, whose duration is right to within a kernel tick */
    PRECISION_MASK = 5,
};

enum slice_flag {
    SLICE_UNTIMED = PRECISION_UNTIMED,
    SLICE_OPEN = 2, /* it had not ended */
    SLICE_TICK = PRECISION_TICK,
};

enum tag_mark { TAG_CUT = 1, TAG_REPLACED = 2 };

struct item_open {
    uint64_t name, timed;
    uint64_t age_ns; /* if it is not timed: 0, or right to within a kernel tick */
    uint64_t tag_marks;
};

struct item_event {
    uint64_t name, depth, open;
    uint64_t age_ns;     /* from its start to the moment of the profile */
    uint64_t net_age_ns; /* the same, less the probes' cost, so that durations nest */
    uint64_t duration_ns;
    uint64_t precision; /* an enum precision */
};

struct item_span {
    uint64_t name, tid, age_ns, tag_marks;
};

enum slow_flag {
    SLOW_UNTIMED = 1,    /* without SLOW_TICK, it took at least that long */
    SLOW_SAMPLED = 2,    /* the time off the processor is known */
    SLOW_HAS_TRACKS = 4, /* the other threads were looked at */
    SLOW_IN_FIBER = 8,
    SLOW_TICK = 16,    /* the duration is right to within a kernel tick */
    SLOW_RESUMED = 32, /* a span for which threads have worked, so that its work is known */
    SLOW_ROUGH = 256,  /* its time off the processor is an estimate */
};

/* The flags hold an enum tag_mark from this bit on. */
#define SLOW_TAG_MARKS_SHIFT 6

struct item_slow {
    uint64_t name, tid, flags;
    uint64_t start_unix_ns, duration_ns;
    uint64_t children_ns, calls; /* of all that ran inside it, in its timeline or not */
    uint64_t blocked_ns;         /* of a span: the time in which no thread worked for it */
    uint64_t preempted_ns;
    uint64_t pid; /* if it is not its process's */
};

static inline uint64_t item_slow_work_ns(const struct item_slow *call)
{
    return excess_u64(call->duration_ns, call->blocked_ns);
}

/* A slow call's first track is its own. */
struct item_track {
    uint64_t tid;
};

struct item_slice {
    uint64_t name, depth, flags, tid;
    uint64_t start_ns, early_ns; /* after the slow call's start, or before it */
    uint64_t duration_ns, children_ns;
};

enum stack_role {
    STACK_NOW,
    STACK_CRASH,
    STACK_CAUSE,  /* of the slow call before: its longest wait, or where it mostly ran */
    STACK_HOLDER, /* of the lock in that wait */
    STACK_ROLES
};

enum wait_kind {
    WAIT_NONE,
    WAIT_MUTEX,
    WAIT_RWLOCK,
    WAIT_CONDITION,
    WAIT_SLEEP,
    WAIT_POLL,
    WAIT_IO,
    WAIT_OTHER,
    WAIT_JOIN, /* its holder is the thread that has to end */
    WAIT_KINDS
};

enum stack_flag {
    STACK_CUT = 1,       /* its outer frames are missing */
    STACK_FORBIDDEN = 2, /* the system allowed no look */
    STACK_TIMED = 4,     /* the wait has a time limit */
    STACK_STUCK = 8,     /* all with this flag waited for their holders at one moment */
    STACK_REFUSED = 16,  /* the kernel has refused it a mutex, and libc waits for ever */
};

/* Its text is the thread's name, the system call and the descriptor's path, with zeros between. */
struct item_stack {
    uint64_t role, tid, wait, holder_tid, flags;
    uint64_t waited_ns;   /* at least; 0 if that is not known */
    uint64_t last_ran_ns; /* on the scheduler's clock, which is good for an order only; or 0 */
};

struct item {
    enum item_type type;
    union {
        uint64_t numbers[sizeof(struct item_node) / sizeof(uint64_t)];
        struct item_name name;
        struct item_thread thread;
        struct item_node node;
        struct item_open open;
        struct item_event event;
        struct item_sample sample;
        struct item_span span;
        struct item_slow slow;
        struct item_track track;
        struct item_slice slice;
        struct item_line line;
        struct item_stack stack;
    };
    const struct process_info *info; /* of a process */
    const char *text;                /* a name, a thread's or track's, or a tag; any bytes */
    size_t text_length;
    const struct bucket *buckets; /* of a node */
    size_t bucket_count;
};

static inline bool item_has_text(enum item_type type)
{
    return type == ITEM_NAME || type == ITEM_THREAD || type == ITEM_OPEN || type == ITEM_STACK ||
           (type >= ITEM_SPAN && type <= ITEM_TRACK);
}

/* What an item points to lasts for the call only. A negative errno ends the sequence. */
typedef int (*item_consumer)(void *context, const struct item *item);
