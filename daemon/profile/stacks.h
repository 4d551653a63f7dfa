/* A profile's stacks of single threads: present ones, those of crashes, and those of slow calls.
 * Callers: views and the history. */
#pragma once

#include "core/format/limits.h"
#include "profile/sample_tree.h"

struct stack_entry {
    struct item_stack is;
    uint64_t pid;
    uint32_t process;
    uint32_t first, count; /* its frames, outermost first */
    char name[LABEL_BYTES], call[WAIT_CALL_BYTES], path[WAIT_PATH_BYTES];
};

/* All zero is empty. A stack's id is its index plus one, and 0 is none. */
struct stacks {
    ARRAY(struct stack_entry) list;
    ARRAY(struct sample_node) frames;
};

/* False if memory is out. A frame belongs to the last stack. */
bool stacks_add(struct stacks *stacks, const struct item *item, uint32_t process, uint64_t pid);
bool stacks_add_frame(struct stacks *stacks, struct sample_node frame);

static inline const struct stack_entry *stacks_at(const struct stacks *stacks, uint32_t id)
{
    return id ? &stacks->list.at[id - 1] : NULL;
}

/* The first of that role, or NULL. */
const struct stack_entry *stacks_find(const struct stacks *stacks, uint32_t process,
                                      enum stack_role role);

/* Leaves their places, under a role that nothing looks for. */
void stacks_drop(struct stacks *stacks, uint32_t process, enum stack_role role);

/* `text` is room for the item's. */
struct item stacks_item(const struct stack_entry *stack, char text[sizeof(struct stack_entry)]);

void stacks_free(struct stacks *stacks);
