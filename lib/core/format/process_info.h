/* A process's identity, settings and health counters. Callers: any file. */
#pragma once

#include "core/util/base.h"

enum process_state { PROCESS_LIVE, PROCESS_STALE, PROCESS_EXITED, PROCESS_DIED, PROCESS_STATES };
enum signal_state { SIGNAL_NONE, SIGNAL_ARMED, SIGNAL_TAKEN };
enum sampler_kind {
    SAMPLER_NONE,
    SAMPLER_PERF,
    SAMPLER_PERF_USER, /* time in the kernel is not sampled */
    SAMPLER_TIMERS,
    SAMPLER_REFUSED,
};
/* Why timers cannot stand in for perf events. */
enum refusal { REFUSAL_UNKNOWN, REFUSAL_SIGNAL, REFUSAL_FILTER };
/* Why the stacks of blocked threads cannot be had. */
enum look_refusal { LOOK_ALLOWED, LOOK_NOT_PERMITTED, LOOK_FILTERED, LOOK_UNTRIED };
enum heap_hooks_state { HEAP_HOOKS_MISSING, HEAP_HOOKS_IN_EFFECT, HEAP_HOOKS_PASSED_OVER };
enum clock_kind { CLOCK_KIND_MONOTONIC, CLOCK_KIND_TSC, CLOCK_KIND_CNTVCT };

#define BUDGET_ALL_PPM UINT32_C(1000000)
#define BUDGET_EXACT (BUDGET_ALL_PPM + 1)
#define SAMPLE_MAX_HZ 10000
#define DRAWN_UNIT_NS 100000
#define LABEL_BYTES 64
#define INFO_PATH_BYTES 512

/* Snapshots hold these in this order, so the list only grows at its end. */
#define INFO_NUMBERS(X)                                                                            \
    X(pid)                                                                                         \
    X(uid)                                                                                         \
    X(instance) /* random; tells apart processes that had one pid */                               \
    X(state)                                                                                       \
    X(exit_signal)                                                                                 \
    X(processes) /* above 1 when ended processes have been folded together */                      \
    X(forked)                                                                                      \
    X(started_unix_ns)                                                                             \
    X(taken_unix_ns)                                                                               \
    X(threads)                                                                                     \
    X(memory_bytes)                                                                                \
    X(memory_cap_bytes)                                                                            \
    X(budget_ppm)                                                                                  \
    X(cost_ppm)                                                                                    \
    X(counting_ppm)                                                                                \
    X(shed_names)                                                                                  \
    X(disabled_names)                                                                              \
    X(signal)                                                                                      \
    X(signal_state)                                                                                \
    X(clock)                                                                                       \
    X(scope_cost_ns)                                                                               \
    X(stray_ends)                                                                                  \
    X(unended)                                                                                     \
    X(too_deep)                                                                                    \
    X(folded_paths)                                                                                \
    X(folded_names)                                                                                \
    X(ringless_calls)                                                                              \
    X(dumps)                                                                                       \
    X(dump_errno)                                                                                  \
    X(threads_seen) /* those that have ended too */                                                \
    X(refused)      /* the daemon cannot read its version */                                       \
    X(sample_hz)                                                                                   \
    X(sampler)                                                                                     \
    X(samples)                                                                                     \
    X(samples_lost)                                                                                \
    X(unsampled_threads)                                                                           \
    X(functions_on)                                                                                \
    X(functions_resting) /* of those, the ones that the budget has switched off again */           \
    X(sampled_ns)        /* the CPU time that the samples stand for */                             \
    X(answer_cpu_ns)     /* what its last snapshot for the daemon cost the collector */            \
    X(unended_spans)                                                                               \
    X(window_unix_ns)    /* if set, the numbers are of the time from then until they were taken */ \
    X(damaged_windows)   /* files of the history that the window had to do without */              \
    X(tick_ns)           /* the kernel's; 0 if the library made no estimates */                    \
    X(refusal)           /* of a sampler that is refused */                                        \
    X(attached_unix_ns)  /* when the daemon first heard of it */                                   \
    X(missing_processes) /* of `processes`, those whose numbers the daemon did not get */          \
    X(is_attached)       /* it is sampled from outside, and has no library */                      \
    X(unknown_code)      /* it has more mappings of code than there is room for */                 \
    X(look_refusal)      /* an enum look_refusal */                                                \
    X(unseen_threads)    /* for which the last look at all of them had no room */                  \
    X(catches_crashes)                                                                             \
    X(crash_signal)                                                                                \
    X(crash_tid)                                                                                   \
    X(crash_address)                                                                               \
    X(has_all_functions)     /* `enable *` has been in force */                                    \
    X(has_no_match)          /* the patterns of the setting have switched nothing on */            \
    X(cannot_patch)          /* patterns that were to be applied in the host could not be */       \
    X(resident_bytes)        /* of the whole process; 0 if that is not known */                    \
    X(resident_before_bytes) /* in a window, the same at its start */                              \
    X(heap_hooks)            /* an enum heap_hooks_state */                                        \
    X(heap_setting)          /* the mean bytes between samples that was asked for, or 0 */         \
    X(heap_interval)         /* and the one that was last in use */                                \
    X(heap_samples)                                                                                \
    X(heap_stackless_bytes) /* that samples stand for which found no room for their stacks */      \
    X(heap_untracked_bytes) /* or in the table of blocks, so that they are in `alloc` alone */     \
    X(cpu_ns) /* the kernel's count while it was sampled, with children that were not */           \
    X(unsampled_wait_ns) /* blocked time that no sample stands for */                              \
    X(unsampled_idle_ns)                                                                           \
    X(drawn_ns)      /* the values of looks that stand for time they did not see */                \
    X(drawn_squares) /* and their squares, in DRAWN_UNIT_NS */                                     \
    X(throttles)     /* how often the kernel held samples back */                                  \
    X(most_unsampled_threads)                                                                      \
    X(unsampled_children)                                                                          \
    X(daemon_outages)   /* in a window, how often the daemon was killed */                         \
    X(collector_cpu_ns) /* which is not in `cpu_ns` */

/* For `crash_address`, if the signal was sent, or the processor does not tell it. */
#define CRASH_WITHOUT_ADDRESS UINT64_C(0x8000000000000000)

/* Those about samples that only grow: processes add up to them, and a range has their rise. */
#define INFO_SAMPLE_COUNTERS(X) \
    X(samples)                  \
    X(sampled_ns)               \
    X(samples_lost)             \
    X(cpu_ns)                   \
    X(unsampled_wait_ns)        \
    X(unsampled_idle_ns) X(drawn_ns) X(drawn_squares) X(throttles) X(unsampled_children)

struct process_info {
#define X(field) uint64_t field;
    INFO_NUMBERS(X)
#undef X
    char name[LABEL_BYTES];
    char version[16];
    char dump_dir[INFO_PATH_BYTES];
    char dump_path[INFO_PATH_BYTES]; /* the last one tried */
};
