#include "views/stack_parts.h"

#include "core/format/parse_value.h"
#include "text/units.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

/* A frame, or a function that was inlined into one. */
struct place {
    const struct sample_node *frame;
    const struct name_entry *function, *file; /* `file` may be NULL */
    uint32_t line;
    bool has_name;
};

/* Innermost first. Gives how many there are. */
static uint32_t places_of(const struct profile *profile, const struct sample_node *frame,
                          struct place places[MOST_INLINED])
{
    const struct name_entry *names = profile->names.list.at;
    const struct inlined_line *line = source_lines_at(&profile->lines, frame->line);
    uint32_t count = 0;
    for (; line && line->caller && count + 1 < MOST_INLINED;
         line = source_lines_at(&profile->lines, line->caller))
        places[count++] =
            (struct place){frame, &names[line->function], &names[line->file], line->number, true};
    places[count] = (struct place){frame, &names[frame->name], line ? &names[line->file] : NULL,
                                   line ? line->number : 0, frame->has_symbol};
    return count + 1;
}

static void put_place_json(struct json *json, const struct profile *profile,
                           const struct place *place)
{
    uint32_t module = place->frame->detail;
    json_open(json, NULL, '{');
    json_text(json, "function", place->has_name ? place->function->text : NULL,
              place->function->length);
    json_string(json, "module",
                module < NAME_FIRST_FREE ? NULL : profile->names.list.at[module].text);
    json_string(json, "file", place->file ? place->file->text : NULL);
    json_number_or_null(json, "line", place->line, place->line);
    json_number_or_null(json, "offset", place->frame->key.address, place->frame->key.address);
    json_close(json, '}');
}

void stack_put_json(struct json *json, const struct profile *profile,
                    const struct stack_entry *stack)
{
    json_bool(json, "cut_short", stack && stack->count && stack->is.flags & STACK_CUT);
    if (!stack || !stack->count) {
        json_string(json, "stack", NULL);
        return;
    }
    json_open(json, "stack", '[');
    for (uint32_t i = 0; i < stack->count; i++) {
        struct place places[MOST_INLINED];
        for (uint32_t at = places_of(profile, &profile->stacks.frames.at[stack->first + i], places);
             at-- > 0;)
            put_place_json(json, profile, &places[at]);
    }
    json_close(json, ']');
}

void wait_put_json(struct json *json, const struct stack_entry *stack)
{
    static const char *const kinds[WAIT_KINDS] = {NULL,   "mutex", "rwlock", "condition", "sleep",
                                                  "poll", "io",    "other",  "join"};
    if (!stack || !stack->is.wait) {
        json_string(json, "wait", NULL);
        return;
    }
    json_open(json, "wait", '{');
    json_string(json, "kind", kinds[stack->is.wait]);
    json_string(json, "syscall", stack->call[0] ? stack->call : NULL);
    json_string(json, "path", stack->path[0] ? stack->path : NULL);
    json_number_or_null(json, "holder_tid", stack->is.holder_tid, stack->is.holder_tid);
    json_close(json, '}');
}

void holder_put_json(struct json *json, const struct profile *profile,
                     const struct stack_entry *holder)
{
    if (!holder) {
        json_string(json, "holder", NULL);
        return;
    }
    json_open(json, "holder", '{');
    json_number(json, "tid", holder->is.tid);
    json_string(json, "name", holder->name);
    stack_put_json(json, profile, holder);
    wait_put_json(json, holder);
    json_close(json, '}');
}

void stack_put_text(const struct screen *screen, const struct profile *profile,
                    const struct stack_entry *stack, uint32_t most)
{
    uint32_t shown = 0;
    for (uint32_t i = stack->count; i-- > 0;) {
        struct place places[MOST_INLINED];
        const struct sample_node *frame = &profile->stacks.frames.at[stack->first + i];
        uint32_t count = places_of(profile, frame, places);
        for (const struct place *at = places; at < places + count && shown++ < most; at++) {
            /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a profile has names */
            const char *function = at->function->text;
            if (frame->name == NAME_OTHER)
                screen_say(screen, TONE_PLAIN, "    (unknown code)");
            else if (at->file)
                screen_say(screen, TONE_PLAIN, "    %s  %s:%" PRIu32, function,
                           basename(at->file->text), at->line);
            else
                screen_say(screen, TONE_PLAIN, "    %s%s%s", function, at->has_name ? "  " : "",
                           at->has_name ? profile->names.list.at[frame->detail].text : "");
        }
    }
    if (shown > most)
        screen_say(screen, TONE_FAINT, "    (--json has the outer frames)");
    else if (stack->count && stack->is.flags & STACK_CUT)
        screen_say(screen, TONE_FAINT, "    (cut short)");
}

struct wait_words wait_in_words(const struct stack_entry *stack)
{
    static const char *const things[WAIT_KINDS] = {[WAIT_MUTEX] = "a mutex",
                                                   [WAIT_RWLOCK] = "a read-write lock",
                                                   [WAIT_CONDITION] = "a condition",
                                                   [WAIT_JOIN] = "a thread to end"};
    struct wait_words words;
    if (things[stack->is.wait])
        snprintf(words.text, sizeof words.text, "for %s", things[stack->is.wait]);
    else if (stack->call[0])
        snprintf(words.text, sizeof words.text, "in %s%s%s%s",
                 stack->call[0] <= '9' ? "system call " : "", stack->call,
                 stack->path[0] ? " of " : "", stack->path);
    else
        snprintf(words.text, sizeof words.text,
                 "outside a system call, as for a page or in a stop");
    return words;
}

static bool has_address(const struct process_info *info)
{
    return info->crash_address != CRASH_WITHOUT_ADDRESS;
}

void crash_put_json(struct json *json, const struct profile *profile, uint32_t process)
{
    const struct process_info *info = process == NONE ? NULL : &profile->processes.at[process];
    if (!info || !crash_is_known(info)) {
        json_string(json, "crash", NULL);
        return;
    }
    json_open(json, "crash", '{');
    json_number(json, "pid", info->pid);
    json_number(json, "signal", info->crash_signal);
    json_number(json, "tid", info->crash_tid);
    const struct stack_entry *stack = stacks_find(&profile->stacks, process, STACK_CRASH);
    json_string(json, "thread", stack && stack->name[0] ? stack->name : NULL);
    json_number_or_null(json, "address", info->crash_address, has_address(info));
    stack_put_json(json, profile, stack);
    json_close(json, '}');
}

void crash_put_text(const struct screen *screen, const struct profile *profile, uint32_t process,
                    uint32_t most)
{
    const struct process_info *info = &profile->processes.at[process];
    const struct stack_entry *stack = stacks_find(&profile->stacks, process, STACK_CRASH);
    char signal[WORD_BYTES], address[48] = "";
    if (!crash_is_known(info))
        return;
    signal_name((int)min_u64(info->crash_signal, 128), signal);
    if (has_address(info) && info->crash_signal != SIGABRT)
        snprintf(address, sizeof address, " at address 0x%" PRIx64, info->crash_address);
    sink_puts(screen->sink, "\n");
    screen_say(screen, TONE_ALARM,
               "Pid %" PRIu64 " crashed with signal %s%s, in thread %s (tid %" PRIu64 ").",
               info->pid, signal, address, stack ? stack->name : "", info->crash_tid);
    if (stack)
        stack_put_text(screen, profile, stack, most);
}
