/* The history's files, and an index of them.
 *
 * Each process has a series of points. A point holds the process's totals since it started, so a
 * window is the difference of two: a query reads two files however long it is, a restart of the
 * daemon loses no time, and dropping a point joins its two windows. Beside it lie the slow calls
 * that ended since the point before.
 *
 * Its times may be ahead of the wall clock: see wall.h.
 *
 * Everything here blocks. A thread holds the lock around all but the first two. */
#pragma once

#include "util/array.h"
#include "util/blob.h"

#include <pthread.h>

#define ARCHIVE_FOLDER "history-1"

enum point_file { POINT_TOTALS, POINT_SLOW_CALLS, POINT_FILES };

struct point {
    uint64_t unix_ms;
    uint32_t bytes[POINT_FILES]; /* 0 if there is no such file */
    bool is_damaged[POINT_FILES];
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

struct archive {
    pthread_mutex_t lock;
    char folder[PATH_BYTES - 512];
    int lock_file;
    void (*report)(const char *path, const char *problem); /* from any thread */
    ARRAY(struct series) series;
};

/* Makes the folder in `state_folder`, and reads what is there. -EBUSY if another daemon has it.
 * Call archive_close whatever this gives. */
int archive_open(struct archive *archive, const char *state_folder,
                 void (*report)(const char *path, const char *problem));
void archive_close(struct archive *archive);

/* 0 if it has no points. */
static inline uint64_t archive_last_ms(const struct series *series)
{
    return series->points.count ? series->points.at[series->points.count - 1].unix_ms : 0;
}

/* These two give NULL if there is none, or no memory for one. Adding a series may move the rest. */
struct series *archive_find(const struct archive *archive, const struct facts *facts);
struct series *archive_add(struct archive *archive, const struct facts *facts);

/* Gives a file that is whole; or NULL, after marking and reporting it if it is damaged. */
struct blob *archive_read(const struct archive *archive, const struct series *series,
                          struct point *point, enum point_file file);

int archive_write(const struct archive *archive, struct series *series, struct point *point,
                  enum point_file file, const struct blob *snapshot);

void archive_drop_point(const struct archive *archive, struct series *series, uint32_t index);

/* Removes the series that have no points, which moves the rest. */
void archive_sweep(struct archive *archive);
