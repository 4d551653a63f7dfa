/* What the hooks call for a block that is sampled, and for one that may have been. It runs inside
 * the host's calls of its allocator, so it allocates nothing and takes no lock. */
#include "runtime/heap/heap_tables.h"
#include "runtime/process/os.h"
#include "runtime/process/seccomp.h"
#include "runtime/record/untimed_stack.h"
#include "runtime/record/writer.h"

#include <sys/prctl.h>

#define PAGE_BYTES (4 * KIB)
#define OWN_FRAME_BYTES 512
/* So that little is missing from the last snapshot of a host that runs out of memory. */
#define MOST_GROWTH_BYTES (32 * (int64_t)MIB)
/* The drafts fill up in steps. Each wakes the collector, and after the first few each doubles the
 * interval. So a collector that is behind costs precision, and no stacks. */
#define DRAFT_STEPS 16
#define UNTHINNED_STEPS 3
#define LEAST_STEP_UNITS 64
#define MOST_THINNED_INTERVAL (UINT64_C(1) << 38)

struct heap_hooks *heap_offered;
struct heap_tables *heap_tables;

static uint32_t first_of_bucket(const struct heap_tables *tables, uintptr_t block)
{
    return ((uint32_t)(block * UINT64_C(0x9e3779b97f4a7c15) >> 40) & tables->bucket_mask) *
           BUCKET_BLOCKS;
}

static uint32_t step_of(const struct heap_tables *tables, uint32_t units)
{
    return units / (uint32_t)max_u64(tables->draft_units / DRAFT_STEPS, LEAST_STEP_UNITS);
}

uint64_t ringprof_heap_interval_(size_t bytes)
{
    struct heap_tables *tables = load_acquire(&heap_tables); /* order(tables) */
    if (!tables)
        return 0;
    uint32_t step = step_of(tables, load_relaxed(&tables->used_units[size_of_block(bytes)]));
    uint64_t doublings = excess_u64(step, UNTHINNED_STEPS);
    /* Large blocks can come far faster, in bytes, and must leave drafts for the others. */
    return min_u64(size_of_block(bytes) == SMALL
                       ? load_relaxed(&heap_offered->interval) << doublings
                       : load_relaxed(&tables->large_interval) << 2 * doublings,
                   MOST_THINNED_INTERVAL);
}

/* Gives the entry of the block's bucket that had `address`, and that is now the caller's. */
static uint32_t hold(struct heap_tables *tables, uintptr_t block, uintptr_t address)
{
    for (uint32_t first = first_of_bucket(tables, block), at = first; at < first + BUCKET_BLOCKS;
         at++) {
        uintptr_t seen = address;
        /* order(entry): acquire, so its last holder has finished with the ticket. */
        if (load_relaxed(&tables->addresses[at]) == address &&
            swap_if_acq_rel(&tables->addresses[at], &seen, ENTRY_HELD))
            return at;
    }
    return HEAP_NO_ENTRY;
}

uint32_t ringprof_heap_hold_(uintptr_t block)
{
    struct heap_tables *tables = load_acquire(&heap_tables); /* order(tables) */
    return tables && block > ENTRY_HELD ? hold(tables, block, block) : HEAP_NO_ENTRY;
}

static int64_t rough_weight(uint64_t ticket)
{
    uint64_t interval = load_relaxed(&heap_offered->interval);
    return ticket ? (int64_t)max_u64(ticket >> TICKET_OWNER_BITS, interval) : 0;
}

/* The collector changes a ticket only once, so this tries twice at most. */
static void change_ticket(struct heap_tables *tables, uint32_t entry, size_t bytes)
{
    uint64_t old = load_relaxed(&tables->tickets[entry]), new;
    do
        new = bytes ? ticket_of(bytes, ticket_owner(old)) : 0;
    while (!swap_if_relaxed(&tables->tickets[entry], &old, new));
    add_relaxed(&tables->growth_bytes, rough_weight(new) - rough_weight(old));
    uint32_t record = ticket_owner(old) - TICKET_FIRST_RECORD;
    /* order(changed): release, so the collector sees the ticket. */
    if (record < tables->record_count)
        __atomic_fetch_or(&tables->changed[record / 64], UINT64_C(1) << record % 64,
                          __ATOMIC_RELEASE);
}

void ringprof_heap_release_(uint32_t entry, uintptr_t block, size_t bytes)
{
    struct heap_tables *tables = load_acquire(&heap_tables); /* order(tables) */
    /* A signal handler may have forked meanwhile, and the child has other tables. */
    if (!tables || entry == HEAP_NO_ENTRY || load_relaxed(&tables->addresses[entry]) != ENTRY_HELD)
        return;
    if (bytes != HEAP_SAME_SIZE)
        change_ticket(tables, entry, bytes);
    if (!bytes)
        add_relaxed(&heap_offered->filter[heap_filter_index(block)], UINT8_MAX);
    store_release(&tables->addresses[entry], bytes ? block : ENTRY_EMPTY); /* order(entry) */
}

void ringprof_heap_forget_(uintptr_t block)
{
    ringprof_heap_release_(ringprof_heap_hold_(block), block, 0);
}

static uint32_t place(struct heap_tables *tables, uintptr_t block, uint64_t ticket)
{
    uint8_t *filter = &heap_offered->filter[heap_filter_index(block)];
    /* It may have been freed by a call that has no hook. */
    ringprof_heap_forget_(block);
    uint32_t entry =
        load_relaxed(filter) < UINT8_MAX / 2 ? hold(tables, block, ENTRY_EMPTY) : HEAP_NO_ENTRY;
    if (entry == HEAP_NO_ENTRY)
        return entry;
    store_relaxed(&tables->tickets[entry], ticket);
    add_relaxed(&tables->growth_bytes, rough_weight(ticket));
    add_relaxed(filter, 1);
    store_release(&tables->addresses[entry], block); /* order(entry) */
    return entry;
}

/* The lowest units that are free in a row, so that few are ever touched; or `draft_units`. */
static uint32_t claim_draft(struct heap_tables *tables, uint32_t units)
{
    for (uint32_t word = 0; word < tables->draft_units / 64; word++) {
        uint64_t claimed = load_relaxed(&tables->claimed_units[word]), starts = ~claimed;
        for (uint32_t i = 1; i < units && starts; i++)
            starts &= ~claimed >> i;
        uint32_t first = starts ? (uint32_t)__builtin_ctzll(starts) : 0;
        /* order(draft): acquire, so the collector has finished with them. */
        if (starts && swap_if_acq_rel(&tables->claimed_units[word], &claimed,
                                      claimed | ((UINT64_C(1) << units) - 1) << first))
            return word * 64 + first;
    }
    return tables->draft_units;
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
__attribute__((no_sanitize("address", "thread"))) static void copy_stack(struct heap_draft *draft,
                                                                         uint64_t room)
{
    uintptr_t sp = draft->registers.of[REGISTER_SP];
    uint64_t bytes = min_u64(os_own_stack_bytes(sp), room);
    if (!bytes && seccomp_last_allowed(SECCOMP_PEEK) && prctl(PR_GET_SECCOMP) == 0 &&
        (draft->stack_bytes = proc_peek(0, draft->stack, sp, room)))
        return;
    draft->stack_bytes = min_u64(readable_bytes(sp, bytes), room);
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

/* With no room for a mark, only an untimed call can be known to be the innermost. */
static uint32_t innermost_scope(const struct untimed *stack)
{
    uint32_t count = untimed_count(stack);
    return count ? word_name(load_relaxed(untimed_word(&session_get()->segment, stack, count - 1)))
                 : NAME_OTHER;
}

static void hand_over(struct heap_tables *tables, uint32_t index)
{
    uint64_t state, word = ringprof_stack_() | WORD_MANUAL | WORD_ENTER;
    struct writer *writer = writer_is_sentinel(writer_self()) ? NULL : writer_acquire(word, &state);
    bool marks = writer && !writer_is_too_deep(writer) && untimed_record(writer, 1);
    uint32_t mark = add_relaxed(&tables->serial, 1) * MOST_DRAFT_UNITS + index;
    struct heap_draft *draft = heap_draft_at(tables, index);
    draft->mark = mark;
    if (writer && !marks)
        draft->scopes[draft->scope_count++] = innermost_scope(&writer->slot->untimed);
    word = WORD_MARK | MARK_ALLOCATION | (uint64_t)mark << 32;
    store_release(&tables->draft_states[index],
                  marks ? DRAFT_MARKED : DRAFT_READY); /* order(draft) */
    if (marks)
        writer_put_group(writer, &word, 1, writer_last_ticks(writer));
    if (writer)
        writer_release(writer, state);
}

static void describe_thread(struct heap_draft *draft)
{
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
    uint64_t own_bytes = os_own_stack_bytes((uintptr_t)__builtin_frame_address(0));
    uint64_t room =
        own_bytes ? min_u64(own_bytes + OWN_FRAME_BYTES, DRAFT_STACK_BYTES) : DRAFT_STACK_BYTES;
    uint32_t units = (uint32_t)((sizeof(struct heap_draft) + room) / DRAFT_UNIT_BYTES + 1),
             used = 0;
    uint32_t index = claim_draft(tables, units);
    if (index < tables->draft_units) {
        struct heap_draft *draft = heap_draft_at(tables, index);
        used = add_relaxed(&tables->used_units[size_of_block(bytes)], units) - units;
        draft->entry = place(tables, block, ticket_of(bytes, TICKET_FIRST_DRAFT + index));
        draft->units = units;
        draft->bytes = bytes;
        draft->interval = interval;
        describe_thread(draft);
        take_registers(&draft->registers);
        copy_stack(draft, room);
        hand_over(tables, index);
    } else {
        /* Its weight, to within 6%. */
        add_relaxed(&tables->unplaced_bytes, max_u64(bytes, interval + bytes / 3 * 2));
    }
    if (load_relaxed(&tables->is_idle) || step_of(tables, used) != step_of(tables, used + units) ||
        load_relaxed(&tables->growth_bytes) >= MOST_GROWTH_BYTES)
        session_ring(session);
    session_unpin(session);
    errno = saved;
}
