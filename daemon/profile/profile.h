/* The profile: snapshots loaded and merged in memory. load.c adds and subtracts them, and
 * finish.c completes it. Callers: every view and export, and the history. */
#pragma once

#include "profile/call_paths.h"
#include "profile/sample_tree.h"
#include "profile/slow_calls.h"
#include "profile/source_lines.h"
#include "profile/stacks.h"
#include "util/blob.h"

#define SNAPSHOT_LIMIT_BYTES (512 * (size_t)MIB)

/* Paths, names, threads, events and samples together. */
#define PROFILE_MAX_ITEMS (4 * 1000 * 1000)

struct thread {
    uint32_t process;
    uint32_t base; /* of its tree */
    struct item_thread is;
    char name[LABEL_BYTES];
    struct range open, events;
};

struct open_call {
    struct item_open is; /* its `name` is a scope's index */
    struct tag tag;
};

struct open_span {
    struct item_span is; /* its `name` is a scope's index */
    uint32_t process;
    struct tag tag;
};

/* How what is added is put together. All but the first make one process of it all, which has no
 * open calls and no events. */
enum folding {
    FOLD_NOTHING,
    FOLD_ENDED,   /* threads merge by name, and what is past the limits folds into `(other)` */
    FOLD_THREADS, /* into one */
    FOLD_ALL, /* the same, and samples lose their threads' ids, as they will when they have ended */
};

struct profile {
    ARRAY(struct process_info) processes;
    ARRAY(struct thread) threads;
    ARRAY(struct open_call) open;
    ARRAY(struct item_event) events; /* each `name` is a scope's index */
    ARRAY(struct open_span) spans;
    struct slow_calls slows;
    struct name_table names;
    struct samples samples;
    struct source_lines lines;
    struct stacks stacks;
    struct paths by_thread;
    struct paths merged; /* its base is path 0; made by profile_finish */

    uint32_t not_sampled;        /* the name of the remainder, if there is CPU time */
    double heap_sample_bytes[2]; /* what a sample is typically worth, of small and large blocks */
    double drawn_wait_ns;        /* what a wait that was seen by chance is typically worth */
    bool was_sampled;
    bool has_sampled_functions; /* their times are CPU times, from samples */

    enum folding folding; /* set before the first profile_add */
    /* If set, only the slow calls for which this gives true are added. */
    bool (*wants_slow_call)(void *context, const struct profile *profile, const struct item *call);
    /* The same for processes. */
    bool (*wants_process)(void *context, const struct process_info *info);
    void *context;
    struct profile *baseline;           /* for `diff`: what this one is compared with */
    const struct page_sources *sources; /* for the one-file page, or NULL */
};

/* Call profile_free whatever this gives. */
int profile_start(struct profile *profile);

/* Gives the errors of snapshot_read, -ENOMEM, or -EFBIG past PROFILE_MAX_ITEMS. */
int profile_add(struct profile *profile, const struct blob *untrusted_snapshot);

/* Takes only the present stacks from a snapshot, for that process of the profile. */
int profile_add_stacks(struct profile *profile, uint32_t process,
                       const struct blob *untrusted_snapshot);

/* After the last profile_add: takes out an earlier snapshot of the same processes, which leaves the
 * time between the two. Unless threads are folded, only the live ones come out right. */
int profile_subtract(struct profile *profile, const struct blob *untrusted_snapshot);

/* Call once, after all of those. */
int profile_finish(struct profile *profile);

void profile_free(struct profile *profile);

/* Whether the process had had the time to attach by then. If it is missing from a snapshot of that
 * moment, it brings its past along when it shows up. */
static inline bool profile_was_running_at(const struct process_info *info, uint64_t unix_ns)
{
    return info->started_unix_ns + 2 * NS_PER_S < unix_ns;
}

bool profile_is_stale(const struct profile *profile);

/* Moves every moment in it on the wall clock. The sum wraps, so it may move them back. */
void profile_shift(struct profile *profile, uint64_t ns);

/* The time that the numbers are of. */
struct interval {
    uint64_t from_unix_ns, to_unix_ns;
};

struct interval profile_interval(const struct profile *profile);

/* Whether that is a part of the processes' lives, and not all. */
bool profile_is_window(const struct profile *profile);

/* Time in root scopes, without idle time and the probes' own cost. */
uint64_t profile_total_ns(const struct profile *profile);
struct uncertainty profile_total_error(const struct profile *profile);
uint64_t profile_overhead_ns(const struct profile *profile);

bool profile_has_estimates(const struct profile *profile);

/* Whether some of it is from a library that made no estimates. */
bool profile_is_timed_only(const struct profile *profile);
