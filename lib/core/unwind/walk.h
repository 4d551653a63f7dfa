/* The steps from a frame to its caller. One that fails leaves the walk as it was. Callers: the
 * unwinder. */
#pragma once

#include "core/unwind/call_site.h"
#include "core/unwind/rules_cache.h"

#define MAX_STACK_FRAMES 256

struct walk_position {
    struct registers registers;
    /* With the first, the pc is no return address. */
    enum { FROM_INTERRUPT, FROM_TABLE, FROM_CODE, FROM_POINTER } source;
};

struct walk {
    const struct unwinder *unwinder;
    const struct stack_copy *copy;
    struct walk_position at;
};

enum step {
    STEP_FAILED,
    STEP_TAKEN,
    STEP_AT_THREAD_START,
    STEP_AT_FIBER_START,
    STEP_AT_NULL, /* a return address or frame pointer of 0, by which some runtimes mark either */
};

/* Sets the frame that the walk stands in, and gives its rules. NULL if there is no code. */
struct cached_rules *walk_locate(const struct walk *walk, struct unwind_frame *frame);

/* By all that is certain, which is not the frame pointer of code without a table. */
enum step walk_step(struct walk *walk, struct unwind_frame *frame,
                    const struct cached_rules *cached);

/* For a frame without a table: by its frame pointer, or as if it had put nothing on the stack. */
enum step walk_step_by_pointer(struct walk *walk, const struct unwind_frame *frame);
enum step walk_step_from_leaf(struct walk *walk);

/* False if the rules need what is not known. */
bool walk_find_cfa(const struct walk *walk, const struct unwind_frame *frame,
                   const struct cached_rules *cached, uint64_t *cfa);
enum step walk_step_from_cfa(struct walk *walk, const struct unwind_frame *frame,
                             const struct cached_rules *cached, uint64_t cfa);

/* Whether the frame pointer, as the walk has it, leads to this frame's caller. */
bool walk_has_frame_pointer(const struct walk *walk, const struct unwind_frame *frame,
                            const struct cached_rules *cached);

/* Whether the frame's return address was put there by whoever made a fiber's stack. If so, the
 * frame becomes that of the code at that address. */
bool walk_is_fiber_start(const struct unwinder *unwinder, struct unwind_frame *frame,
                         bool is_from_table);

/* Whether the frame that the walk has come to can have called the code at `callee`. A signal or the
 * start of a fiber may. */
enum reach walk_reach(const struct walk *walk, uint64_t callee);
