/* Looks at one thread without stopping it: its stack, and what it waits for. Callers: the sampler,
 * and its owners. */
#pragma once

#include "core/sampler/blocked_call.h"
#include "core/sampler/sampler.h"

/* Before one or more looks. False if memory is out. */
bool look_prepare(struct sampler *sampler);

/* Only a blocked thread gets frames. If `keys` is set, it gets them too. */
enum thread_state look_at_blocked(struct sampler *sampler, uint32_t tid, struct thread_stack *stack,
                                  struct stack_keys *keys);

/* A running thread's frames are those of a sample from `since_ns` or later. One is taken if need
 * be, for which this waits until `until_ns` at most. */
enum thread_state look_at(struct sampler *sampler, uint32_t tid, uint64_t since_ns,
                          uint64_t until_ns, struct thread_stack *stack);

/* Whether the thread is in a wait of that kind for that holder still. */
bool look_again(struct sampler *sampler, const struct thread_stack *stack);

/* False unless the lock has a holder, who holds it still after the look. If `holder` is of that
 * thread already, it stands. Otherwise its `tid` must be another, or 0. */
bool look_at_holder(struct sampler *sampler, const struct thread_stack *waiter, uint64_t until_ns,
                    struct thread_stack *holder);

/* At a thread that stands in a signal handler, which has been given those registers. */
void look_at_interrupted(struct sampler *sampler, uint32_t tid, const struct registers *registers,
                         struct thread_stack *stack);
