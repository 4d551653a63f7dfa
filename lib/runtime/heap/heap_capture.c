/* What the hooks call for a block that is sampled, and for one that may have been. It runs inside
 * the host's calls of its allocator, so it allocates nothing and takes no lock. */
#include "runtime/heap/heap_tables.h"
#include "runtime/process/os.h"
#include "runtime/process/seccomp.h"
#include "runtime/record/untimed_stack.h"
#include "runtime/record/writer.h"

#include <sys/prctl.h>

#define PAGE_BYTES (4 * KIB)
/* So that little is missing from the last snapshot of a host that runs out of memory. Blocks that
 * have been freed do not count, or a host that churns would wake the collector all the time. */
#define MOST_WAITING_BYTES (32 * (uint64_t)MIB)

struct heap_hooks *heap_offered;
struct heap_tables *heap_tables;

static uint32_t first_of_bucket(const struct heap_tables *tables, uintptr_t block)
{
    return ((uint32_t)(block * UINT64_C(0x9e3779b97f4a7c15) >> 40) & tables->bucket_mask) *
           BUCKET_BLOCKS;
}

static void note_change(struct heap_tables *tables, uint32_t index)
{
    uint32_t bucket = index / BUCKET_BLOCKS;
    /* order(changed): release, so the collector sees the change. */
    __atomic_fetch_or(&tables->changed[bucket / 64], UINT64_C(1) << bucket % 64, __ATOMIC_RELEASE);
}

void ringprof_heap_forget_(uintptr_t block)
{
    struct heap_tables *tables = load_acquire(&heap_tables); /* order(tables) */
    if (!tables || block <= BLOCK_FREED)
        return;
    for (uint32_t first = first_of_bucket(tables, block), at = first; at < first + BUCKET_BLOCKS;
         at++) {
        uintptr_t seen = block;
        if (load_relaxed(&tables->addresses[at]) == block &&
            swap_if_relaxed(&tables->addresses[at], &seen, BLOCK_FREED)) {
            add_relaxed(&heap_offered->filter[heap_filter_index(block)], UINT8_MAX);
            heap_tables_end_wait(tables, at);
            note_change(tables, at);
        }
    }
}

/* Gives its index, or UINT32_MAX. */
static uint32_t place(struct heap_tables *tables, uintptr_t block, struct sampled_block facts)
{
    uint8_t *filter = &heap_offered->filter[heap_filter_index(block)];
    /* It may have been freed by a call of the allocator's own, which has no hook. */
    ringprof_heap_forget_(block);
    for (uint32_t first = first_of_bucket(tables, block), at = first;
         at < first + BUCKET_BLOCKS && load_relaxed(filter) < UINT8_MAX / 2; at++) {
        uintptr_t seen = BLOCK_EMPTY;
        /* order(block): acquire, so the collector has finished with it. */
        if (!__atomic_compare_exchange_n(&tables->addresses[at], &seen, BLOCK_FILLING, false,
                                         __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
            continue;
        uint32_t kib = (uint32_t)min_u64(max_u64(facts.bytes, facts.interval) / KIB, UINT32_MAX);
        tables->blocks[at] = facts;
        add_relaxed(
            &tables->all_waiting_kib,
            kib - (uint64_t)__atomic_exchange_n(&tables->waiting_kib[at], kib, __ATOMIC_RELAXED));
        add_relaxed(filter, 1);
        store_release(&tables->addresses[at], block); /* order(block) */
        return at;
    }
    return UINT32_MAX;
}

/* The lowest, so that few are ever touched. Gives `draft_count` if there is none. */
static uint32_t claim_draft(struct heap_tables *tables)
{
    uint32_t at = 0;
    for (uint8_t seen; at < tables->draft_count; at++) {
        /* order(draft): acquire, so the collector has finished with it. */
        if ((seen = load_relaxed(&tables->draft_states[at])) == DRAFT_FREE &&
            __atomic_compare_exchange_n(&tables->draft_states[at], &seen, DRAFT_FILLING, false,
                                        __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
            break;
    }
    return at;
}

/* A host may have carved its coroutines' stacks out of a thread's, with guard pages between. */
static uint64_t readable_bytes(uintptr_t sp, uint64_t most_bytes)
{
    uint64_t bytes = PAGE_BYTES - sp % PAGE_BYTES;
    while (bytes < most_bytes && os_is_readable(sp + bytes))
        bytes += PAGE_BYTES;
    return most_bytes ? min_u64(bytes, most_bytes) : bytes;
}

/* What lies above a coroutine's stack may vanish at any moment, so only the kernel may read there.
 * The rest goes word by word, since a host's sanitizer would check a memcpy. */
__attribute__((no_sanitize("address", "thread"))) static void copy_stack(struct heap_draft *draft)
{
    uintptr_t sp = draft->registers.of[REGISTER_SP];
    uint64_t bytes = min_u64(os_own_stack_bytes(sp), sizeof draft->stack);
    if (!bytes && seccomp_last_allowed(SECCOMP_PEEK) && prctl(PR_GET_SECCOMP) == 0 &&
        (draft->stack_bytes = proc_peek(0, draft->stack, sp, sizeof draft->stack)))
        return;
    draft->stack_bytes = readable_bytes(sp, bytes);
    for (size_t i = 0; i < draft->stack_bytes / sizeof *draft->stack; i++)
        draft->stack[i] = ((const volatile uint64_t *)sp)[i];
}

/* Those that a caller keeps across a call. The frame must last until the stack has been copied. */
HOT_INLINE void take_registers(struct registers *registers)
{
#if defined(__x86_64__)
    __asm__ volatile(
        "mov %%rbx, 24(%0); mov %%rbp, 48(%0); mov %%rsp, 56(%0)\n"
        "mov %%r12, 96(%0); mov %%r13, 104(%0); mov %%r14, 112(%0); mov %%r15, 120(%0)\n"
        "lea 0(%%rip), %%rax; mov %%rax, 128(%0)"
        :
        : "r"(registers->of)
        : "rax", "memory");
#else
    __asm__ volatile("stp x19, x20, [%0, 152]; stp x21, x22, [%0, 168]; stp x23, x24, [%0, 184]\n"
                     "stp x25, x26, [%0, 200]; stp x27, x28, [%0, 216]; stp x29, x30, [%0, 232]\n"
                     "mov x16, sp; adr x17, .; stp x16, x17, [%0, 248]"
                     :
                     : "r"(registers->of)
                     : "x16", "x17", "memory");
#endif
}

static void hand_over(struct heap_tables *tables, uint32_t index)
{
    uint64_t state, word = ringprof_stack_() | WORD_MANUAL | WORD_ENTER;
    struct writer *writer = writer_is_sentinel(writer_self()) ? NULL : writer_acquire(word, &state);
    bool marks = writer && !writer_is_too_deep(writer) && untimed_record(writer, 1);
    word = WORD_MARK | MARK_ALLOCATION |
           (uint64_t)(tables->drafts[index].serial * MOST_DRAFTS + index) << 32;
    store_release(&tables->draft_states[index],
                  marks ? DRAFT_MARKED : DRAFT_READY); /* order(draft) */
    if (marks)
        writer_put_group(writer, &word, 1, writer_last_ticks(writer));
    if (writer)
        writer_release(writer, state);
}

static void describe_thread(struct heap_draft *draft)
{
    draft->serial++;
    draft->tid = writer_tid();
    draft->scope_count = 0;
    draft->ns = clock_ns(CLOCK_MONOTONIC);
    for (size_t i = 0; i < sizeof draft->label; i++)
        ((volatile char *)draft->label)[i] = this_thread.label[i];
    if (!draft->label[0])
        prctl(PR_GET_NAME, draft->label, 0UL, 0UL, 0UL);
}

void ringprof_heap_sample_(uintptr_t block, size_t bytes, uint64_t interval)
{
    struct heap_tables *tables = load_acquire(&heap_tables); /* order(tables) */
    struct session *session = tables ? session_pin() : NULL;
    if (!session)
        return;
    int saved = errno;
    uint64_t waiting_bytes = load_relaxed(&tables->all_waiting_kib) * KIB + bytes;
    uint32_t index = claim_draft(tables);
    bool has_draft = index < tables->draft_count;
    uint32_t at = place(tables, block,
                        (struct sampled_block){bytes, (uint32_t)interval, 0,
                                               has_draft ? BLOCK_DRAFTED : BLOCK_BARE});
    if (has_draft) {
        struct heap_draft *draft = &tables->drafts[index];
        draft->block = at;
        draft->bytes = bytes;
        draft->interval = interval;
        describe_thread(draft);
        take_registers(&draft->registers);
        copy_stack(draft);
        hand_over(tables, index);
    } else if (at != UINT32_MAX) {
        note_change(tables, at);
    } else {
        add_relaxed(&tables->unplaced_bytes, max_u64(bytes, interval));
    }
    if (index == (load_relaxed(&tables->is_idle) ? 0 : tables->draft_count / 4) ||
        waiting_bytes >= MOST_WAITING_BYTES)
        session_ring(session);
    session_unpin(session);
    errno = saved;
}
