#include "views/now_stacks.h"

#include "text/gaps.h"
#include "text/heading.h"
#include "text/units.h"
#include "views/health.h"
#include "views/now_threads.h"
#include "views/stack_groups.h"
#include "views/stack_parts.h"

#include <inttypes.h>
#include <stdio.h>

#define FRAMES_IN_TEXT 40
#define THREADS_IN_TEXT 5

/* Also for one that has had no scope. */
static struct thread thread_of(const struct looked_thread *looked)
{
    struct thread bare = {looked->stack->process, .is = {THREAD_LIVE, looked->stack->is.tid}};
    memcpy(bare.name, looked->stack->name, sizeof bare.name);
    return looked->thread ? *looked->thread : bare;
}

static bool matches(const struct request *request, const struct looked_thread *looked)
{
    struct thread thread = thread_of(looked);
    return now_thread_matches(looked->profile, request, &thread, looked->stack);
}

/* What the process's stacks lack, or NULL. */
static const char *gap_of(const struct profile *profile, uint32_t process, const char **code)
{
    const struct process_info *info = &profile->processes.at[process];
    *code = health_look_refusal(info) ? "look_refused" : "no_stacks";
    if (info->state >= PROCESS_EXITED || health_look_refusal(info))
        return info->state >= PROCESS_EXITED ? NULL : health_look_refusal(info);
    if (info->unseen_threads)
        return "Some of its threads are left out for want of room. Raise RINGPROF_MEMORY.";
    return stacks_find(&profile->stacks, process, STACK_NOW)
               ? NULL
               : "It gave no stacks: it is stopped or too busy, has an older library, or this is a "
                 "file. `ringprof now --stacks PID` looks from outside, as root or as its user.";
}

struct listing {
    struct profile *profile;
    const struct request *request;
    struct json *json;
    const struct stack_groups *groups;
    uint32_t *order, next; /* of the profile's threads */
    uint64_t shown;
};

static void list_looked(struct listing *listing, const struct looked_thread *looked)
{
    const struct stack_entry *stack = looked->stack;
    struct thread thread = thread_of(looked);
    if (!matches(listing->request, looked) || listing->shown++ >= listing->request->limit)
        return;
    now_open_thread_json(listing->json, listing->profile, listing->request, &thread);
    stack_put_json(listing->json, listing->profile, stack);
    wait_put_json(listing->json, stack);
    const struct looked_thread *holder =
        stack_groups_find(listing->groups, stack->process, stack->is.holder_tid);
    struct stack_entry named = holder ? *holder->stack : (struct stack_entry){0};
    if (holder && holder->thread)
        memcpy(named.name, holder->thread->name, sizeof named.name);
    holder_put_json(listing->json, listing->profile, holder ? &named : NULL);
    json_number_or_null(listing->json, "waited_ns", stack->is.waited_ns, stack->is.waited_ns);
    json_number(listing->json, "group", looked->group);
    json_close(listing->json, '}');
}

/* Fibers, and the threads of a process that could not be looked at: those that are more stuck than
 * `before`, or for NULL all. */
static void list_others(struct listing *listing, const struct looked_thread *before)
{
    struct profile *profile = listing->profile;
    for (; listing->next < profile->threads.count; listing->next++) {
        const struct thread *thread = &profile->threads.at[listing->order[listing->next]];
        if (before &&
            (before->deadlock || profile->processes.at[thread->process].state >= PROCESS_EXITED ||
             now_stuck_ns(profile, thread) <=
                 (before->is_stuck ? max_u64(before->call_ns, before->stack->is.waited_ns) + 1
                                   : 0)))
            return;
        bool is_left = thread->is.kind == THREAD_FIBER
                           ? thread->open.count
                           : !stack_groups_find(listing->groups, thread->process, thread->is.tid);
        if (!is_left || !heading_thread_is_current(profile, thread) ||
            !now_thread_matches(profile, listing->request, thread, NULL) ||
            listing->shown++ >= listing->request->limit)
            continue;
        now_open_thread_json(listing->json, profile, listing->request, thread);
        stack_put_json(listing->json, profile, NULL);
        wait_put_json(listing->json, NULL);
        json_close(listing->json, '}');
    }
}

int now_stacks_put_json(struct profile *profile, const struct request *request, struct json *json)
{
    struct stack_groups groups;
    struct listing listing = {profile, request, json, &groups, now_order_threads(profile)};
    int error = stack_groups_make(&groups, profile);
    error = listing.order ? error : -ENOMEM;
    for (uint32_t i = 0; !error && i < groups.threads.count; i++)
        groups.order[groups.threads.at[i].rank] = i;
    json_open(json, "threads", '[');
    for (uint32_t i = 0; !error && i < groups.threads.count; i++) {
        list_others(&listing, &groups.threads.at[groups.order[i]]);
        list_looked(&listing, &groups.threads.at[groups.order[i]]);
    }
    if (!error)
        list_others(&listing, NULL);
    json_close(json, ']');
    json_number(json, "omitted_threads", excess_u64(listing.shown, request->limit));
    free(listing.order);
    json_open(json, "deadlocks", '[');
    for (uint32_t i = 0; i < groups.deadlocks.count; i++) {
        json_open(json, NULL, '[');
        for (uint32_t at = groups.deadlocks.at[i]; at != NONE; at = stack_groups_next(&groups, at))
            json_number(json, NULL, groups.threads.at[at].stack->is.tid);
        json_close(json, ']');
    }
    json_close(json, ']');
    json_open(json, "warnings", '[');
    gaps_put_json(json, profile);
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        const char *code, *gap = gap_of(profile, i, &code);
        if (gap)
            json_notice(json, NULL, code, gap);
    }
    json_close(json, ']');
    stack_groups_free(&groups);
    return error;
}

struct thread_words {
    char text[HEADING_BYTES];
};

static struct thread_words thread_in_words(const struct looked_thread *looked)
{
    struct thread_words words;
    struct thread thread = thread_of(looked);
    heading_of_thread(looked->profile, &thread, words.text);
    return words;
}

static void put_deadlock(const struct screen *screen, const struct stack_groups *groups,
                         uint32_t first)
{
    sink_puts(screen->sink, "\n");
    screen_say(screen, TONE_ALARM, "Deadlock:");
    for (uint32_t index = first; index != NONE; index = stack_groups_next(groups, index)) {
        const struct looked_thread *at = &groups->threads.at[index];
        if (at->holder == NONE) {
            screen_say(
                screen, TONE_ALARM,
                "  %s waits for ever for a priority-inheriting mutex, which closes a ring or "
                "whose holder has ended",
                thread_in_words(at).text);
            continue;
        }
        struct thread_words holder = thread_in_words(&groups->threads.at[at->holder]);
        if (at->stack->is.wait == WAIT_JOIN)
            screen_say(screen, TONE_ALARM, "  %s waits for %s to end", thread_in_words(at).text,
                       holder.text);
        else
            screen_say(screen, TONE_ALARM, "  %s waits %s that %s holds", thread_in_words(at).text,
                       wait_in_words(at->stack).text, at->holder == index ? "it" : holder.text);
    }
}

static void put_thread_line(const struct screen *screen, const struct looked_thread *looked,
                            bool with_path)
{
    const struct profile *profile = looked->profile;
    const struct thread *thread = looked->thread;
    const struct open_call *inner = thread && thread->open.count
                                        ? now_open_call(profile, thread, thread->open.count - 1)
                                        : NULL;
    char scope[NAME_MAX_BYTES + 64] = "", waited[64] = "";
    struct tag tag = {0};
    if (inner)
        snprintf(scope, sizeof scope, ", in %s%s%s", profile->names.list.at[inner->is.name].text,
                 inner->is.age_ns ? " for " : "",
                 inner->is.age_ns ? units_time(inner->is.age_ns).text : "");
    else if (looked->stack->is.waited_ns)
        snprintf(waited, sizeof waited, ", for at least %s",
                 units_time(looked->stack->is.waited_ns).text);
    for (uint32_t i = 0; inner && i < thread->open.count; i++)
        tag = now_open_call(profile, thread, i)->tag.length ? now_open_call(profile, thread, i)->tag
                                                            : tag;
    screen_say(screen, TONE_FAINT, "  %s%s%s%s%s%s%s", thread_in_words(looked).text, scope, waited,
               tag.length ? ", tag " : "", tag_show(&tag).text, with_path ? ", on " : "",
               with_path ? looked->stack->path : "");
}

/* `members` are indexes. */
static void put_group(const struct screen *screen, const struct stack_groups *groups,
                      const uint32_t *members, uint32_t count)
{
    const struct looked_thread *first = &groups->threads.at[members[0]];
    struct stack_entry common = *first->stack;
    const struct looked_thread *holder =
        stack_groups_find(groups, common.process, common.is.holder_tid);
    for (uint32_t i = 1; i < count; i++) {
        if (strcmp(groups->threads.at[members[i]].stack->path, common.path) != 0)
            common.path[0] = '\0';
    }
    sink_puts(screen->sink, "\n");
    screen_say(screen, first->deadlock ? TONE_ALARM : TONE_BOLD, "%s thread%s %s%s%s%s",
               units_count(count).text, units_plural(count),
               common.is.flags & STACK_FORBIDDEN ? "could not be looked at"
               : common.is.wait                  ? "waiting "
                                                 : "running",
               common.is.wait ? wait_in_words(&common).text : "",
               !holder                       ? ""
               : common.is.wait == WAIT_JOIN ? ": "
                                             : ", held by ",
               holder ? thread_in_words(holder).text : "");
    for (uint32_t i = 0; i < count && i < THREADS_IN_TEXT; i++) {
        const struct looked_thread *looked = &groups->threads.at[members[i]];
        put_thread_line(screen, looked, looked->stack->path[0] && !common.path[0]);
    }
    if (count > THREADS_IN_TEXT)
        screen_say(screen, TONE_FAINT, "  and %s more", units_count(count - THREADS_IN_TEXT).text);
    stack_put_text(screen, first->profile, &common, FRAMES_IN_TEXT);
}

int now_stacks_put_text(struct profile *profile, const struct request *request,
                        const struct screen *screen)
{
    struct stack_groups groups;
    int error = stack_groups_make(&groups, profile);
    uint32_t count = 0, shown = 0;
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        const char *code, *gap = gap_of(profile, i, &code);
        if (gap)
            screen_say(screen, TONE_WARNING, "Pid %" PRIu64 ": %s", profile->processes.at[i].pid,
                       gap);
    }
    for (uint32_t i = 0; i < groups.deadlocks.count; i++)
        put_deadlock(screen, &groups, groups.deadlocks.at[i]);
    for (uint32_t i = 0; !error && i < groups.threads.count; i++) {
        if (matches(request, &groups.threads.at[groups.order[i]]))
            groups.order[count++] = groups.order[i];
    }
    for (uint32_t first = 0, end = 0; first < count; first = end) {
        while (end < count && groups.threads.at[groups.order[end]].group ==
                                  groups.threads.at[groups.order[first]].group)
            end++;
        if (shown++ < request->limit)
            put_group(screen, &groups, groups.order + first, end - first);
    }
    if (shown > request->limit)
        screen_say(screen, TONE_FAINT, "%s more group%s past the limit.",
                   units_count(shown - request->limit).text, units_plural(shown - request->limit));
    if (!count && groups.threads.count)
        screen_say(screen, TONE_PLAIN, "No thread matches.");
    stack_groups_free(&groups);
    return error;
}
