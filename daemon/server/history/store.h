/* The history's files, and an index of them. Callers: workers.
 *
 * Each process has a series of points. A point holds the process's totals since it started, so a
 * window is the difference of two: a query reads two files however long it is, a restart of the
 * daemon loses no time, and dropping a point joins its two windows. Beside it lie the slow calls
 * that ended since the point before.
 *
 * A file that the disk does not take is held in memory, where it is read like any other, until the
 * disk does.
 *
 * Its times may be ahead of the wall clock: see clock_steps.h.
 *
 * Everything here blocks. A thread holds the lock around all but the first two. */
#pragma once

#include "util/array.h"
#include "util/blob.h"

#include <pthread.h>

#define HISTORY_FOLDER "history-1"
#define HISTORY_HELD_BYTES (64 * (uint64_t)MIB)
#define HISTORY_OUTAGES 62

enum point_file { POINT_TOTALS, POINT_SLOW_CALLS, POINT_FILES };

struct point {
    uint64_t unix_ms;
    uint32_t bytes[POINT_FILES]; /* 0 if there is no such file */
    bool is_damaged[POINT_FILES];
    unsigned char *held[POINT_FILES]; /* NULL once it is on the disk */
};

struct series {
    uint64_t uid, pid, instance, started_ms;
    char name[LABEL_BYTES];
    ARRAY(struct point) points; /* oldest first */
    uint64_t bytes;             /* on the disk */
    bool is_checked;
    bool runs;      /* its last point was written by this daemon, and is of a live process */
    bool has_ended; /* the same, but of one that has ended */
};

/* From when a daemon that was killed was last known to run, until the next one started. On the wall
 * clock. */
struct outage {
    uint64_t from_ms, to_ms;
};

struct history {
    pthread_mutex_t lock;
    char folder[PATH_BYTES - 512];
    int lock_file;
    void (*report)(const char *path, const char *problem); /* from any thread */
    ARRAY(struct series) series;
    uint64_t held_bytes, most_held_bytes;
    uint64_t refusals; /* how many writes have failed */
    int write_error;   /* of the last one, until all is on the disk again */
    struct outage outages[HISTORY_OUTAGES];
};

/* Makes the folder in `state_folder`, and reads what is there. -EBUSY if another daemon has it.
 * Call history_close whatever this gives. */
int history_open(struct history *history, const char *state_folder,
                 void (*report)(const char *path, const char *problem));
void history_close(struct history *history);

/* 0 if it has no points. */
static inline uint64_t history_last_ms(const struct series *series)
{
    return series->points.count ? series->points.at[series->points.count - 1].unix_ms : 0;
}

/* These two give NULL if there is none, or no memory for one. Adding a series may move the rest. */
struct series *history_find(const struct history *history, const struct process_info *info);
struct series *history_add(struct history *history, const struct process_info *info);

/* Gives a file that is whole; or NULL, after marking and reporting it if it is damaged. */
struct blob *history_read(const struct history *history, const struct series *series,
                          struct point *point, enum point_file file);

/* The latest totals that are whole, or NULL. `series` may be NULL. */
struct blob *history_read_last(const struct history *history, struct series *series);

/* Holds what the disk does not take, unless more than `held_limit_bytes` would then be held. */
int history_write(struct history *history, struct series *series, struct point *point,
                  enum point_file file, const struct blob *snapshot, uint64_t held_limit_bytes);

/* Tries the disk again for what is held. */
void history_flush(struct history *history);

void history_drop_point(struct history *history, struct series *series, uint32_t index);

/* Removes the series that have no points, which moves the rest. */
void history_sweep(struct history *history);
