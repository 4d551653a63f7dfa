#include "views/heap_notes.h"

#include "profile/books.h"
#include "profile/heap_books.h"
#include "text/heading.h"
#include "text/units.h"
#include "views/health.h"

#include <stdio.h>

#define NOTE_BYTES 256

static const char *obstacle_of(const struct profile *profile)
{
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        const struct process_info *info = &profile->processes.at[i];
        if (info->memory_cap_bytes && (info->heap_setting || profile->processes.count == 1) &&
            health_heap_obstacle(info->heap_hooks))
            return health_heap_obstacle(info->heap_hooks);
    }
    return NULL;
}

/* Resident memory or its growth, and the part of that which is in no row, shown or not. */
struct balance {
    bool is_known;
    uint64_t resident_bytes, unexplained_bytes;
};

static struct balance balance_beside(const struct profile *profile, uint64_t explained_bytes)
{
    uint64_t before, after;
    heading_sum_resident(profile, &before, &after);
    uint64_t resident = excess_u64(after, before);
    return (struct balance){after != 0, resident, excess_u64(resident, explained_bytes)};
}

static struct balance balance_of_all(const struct profile *profile)
{
    return balance_beside(profile, samples_sum(&profile->samples, SAMPLE_KIND_HEAP).value);
}

static struct balance balance_of(const struct profile *profile, const struct request *request,
                                 const struct sample_node *all)
{
    for (enum dimension dimension = 0; dimension < DIMENSION_LINE; dimension++) {
        if (request->hits.only[dimension])
            return balance_of_all(profile);
    }
    return balance_beside(profile, all->value);
}

static bool is_mostly_unexplained(struct balance balance)
{
    return balance.unexplained_bytes > balance.resident_bytes / 2;
}

/* False if there is nothing to say. */
static bool spell_balance(const struct profile *profile, struct balance balance,
                          char text[NOTE_BYTES])
{
    bool is_growth = profile_is_window(profile);
    snprintf(text, NOTE_BYTES,
             "No row explains %s (%s) of %sresident memory. That can be from mmap, kept by "
             "the allocator, or %s.",
             units_bytes(balance.unexplained_bytes).text,
             units_share(balance.unexplained_bytes, balance.resident_bytes).text,
             is_growth ? "the growth of " : "",
             is_growth ? "older blocks that were first touched"
                       : "code, stacks and blocks from before sampling began");
    return balance.unexplained_bytes && heap_books_of(profile).interval_bytes;
}

static void warn_of_losses(struct gaps_listener listener, const struct profile *profile,
                           uint32_t kind)
{
    struct heap_books books = heap_books_of(profile);
    if (obstacle_of(profile))
        gaps_warn(listener, "no_heap_hooks", "%s", obstacle_of(profile));
    if (books.setting_bytes && books.interval_bytes > books.setting_bytes)
        gaps_warn(listener, "heap_interval_raised",
                  "Samples are rarer than the setting of %s, to stay within the budget and the "
                  "memory cap.",
                  units_bytes(books.setting_bytes).text);
    if (books.stackless_bytes && !sample_kinds[kind].is_level)
        gaps_warn(listener, "heap_stackless",
                  "Samples for %s of all that was allocated came too fast for their stacks, and "
                  "are under (other).",
                  units_bytes(books.stackless_bytes).text);
    if (books.untracked_bytes && sample_kinds[kind].is_level)
        gaps_warn(listener, "heap_untracked",
                  "Blocks of %s found no room in the table or for their stacks, so what is left "
                  "of them is missing. Raise RINGPROF_MEMORY.",
                  units_bytes(books.untracked_bytes).text);
    if (books.folded_paths)
        gaps_warn(listener, "memory_cap",
                  "At the memory cap, new stacks keep only their innermost frame. Raise "
                  "RINGPROF_MEMORY.");
}

void heap_notes_warn(struct gaps_listener listener, const struct profile *profile, uint32_t kind)
{
    char text[NOTE_BYTES];
    /* Without resident memory at its start, a range's growth is only a bound. */
    if (kind == SAMPLE_KIND_HEAP &&
        (!profile_is_window(profile) || BOOKS_SUM(profile, resident_before_bytes))) {
        struct balance balance = balance_of_all(profile);
        if (is_mostly_unexplained(balance) && spell_balance(profile, balance, text))
            gaps_warn(listener, "heap_unexplained", "%s", text);
    }
    if (sample_kinds[kind].unit == SAMPLE_UNIT_BYTES)
        warn_of_losses(listener, profile, kind);
}

void heap_notes_put_text(const struct screen *screen, const struct profile *profile,
                         const struct request *request, const struct sample_node *all)
{
    uint64_t interval_bytes = heap_books_of(profile).interval_bytes;
    uint32_t kind = request->sample_kind;
    bool is_growth = sample_kinds[kind].is_level && profile_is_window(profile);
    if (all->samples)
        screen_say(screen, TONE_PLAIN, "About %s %s, +/- %s, from a sample every %s",
                   units_bytes(all->value).text,
                   is_growth                     ? "more in use by the rows that grew"
                   : sample_kinds[kind].is_level ? "in use"
                                                 : "allocated",
                   units_bytes(heap_books_error(profile, all)).text,
                   units_bytes(interval_bytes).text);
    else if (interval_bytes)
        screen_say(screen, TONE_PLAIN, "No sample matches. There is one for about every %s.",
                   units_bytes(interval_bytes).text);
    else if (!obstacle_of(profile) && profile->processes.count)
        screen_say(screen, TONE_PLAIN, "No samples of the heap. %s", heap_notes_why_none(profile));
    char text[NOTE_BYTES];
    struct balance balance = balance_of(profile, request, all);
    if (kind == SAMPLE_KIND_HEAP && spell_balance(profile, balance, text))
        screen_say(screen, is_mostly_unexplained(balance) ? TONE_WARNING : TONE_PLAIN, "%s", text);
    warn_of_losses((struct gaps_listener){NULL, screen}, profile, kind);
}

const char *heap_notes_why_none(const struct profile *profile)
{
    return heap_books_of(profile).interval_bytes
               ? "The heap is sampled, but no block of that kind has been drawn in this time."
           : obstacle_of(profile) ? obstacle_of(profile)
                                  : "Start sampling with `ringprof set TARGET heap=on`.";
}

static void put_unexplained_json(struct json *json, struct balance balance)
{
    json_number_or_null(json, "unexplained_bytes", balance.unexplained_bytes, balance.is_known);
}

void heap_notes_put_sum_json(struct json *json, const struct profile *profile,
                             const struct request *request, const struct sample_node *all)
{
    if (request->sample_kind == SAMPLE_KIND_HEAP)
        put_unexplained_json(json, balance_of(profile, request, all));
    heap_notes_put_json(json, profile);
}

void heap_notes_put_kind_json(struct json *json, const struct profile *profile, uint32_t kind)
{
    char text[NOTE_BYTES];
    json_open(json, "warnings", '[');
    if (kind == SAMPLE_KIND_HEAP && spell_balance(profile, balance_of_all(profile), text))
        json_notice(json, NULL, "heap_unexplained", text);
    warn_of_losses((struct gaps_listener){json}, profile, kind);
    json_close(json, ']');
    if (kind == SAMPLE_KIND_HEAP)
        put_unexplained_json(json, balance_of_all(profile));
}

void heap_notes_put_json(struct json *json, const struct profile *profile)
{
    struct heap_books books = heap_books_of(profile);
    json_number(json, "interval_bytes", books.interval_bytes);
    json_number(json, "stackless_bytes", books.stackless_bytes);
    json_number(json, "untracked_bytes", books.untracked_bytes);
}
