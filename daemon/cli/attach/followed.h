/* The processes that are sampled from outside, with their children. Each goes into the results when
 * it ends. Callers: `attach` and `run`. */
#pragma once

#include "cli/attach/attached_process.h"
#include "util/failure.h"

#include <signal.h>

struct follow_settings {
    uint32_t hz;
    /* Each process goes by its own program's name, and one that has the library reports for itself.
     * Otherwise a child goes by its parent's name, so that a whole server is one target. */
    bool is_command;
    bool (*has_reported)(pid_t pid); /* then: one that may have ended before that was noticed */
};

/* Blocks the signals. followed_step returns when one is pending. */
bool followed_prepare(struct follow_settings settings, const sigset_t *signals,
                      struct failure *failure);

/* Gives 0, also if it is followed already, or the error of attached_open. */
int followed_add(pid_t pid, const char *name);

/* Adds the children that those have now. Any that is found later is new. */
void followed_begin(void);

uint32_t followed_count(void);

/* Does what is due, and waits until more is, or until `until_ns`. False if a signal is pending. */
bool followed_step(uint64_t until_ns);

/* Reads and ends them all. Gives the first error of results_add. */
int followed_finish(void);

/* Says on standard error how many were left out since the last call, and why. */
void followed_tell_refusals(void);
