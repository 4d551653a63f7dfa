#include "core/unwind/guess.h"

/* OpenSSL's SHA-512 has the largest frame that is found through the red zone, of up to 3.5 KiB. */
#define RED_ZONE_FRAME_BYTES (4 * KIB)
#define MOST_TRIALS 32
#define MOST_CODE_WORDS 128
/* The C library calls a thread's function, or `main`, through so many frames of its own. */
#define START_FRAMES 3

/* What a guess leads to. */
struct trial {
    bool is_whole;     /* and each call on the way can reach its callee */
    bool is_outermost; /* the guessed caller is what starts the thread */
};

/* A return address of 0 counts as no start here, since any stale word might be one. */
static struct trial try_walk(struct walk walk)
{
    struct trial trial = {false};
    for (int count = 0; count < MAX_STACK_FRAMES; count++) {
        struct unwind_frame frame;
        const struct cached_rules *cached = walk_locate(&walk, &frame);
        bool has_table = cached && rules_are_of_table(cached);
        enum step step = cached ? walk_step(&walk, &frame, cached) : STEP_FAILED;
        if (step == STEP_FAILED && cached && !has_table)
            step = walk_step_by_pointer(&walk, &frame);
        trial.is_whole = step == STEP_AT_THREAD_START || step == STEP_AT_FIBER_START;
        trial.is_outermost = step == STEP_AT_THREAD_START && count < START_FRAMES;
        if (step != STEP_TAKEN ||
            (walk.at.source == FROM_TABLE && walk_reach(&walk, frame.function) < REACH_MAYBE))
            break;
    }
    return trial;
}

struct search {
    const struct unwind_frame *frame;
    struct cached_rules cached; /* a copy, since trials use the cache */
    struct frame_size size;
    enum reach least_reach;
};

static bool points_at_code(const struct walk *walk, uint64_t address)
{
    uint64_t word;
    struct unwind_module module;
    return stack_copy_read(walk->copy, address, &word) &&
           walk->unwinder->find(walk->unwinder->context, word - 1, &module);
}

/* Takes a caller only if no other passes. Stale frames of an earlier, direct call may lead to the
 * thread's start as well as the true ones do, so a surer call is no better. What starts the thread
 * calls only once, so it is no rival. */
static enum step take_only_caller(struct walk *walk, const struct search *search, bool needs_trial)
{
    uint64_t sp = walk->at.registers.of[REGISTER_SP] & ~UINT64_C(7);
    uint64_t copied = excess_u64(walk->copy->address + walk->copy->bytes, sp);
    struct walk found = *walk;
    uint32_t count = 0, trials = 0, code_words = 0;
    if (!needs_trial && search->size.most > copied)
        return STEP_FAILED;
    for (uint64_t bytes = search->size.least;
         bytes <= min_u64(search->size.most, copied) && count < 2; bytes += sizeof bytes) {
        struct walk next = *walk;
        if (!points_at_code(walk, sp + bytes - sizeof bytes))
            continue;
        if (++code_words > MOST_CODE_WORDS)
            return STEP_FAILED;
        if (walk_step_from_cfa(&next, search->frame, &search->cached, sp + bytes) != STEP_TAKEN ||
            walk_reach(&next, search->frame->function) < search->least_reach)
            continue;
        if (++trials > MOST_TRIALS)
            return STEP_FAILED;
        struct trial trial = needs_trial ? try_walk(next) : (struct trial){true};
        if (!trial.is_whole || (count && trial.is_outermost))
            continue;
        count++;
        found = next;
    }
    if (count != 1)
        return STEP_FAILED;
    *walk = found;
    return STEP_TAKEN;
}

static struct frame_size size_of_frame(const struct walk *walk, const struct unwind_frame *frame,
                                       struct cached_rules *cached)
{
    const struct table_cache *tables = &walk->unwinder->cache->tables;
    struct frame_entry entry;
    if (!cached->size.most)
        cached->size =
            cached->rules.cfa.kind == RULE_REGISTER &&
                    eh_frame_find(tables, frame->module.table, cached->rules.function, &entry)
                ? code_rules_frame_size(
                      (struct table_reader){tables, frame->module.table, entry.start, entry.end},
                      &cached->rules)
                : (struct frame_size){0, FRAME_UNBOUNDED};
    return cached->size;
}

enum step guess_caller(struct walk *walk, const struct unwind_frame *frame,
                       struct cached_rules *cached)
{
    uint64_t cfa;
    if (HAS_LINK_REGISTER || cached->rules.is_signal_frame ||
        walk_find_cfa(walk, frame, cached, &cfa))
        return STEP_FAILED;
    bool lacks_pointer = !walk->at.registers.of[REGISTER_FP];
    struct frame_size size = lacks_pointer ? size_of_frame(walk, frame, cached) : cached->size;
    struct search search = {frame, *cached, {0, RED_ZONE_FRAME_BYTES}, REACH_SURELY};
    if (walk->at.source == FROM_INTERRUPT && cached->rules.cfa.kind == RULE_EXPRESSION &&
        take_only_caller(walk, &search, true) == STEP_TAKEN)
        return STEP_TAKEN;
    if (!lacks_pointer)
        return STEP_FAILED;
    search.size = size;
    search.least_reach = REACH_MAYBE;
    /* Within bounds the caller is there for sure, so one that is alone needs no trial. */
    return search.size.most != FRAME_UNBOUNDED &&
                   take_only_caller(walk, &search, false) == STEP_TAKEN
               ? STEP_TAKEN
               : take_only_caller(walk, &search, true);
}

/* Where frame pointers lead on, a stale return address would make a whole stack too. So the caller
 * must be in a module that has tables. */
enum step guess_caller_of_leaf(struct walk *walk, const struct unwind_frame *frame)
{
    struct walk next = *walk;
    struct unwind_frame caller;
    const struct cached_rules *cached =
        walk_step_from_leaf(&next) == STEP_TAKEN ? walk_locate(&next, &caller) : NULL;
    if (!cached ||
        ((cached->kind == RULES_NONE || cached->kind == RULES_OF_CODE) &&
         (HAS_LINK_REGISTER || !caller.module.table->base)) ||
        walk_reach(&next, frame->function) < REACH_MAYBE || !try_walk(next).is_whole)
        return STEP_FAILED;
    *walk = next;
    return STEP_TAKEN;
}
