#include "views/now_threads.h"

#include "text/heading.h"
#include "util/search.h"
#include "views/views.h"

#include <inttypes.h>
#include <stdio.h>

static bool is_found(const struct profile *profile, const char *search, const struct thread *thread,
                     const struct stack_entry *stack)
{
    const struct name_entry *names = profile->names.list.at;
    char title[HEADING_BYTES];
    snprintf(title, sizeof title, "%s %" PRIu64 " pid %" PRIu64, thread->name, thread->is.tid,
             profile->processes.at[thread->process].pid);
    bool finds = search_finds(search, title, strlen(title)) ||
                 (stack && search_finds(search, stack->path, strlen(stack->path)));
    for (uint32_t i = 0; i < thread->open.count; i++) {
        const struct open_call *open = now_open_call(profile, thread, i);
        finds |= search_finds(search, names[open->is.name].text, names[open->is.name].length) ||
                 search_finds(search, open->tag.text, open->tag.length);
    }
    for (uint32_t i = 0; stack && i < stack->count && !finds; i++) {
        const struct name_entry *name = &names[profile->stacks.frames.at[stack->first + i].name];
        finds = search_finds(search, name->text, name->length);
    }
    return finds;
}

bool now_thread_matches(const struct profile *profile, const struct request *request,
                        const struct thread *thread, const struct stack_entry *stack)
{
    bool matches = request_matches(request, thread->name, strlen(thread->name));
    for (uint32_t i = 0; i < thread->open.count && !matches; i++) {
        const struct name_entry *scope =
            &profile->names.list.at[now_open_call(profile, thread, i)->is.name];
        matches = request_matches(request, scope->text, scope->length);
    }
    return matches && (!request->search || is_found(profile, request->search, thread, stack));
}

uint64_t now_stuck_ns(const struct profile *profile, const struct thread *thread)
{
    const struct item_open *inner =
        thread->open.count ? &now_open_call(profile, thread, thread->open.count - 1)->is : NULL;
    return inner && profile->names.list.at[inner->name].kind != NAME_IDLE ? inner->age_ns + 1 : 0;
}

static int compare_threads(const void *first, const void *second, void *context)
{
    const struct profile *profile = context;
    const struct thread *a = &profile->threads.at[*(const uint32_t *)first],
                        *b = &profile->threads.at[*(const uint32_t *)second];
    int order = compare_u64(profile->processes.at[a->process].state >= PROCESS_EXITED,
                            profile->processes.at[b->process].state >= PROCESS_EXITED);
    order = order ? order : compare_u64(now_stuck_ns(profile, b), now_stuck_ns(profile, a));
    return order ? order : (a > b) - (a < b);
}

uint32_t *now_order_threads(const struct profile *profile)
{
    uint32_t *order = calloc(profile->threads.count + 1, sizeof *order);
    for (uint32_t i = 0; order && i < profile->threads.count; i++)
        order[i] = i;
    if (order)
        qsort_r(order, profile->threads.count, sizeof *order, compare_threads, (void *)profile);
    return order;
}

void now_open_thread_json(struct json *json, struct profile *profile, const struct request *request,
                          const struct thread *thread)
{
    heading_open_thread_json(json, profile, thread);
    if (request->now.events && thread->is.kind == THREAD_FIBER)
        json_number(json, "place", (uint64_t)(thread - profile->threads.at));
    if (request->now.events)
        recent_put_events_json(json, profile, thread,
                               &(struct request){.limit = request->now.events});
    json_open(json, "open", '[');
    for (uint32_t i = 0; i < thread->open.count; i++) {
        const struct open_call *open = now_open_call(profile, thread, i);
        const struct name_entry *scope = &profile->names.list.at[open->is.name];
        json_open(json, NULL, '{');
        json_text(json, "name", scope->text, scope->length);
        json_string(json, "kind", name_table_kind(&profile->names, (uint32_t)open->is.name));
        json_number_or_null(json, "age_ns", open->is.age_ns, open->is.timed || open->is.age_ns);
        json_bool(json, "approximate", !open->is.timed && open->is.age_ns);
        tag_put_json(json, &open->tag);
        json_close(json, '}');
    }
    json_close(json, ']');
}
