/* Says whose numbers a view shows, and what they lack. Callers: views and exports. */
#pragma once

#include "profile/profile.h"
#include "text/grid.h"
#include "util/json_writer.h"

#define HEADING_BYTES 256

const char *heading_state(const struct process_info *info);

/* As "memcached", or "memcached and others". */
void heading_title(const struct profile *profile, char title[2 * LABEL_BYTES]);

/* A line or two above a table, or what to do if there is no process. */
void heading_put(const struct screen *screen, const struct profile *profile);

/* The same above a table of threads, or above why it has no rows. */
void heading_put_above_threads(const struct screen *screen, const struct profile *profile,
                               const struct grid *grid, const char *if_empty);

/* Of the live processes, at the start of a window and at its end. */
void heading_sum_resident(const struct profile *profile, uint64_t *before, uint64_t *after);

/* If the profile is of a window: the time that it really covers. */
void heading_put_window_json(struct json *json, const struct profile *profile);

/* What the numbers lack, as numbers. */
void heading_put_gaps_json(struct json *json, const struct profile *profile);

static inline bool heading_thread_has_tid(const struct thread *thread)
{
    return thread->is.kind == THREAD_LIVE || thread->is.kind == THREAD_FIBER;
}

/* As "worker (tid 412)" or "worker (30 ended)", with the pid if there are several processes. */
void heading_of_thread(const struct profile *profile, const struct thread *thread,
                       char heading[HEADING_BYTES]);

/* Whether views of the present moment show the thread. Beside a process that runs, those that have
 * exited are history. */
bool heading_thread_is_current(const struct profile *profile, const struct thread *thread);

/* Opens an object in an array, with the fields that name a thread. */
void heading_open_thread_json(struct json *json, const struct profile *profile,
                              const struct thread *thread);
