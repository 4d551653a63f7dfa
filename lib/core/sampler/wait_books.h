/* Holds the waits that a thread's samples stand for against the time for which it was blocked.
 * Callers: the sampler. */
#pragma once

#include "core/sampler/sampled_threads.h"

/* The time since the last pass, over the chance of being looked at. */
struct estimate {
    uint64_t ns;
    bool is_sure;
};

/* What a look at that moment is worth. Unless it was sure, all that no look stands for yet. */
uint64_t wait_books_value(const struct target *target, struct sampled_thread *thread,
                          struct estimate estimate, uint64_t now_ns);

/* A look has found a wait, which has got that value. */
void wait_books_note_look(struct sampled_thread *thread, uint32_t node, uint64_t value_ns,
                          bool is_short);

/* The thread has not run since the last look, nor in that further time. */
void wait_books_prolong(const struct target *target, struct sampled_thread *thread,
                        uint64_t from_ns, uint64_t to_ns);

/* Adds blocked time to the remainder. `thread` is NULL for one that was never found. */
void wait_books_write_off(const struct target *target, const struct sampled_thread *thread,
                          uint64_t ns);

/* If it is time to, deals with blocked time that no look has come for. */
void wait_books_review(const struct sampled_threads *threads, struct sampled_thread *thread,
                       uint64_t now_ns);

/* The same for all that is left, when the thread has ended or is sampled no longer. */
void wait_books_close(const struct target *target, struct sampled_thread *thread, uint64_t now_ns);
