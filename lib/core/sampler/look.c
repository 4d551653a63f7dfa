#include "core/sampler/look.h"

#include "core/sampler/live_stack.h"
#include "core/sampler/thread_buffers.h"

#include <sys/syscall.h>
#include <unistd.h>

#define MOST_TRIES 3
#define ONE_SAMPLE_HZ 10000
#define ONE_SAMPLE_BUFFER_BYTES (64 * KIB)
#define ONE_SAMPLE_PAUSE_NS (150 * NS_PER_US)
#define ONE_SAMPLE_PATIENCE_NS (10 * NS_PER_MS)

bool look_prepare(struct sampler *sampler)
{
    if (!sampler->target.cache || !sampler_prepare(sampler))
        return false;
    /* Without samples nobody has heard of new code. */
    sampler->space.map.is_stale |= !sampler->threads.hz;
    sampler_catch_up(sampler);
    return true;
}

static void note_refusal(struct sampler *sampler, enum look_refusal refusal)
{
    sampler->target.segment->header->info.look_refusal = refusal;
}

static void describe(struct sampler *sampler, const struct blocked_call *call,
                     struct thread_stack *stack)
{
    pid_t pid = sampler->target.pid;
    blocked_call_describe(&sampler->target,
                          pid && pid != sampler->space.inner_pid ? &sampler->last_holder : NULL,
                          call, stack);
}

static void set_frames(struct thread_stack *stack, const struct unwind_stack *frames,
                       struct stack_keys *keys)
{
    uint64_t exact[MAX_STACK_KEYS];
    struct stack_keys own;
    own.exact = exact;
    keys = keys ? keys : &own;
    stack_keys_of(keys, frames);
    thread_stack_set_frames(stack, keys->exact, keys->exact_count);
}

/* It counts only if the thread is in the same call afterwards. */
enum thread_state look_at_blocked(struct sampler *sampler, uint32_t tid, struct thread_stack *stack,
                                  struct stack_keys *keys)
{
    struct blocked_call call, after;
    struct unwind_stack frames;
    enum thread_state state = blocked_call_read(&sampler->target, tid, &call);
    for (int try = 0; state == THREAD_BLOCKED && try < MOST_TRIES; try++, call = after) {
        struct registers registers = {{0}};
        registers.of[REGISTER_SP] = call.sp;
        registers.of[REGISTER_PC] = call.pc;
        thread_stack_start(stack, tid);
        describe(sampler, &call, stack);
        live_stack_unwind(&sampler->space, registers, false, &frames);
        state = blocked_call_read(&sampler->target, tid, &after);
        if (state == THREAD_BLOCKED && memcmp(&call, &after, sizeof call) == 0) {
            set_frames(stack, &frames, keys);
            note_refusal(sampler, frames.count                 ? LOOK_ALLOWED
                                  : sampler->is_filter_untried ? LOOK_UNTRIED
                                                               : LOOK_FILTERED);
            return state;
        }
    }
    thread_stack_start(stack, tid);
    if (state == THREAD_FORBIDDEN) {
        stack->is.flags = STACK_FORBIDDEN;
        note_refusal(sampler, LOOK_NOT_PERMITTED);
    }
    return state == THREAD_BLOCKED ? THREAD_RUNNING : state;
}

static bool await_sample(struct sample_buffer *buffer, uint64_t until_ns,
                         struct perf_record *record)
{
    until_ns = min_u64(until_ns, clock_ns(CLOCK_MONOTONIC) + ONE_SAMPLE_PATIENCE_NS);
    do {
        syscall(SYS_futex, &(uint32_t){0}, 0, 0, &(struct timespec){0, ONE_SAMPLE_PAUSE_NS}, NULL,
                0);
        while (sample_buffer_next(buffer, UINT64_MAX, record)) {
            if (record->type == PERF_SAMPLE)
                return true;
        }
    } while (clock_ns(CLOCK_MONOTONIC) < until_ns);
    return false;
}

static void take_one_sample(struct sampler *sampler, uint64_t until_ns, struct thread_stack *stack)
{
    struct sample_buffer buffer = {
        .data_bytes = (uint32_t)max_u64(ONE_SAMPLE_BUFFER_BYTES, sample_buffer_bytes(0)),
        .stack_bytes = MAX_STACK_COPY_BYTES};
    struct perf_choice choice = {(uint32_t)stack->is.tid, NS_PER_S / ONE_SAMPLE_HZ, true};
    struct perf_record record;
    if (clock_ns(CLOCK_MONOTONIC) >= until_ns || !target_may_use_perf(&sampler->target))
        return;
    if (sample_buffer_open_perf(&buffer, choice) != 0) {
        choice.with_kernel = false;
        if (sample_buffer_open_perf(&buffer, choice) != 0)
            return;
    }
    for (int try = 0; try < 2 && await_sample(&buffer, until_ns, &record); try++) {
        uint64_t exact[MAX_STACK_KEYS];
        struct stack_keys keys;
        keys.exact = exact;
        stack_keys_make(&keys, &sampler->space, &sampler->roots, &record, buffer.stack_bytes);
        stack->is.flags = 0;
        thread_stack_set_frames(stack, exact, keys.exact_count);
        if (!keys.short_copy_sp)
            break;
        thread_buffers_map_stack(&sampler->target, keys.short_copy_sp);
    }
    sample_buffer_close(&buffer, false);
}

enum thread_state look_at(struct sampler *sampler, uint32_t tid, uint64_t since_ns,
                          uint64_t until_ns, struct thread_stack *stack)
{
    const struct sampled_thread *sampled = sampled_threads_find(&sampler->threads, tid);
    enum thread_state state = look_at_blocked(sampler, tid, stack, NULL);
    if (state == THREAD_RUNNING && sampled && sampled->last_node && sampled->sampled_ns >= since_ns)
        thread_stack_set_sample(stack, sampler->target.segment, sampled->last_node);
    else if (state == THREAD_RUNNING)
        take_one_sample(sampler, until_ns, stack);
    /* It may have blocked before it was due for one. */
    if (state == THREAD_RUNNING && !stack->count)
        state = look_at_blocked(sampler, tid, stack, NULL);
    if (state == THREAD_BLOCKED && sampled && sampled->wait.node)
        stack->is.waited_ns = excess_u64(clock_ns(CLOCK_MONOTONIC), sampled->wait.still_ns);
    return proc_thread_state(sampler->target.pid, tid, stack->name) > '?' ? state : THREAD_GONE;
}

bool look_again(struct sampler *sampler, const struct thread_stack *stack)
{
    struct blocked_call call;
    struct thread_stack again;
    thread_stack_start(&again, (uint32_t)stack->is.tid);
    if (blocked_call_read(&sampler->target, (uint32_t)stack->is.tid, &call) == THREAD_BLOCKED)
        describe(sampler, &call, &again);
    return again.is.wait == stack->is.wait && again.is.holder_tid == stack->is.holder_tid;
}

/* The name that the thread has given itself comes before the kernel's. */
static void take_label(const struct segment *segment, struct thread_stack *stack)
{
    EACH_LIVE_SLOT (slot, segment) {
        if (slot->tid == stack->is.tid && load_relaxed(&slot->label[0]))
            slot_label(slot, stack->name);
    }
}

bool look_at_holder(struct sampler *sampler, const struct thread_stack *waiter, uint64_t until_ns,
                    struct thread_stack *holder)
{
    if (!waiter->is.holder_tid)
        return false;
    if (holder->is.tid != waiter->is.holder_tid &&
        look_at(sampler, (uint32_t)waiter->is.holder_tid,
                clock_ns(CLOCK_MONOTONIC) - waiter->is.waited_ns, until_ns, holder) == THREAD_GONE)
        holder->is.tid = 0;
    if (holder->is.tid)
        take_label(sampler->target.segment, holder);
    return holder->is.tid && look_again(sampler, waiter);
}

void look_at_interrupted(struct sampler *sampler, uint32_t tid, const struct registers *registers,
                         struct thread_stack *stack)
{
    struct unwind_stack frames;
    thread_stack_start(stack, tid);
    proc_thread_state(sampler->target.pid, tid, stack->name);
    take_label(sampler->target.segment, stack);
    live_stack_unwind(&sampler->space, *registers, true, &frames);
    set_frames(stack, &frames, NULL);
}
