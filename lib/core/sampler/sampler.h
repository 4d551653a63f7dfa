/* Samples every thread of one process into its segment's sample tree. Callers: the collector for
 * its own process, and `ringprof attach` for others. */
#pragma once

#include "core/sampler/sampled_threads.h"
#include "core/sampler/stack_keys.h"

/* All zero but for `target` is one that has not begun. */
struct sampler {
    struct target target; /* first, so that its address is ours */
    struct sampled_threads threads;
    struct address_space space;
    struct stack_roots roots;
    /* If set, it is told of each new child process. */
    void (*on_child)(struct sampler *sampler, pid_t child);
    uint64_t scan_due_ns, names_due_ns, mapped_ns;
};

/* Makes the address space if there is none. False if memory is out. */
bool sampler_prepare(struct sampler *sampler);

/* Closes every buffer, and starts afresh at that rate, which may be 0. */
void sampler_set_rate(struct sampler *sampler, uint32_t hz);

/* Follows the threads. Gives the time by which the buffers must be read, or UINT64_MAX. */
uint64_t sampler_review(struct sampler *sampler, uint64_t now_ns);

/* What a host knows of a thread at the moment of a record. */
struct sample_context {
    uint32_t thread_name; /* 0 for the kernel's */
    uint32_t scope_count;
    uint32_t scopes[MAX_DEPTH + 1]; /* outermost first */
};

/* Gives the CPU time that the record stands for. `context` may be NULL. */
uint64_t sampler_take(struct sampler *sampler, struct sampled_thread *thread,
                      const struct sample_context *context, const struct perf_record *record);

/* Takes the records of every thread that is not `is_drained`, and settles the buffers. */
void sampler_take_rest(struct sampler *sampler, uint64_t until_ns);

/* Frees all but the buffers, and leaves one that has not begun. */
void sampler_free(struct sampler *sampler);
