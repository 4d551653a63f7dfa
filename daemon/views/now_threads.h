/* Choosing, ordering and writing threads by their open calls. Callers: both forms of `now`. */
#pragma once

#include "request/request.h"

static inline const struct open_call *now_open_call(const struct profile *profile,
                                                    const struct thread *thread, uint32_t index)
{
    return &profile->open.at[thread->open.first + index];
}

/* Whether its name or one of its open scopes matches; and whether the search finds one of those, a
 * tag, an id, or a function or the path in `stack`, which may be NULL. */
bool now_thread_matches(const struct profile *profile, const struct request *request,
                        const struct thread *thread, const struct stack_entry *stack);

/* 0 unless its innermost open call is work; else one more than that call's age. */
uint64_t now_stuck_ns(const struct profile *profile, const struct thread *thread);

/* The indexes of all threads: those of running processes first, and the longest stuck. NULL if
 * memory is out. */
uint32_t *now_order_threads(const struct profile *profile);

/* A thread with its open calls. For the page, a fiber also has its place in the profile, since
 * nothing else tells it from the others of its thread. The caller closes the object. */
void now_open_thread_json(struct json *json, struct profile *profile, const struct request *request,
                          const struct thread *thread);
