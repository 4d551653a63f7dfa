/* A thread's stack, its wait and a crash, as parts of the views. Callers: `now`, `slow` and `ps`.
 */
#pragma once

#include "profile/profile.h"
#include "text/grid.h"
#include "util/json_writer.h"

/* The fields `stack` and `cut_short`; and `wait`. `stack` may be NULL. */
void stack_put_json(struct json *json, const struct profile *profile,
                    const struct stack_entry *stack);
void wait_put_json(struct json *json, const struct stack_entry *stack);
void holder_put_json(struct json *json, const struct profile *profile,
                     const struct stack_entry *holder);

/* Innermost first, and at most so many frames. */
void stack_put_text(const struct screen *screen, const struct profile *profile,
                    const struct stack_entry *stack, uint32_t most);

/* As "for a mutex" or "in read of pipe:[12]", to follow "waits". */
struct wait_words {
    char text[64 + WAIT_CALL_BYTES + WAIT_PATH_BYTES];
};
struct wait_words wait_in_words(const struct stack_entry *stack);

/* A process that runs has survived whatever it has noted. */
static inline bool crash_is_known(const struct process_info *info)
{
    return info->crash_signal && info->state >= PROCESS_EXITED && !info->window_unix_ns;
}

/* The field `crash`. `process` may be NONE. */
void crash_put_json(struct json *json, const struct profile *profile, uint32_t process);

/* Nothing unless it has crashed. */
void crash_put_text(const struct screen *screen, const struct profile *profile, uint32_t process,
                    uint32_t most);
