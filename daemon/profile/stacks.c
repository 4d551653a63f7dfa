#include "profile/stacks.h"

#include "core/util/utf8.h"

#include <stdio.h>

/* Up to the next zero byte, which it passes. */
static void take_text(const char **at, const char *end, char *to, size_t bytes)
{
    size_t length = strnlen(*at, (size_t)(end - *at));
    memcpy(to, *at, utf8_clip(*at, length, bytes - 1));
    *at += length + (*at + length < end);
}

bool stacks_add(struct stacks *stacks, const struct item *item, uint32_t process, uint64_t pid)
{
    struct stack_entry stack = {item->stack, pid, process, stacks->frames.count};
    const char *at = item->text, *end = at + item->text_length;
    take_text(&at, end, stack.name, sizeof stack.name);
    take_text(&at, end, stack.call, sizeof stack.call);
    take_text(&at, end, stack.path, sizeof stack.path);
    return array_push(&stacks->list, stack);
}

bool stacks_add_frame(struct stacks *stacks, struct sample_node frame)
{
    bool is_added = array_push(&stacks->frames, frame);
    stacks->list.at[stacks->list.count - 1].count += is_added;
    return is_added;
}

const struct stack_entry *stacks_find(const struct stacks *stacks, uint32_t process,
                                      enum stack_role role)
{
    for (uint32_t i = 0; i < stacks->list.count; i++) {
        if (stacks->list.at[i].process == process && stacks->list.at[i].is.role == role)
            return &stacks->list.at[i];
    }
    return NULL;
}

void stacks_drop(struct stacks *stacks, uint32_t process, enum stack_role role)
{
    for (uint32_t i = 0; i < stacks->list.count; i++) {
        if (stacks->list.at[i].process == process && stacks->list.at[i].is.role == role)
            stacks->list.at[i].is.role = STACK_ROLES;
    }
}

struct item stacks_item(const struct stack_entry *stack, char text[sizeof(struct stack_entry)])
{
    int length =
        snprintf(text, sizeof *stack, "%s%c%s%c%s", stack->name, 0, stack->call, 0, stack->path);
    return (struct item){ITEM_STACK, .stack = stack->is, .text = text,
                         .text_length = (size_t)length};
}

void stacks_free(struct stacks *stacks)
{
    free(stacks->list.at);
    free(stacks->frames.at);
}
