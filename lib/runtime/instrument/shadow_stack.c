#include "runtime/instrument/shadow_stack.h"

#include "runtime/process/os.h"
#include "runtime/record/names.h"
#include "runtime/record/probe_slow.h"
#include "runtime/record/writer.h"

/* Addresses are their low halves. */
struct entry {
    uint64_t word; /* of its enter, were it timed */
    uint64_t state;
    uint32_t function, call_site, stack;
    uint32_t scope_kind; /* the kind of its scope's word, plus 1 if the rest of that is `word`'s */
};

struct calls {
    uint32_t count;
    uint32_t excess; /* open calls that found no room */
    struct entry entries[BLOCK_BYTES / sizeof(struct entry) - 1];
};

static struct calls *own_calls(void)
{
    const struct slot *slot = writer_self()->slot;
    uint32_t block = slot ? load_relaxed(&slot->functions) : 0;
    return block ? segment_at(&session_get()->segment, block) : NULL;
}

/* Takes the thread's slot too, if this is its first probe. */
static OUT_OF_LINE struct calls *make_calls(uint64_t word)
{
    uint64_t state;
    struct writer *writer = writer_acquire(word, &state);
    if (!writer)
        return NULL;
    struct segment *segment = &session_get()->segment;
    uint32_t block = own_calls() ? 0 : segment_take_blocks(segment, 1, NEED_THREAD);
    if (block) {
        struct calls *calls = segment_at(segment, block);
        calls->count = calls->excess = 0;
        program_order();
        store_relaxed(&writer->slot->functions, block);
    }
    writer_release(writer, state);
    return own_calls();
}

static bool is_deeper(uint32_t stack, uint32_t than)
{
    return (int32_t)(stack - than) < 0;
}

/* Forgets the calls that a longjmp has left, or an exception where the compiler skips the exit
 * hook. The collector finds the same from the same words. */
static void prune(struct calls *calls, uint64_t word)
{
    uint32_t count = calls->count;
    uint64_t innermost = count ? calls->entries[count - 1].word : WORD_MANUAL;
    if (innermost & WORD_MANUAL || word_is_deeper(innermost, word))
        return;
    uint32_t left = words_surviving(&calls->entries[0].word, sizeof *calls->entries, count, word,
                                    writer_self()->slot->stack_top);
    if (left < count) {
        calls->count = left;
        calls->excess = 0;
    }
}

__attribute__((no_sanitize("address", "thread"))) bool
shadow_stack_has_frame(struct function_call call, uintptr_t frame)
{
    const uintptr_t *slot = (const uintptr_t *)frame - 1;
    return frame % sizeof *slot == 0 && os_may_read(slot, (const uintptr_t *)call.stack - 1) &&
           *slot == call.call_site;
}

uintptr_t shadow_stack_confirm_frame(struct function_call call, uintptr_t guess)
{
    const struct calls *calls = own_calls();
    for (uint32_t at = calls ? calls->count : 0; at-- > 0;) {
        const struct entry *entry = &calls->entries[at];
        /* A caller's stack pointer is its callee's frame; an inlined call shares its host's. */
        bool is_inlined = entry->call_site == (uint32_t)call.call_site &&
                          entry->stack == (uint32_t)call.stack && !(entry->word & WORD_MANUAL);
        uint32_t above = entry->stack - (uint32_t)call.stack;
        if (is_inlined)
            above = (uint32_t)(word_rise(writer_place(word_of_stack(call.stack)), entry->word) >>
                               WORD_STACK_SHIFT << 4);
        uintptr_t frame = call.stack + above;
        if (frame == guess || (frame > guess && above < MIB && shadow_stack_has_frame(call, frame)))
            return frame;
    }
    return guess;
}

void shadow_stack_enter(uint32_t name, struct function_call call, uintptr_t frame, uintptr_t copy)
{
    uint64_t gate = names_gate(name);
    if (gate == RINGPROF_GATE_OFF_)
        return;
    uint64_t fingerprint = (call.call_site & WORD_RETURN_MASK) | (copy & 1023) << 8 |
                           (frame ? word_of_stack(frame) : word_of_stack(call.stack) | WORD_MANUAL);
    fingerprint = writer_place(fingerprint);
    struct entry entry = {word_of_name(name) | WORD_ENTER | fingerprint, 0, (uint32_t)call.function,
                          (uint32_t)call.call_site, (uint32_t)call.stack};
    struct calls *calls = own_calls();
    if (unlikely(!calls))
        calls = make_calls(entry.word);
    if (likely(calls))
        prune(calls, entry.word);
    if (unlikely(!calls || calls->count == COUNT_OF(calls->entries))) {
        if (calls)
            calls->excess++;
        writer_count_unguarded(name);
        return;
    }
    struct ringprof_scope_ scope = probe_enter(gate, fingerprint);
    entry.state = scope.state;
    entry.scope_kind = (uint32_t)(scope.word & WORD_KIND_MASK) | (word_name(scope.word) != 0);
    /* Twice, since until the count has moved a signal handler may use the same place, and from then
     * on it may read it. */
    uint32_t at = calls->count;
    calls->entries[at] = entry;
    program_order();
    calls->count = at + 1;
    program_order();
    calls->entries[at] = entry;
}

/* The count that is left once the call and all inside it are gone; `count` if it is not there. */
static uint32_t find(const struct calls *calls, struct function_call call, bool frame_is_gone)
{
    uint32_t found = calls->count;
    for (uint32_t at = calls->count; at-- > 0;) {
        const struct entry *entry = &calls->entries[at];
        bool is_inside = call.stack && is_deeper(entry->stack, (uint32_t)call.stack);
        if (frame_is_gone && !is_inside)
            break;
        if (entry->function != (uint32_t)call.function || (is_inside && !frame_is_gone) ||
            (call.call_site && entry->call_site != (uint32_t)call.call_site))
            continue;
        found = at;
        if (!frame_is_gone)
            break;
    }
    return found;
}

static void end_call(struct calls *calls, uint32_t at)
{
    struct entry entry = calls->entries[at];
    program_order();
    calls->count = at;
    calls->excess = 0;
    uint64_t word = (entry.scope_kind & 1 ? entry.word : 0) | (entry.scope_kind & WORD_KIND_MASK);
    ringprof_exit_(&(struct ringprof_scope_){word, entry.state});
}

void shadow_stack_exit(struct function_call call, bool frame_is_gone)
{
    struct calls *calls = own_calls();
    if (!calls || !calls->count)
        return;
    if (unlikely(calls->excess) &&
        (!call.stack || !is_deeper(calls->entries[calls->count - 1].stack, (uint32_t)call.stack))) {
        calls->excess--;
        return;
    }
    uint32_t at = find(calls, call, frame_is_gone);
    if (at < calls->count)
        end_call(calls, at);
}

/* The count up to the call whose stack pointer that was; or 0. */
static uint32_t count_up_to(const struct calls *calls, uintptr_t stack)
{
    uint32_t count = calls ? calls->count : 0;
    while (count && is_deeper(calls->entries[count - 1].stack, (uint32_t)stack))
        count--;
    return count && calls->entries[count - 1].stack == (uint32_t)stack ? count : 0;
}

bool shadow_stack_has_call_at(uintptr_t stack)
{
    return count_up_to(own_calls(), stack);
}

void shadow_stack_exit_at(uintptr_t stack, uintptr_t call_site)
{
    struct calls *calls = own_calls();
    uint32_t count = count_up_to(calls, stack);
    if (count && calls->entries[count - 1].call_site == (uint32_t)call_site)
        end_call(calls, count - 1);
}
