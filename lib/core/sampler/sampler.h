/* Samples every thread of one process into its segment's sample tree. Callers: the collector for
 * its own process, and `ringprof attach` for others. */
#pragma once

#include "core/sampler/sample_context.h"
#include "core/sampler/sampled_threads.h"
#include "core/sampler/stack_keys.h"

/* For wait_sampler.c. */
struct wait_passes {
    uint64_t passed_ns, due_ns, random;
    uint64_t moved_ns; /* the last pass at which a thread had run, or had yet to be looked at */
    double debt_ns, cost_ns; /* CPU time that has yet to be earned, and what a look takes */
};

struct seen_stack {
    const uint64_t *context; /* the keys of the thread and its scopes */
    uint32_t context_count;
    const struct stack_keys *frames;
    uint64_t cpu_ns; /* 0 if the thread is blocked */
};

/* All zero but for `target` is one that has not begun. */
struct sampler {
    struct target target; /* first, so that its address is ours */
    struct sampled_threads threads;
    struct address_space space;
    struct stack_roots roots;
    struct wait_passes waits;
    bool is_filter_untried; /* which is why the target may not peek */
    bool has_new_program;   /* it has called exec; for the owner to clear */
    uint32_t last_holder;   /* see blocked_call_describe */
    /* If set, it is told of each new child process. */
    void (*on_child)(struct sampler *sampler, struct birth child);
    /* If set, it is told of each stack that has been sampled. */
    void (*on_stack)(struct sampler *sampler, const struct seen_stack *seen);
    uint64_t cpu_ns; /* the kernel's count for the process, when it was last read */
    uint64_t scanned_ns, scan_due_ns, names_due_ns, mapped_ns;
};

/* For a process other than our own, whose main thread may have left. */
void sampler_find_reader(struct sampler *sampler);

/* Makes the address space if there is none. False if memory is out. */
bool sampler_prepare(struct sampler *sampler);

/* Closes every buffer, and starts afresh at that rate, which may be 0. */
void sampler_set_rate(struct sampler *sampler, uint32_t hz);

bool sampler_is_scan_due(const struct sampler *sampler, uint64_t now_ns);

/* Follows the threads. Gives the time by which the buffers must be read, or UINT64_MAX. */
uint64_t sampler_review(struct sampler *sampler, uint64_t now_ns);

/* Afterwards the map of code holds for every sample so far. */
void sampler_catch_up(struct sampler *sampler);

uint32_t sampler_thread_name(struct sampler *sampler, struct sampled_thread *thread,
                             const struct sample_context *context);

/* Writes the keys of the thread and of its scopes, and gives how many. */
uint32_t sampler_context_keys(struct sampler *sampler, struct sampled_thread *thread,
                              const struct sample_context *context, uint64_t *keys);

/* Gives the CPU time that the record stands for. `context` may be NULL. */
uint64_t sampler_take(struct sampler *sampler, struct sampled_thread *thread,
                      const struct sample_context *context, const struct perf_record *record);

/* Takes the records of every thread that is not `is_drained`, and settles the buffers. */
void sampler_take_rest(struct sampler *sampler, uint64_t until_ns);

/* Brings the kernel's count in the process info up to date. False if the process is gone. */
bool sampler_count_cpu(struct sampler *sampler);

/* Before the last snapshot: deals with all blocked time that no look has come for. */
void sampler_close_books(struct sampler *sampler);

/* Frees all but the buffers, and leaves one that has not begun. */
void sampler_free(struct sampler *sampler);
