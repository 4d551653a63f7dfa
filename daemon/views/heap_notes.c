#include "views/heap_notes.h"

#include "profile/heap_books.h"
#include "text/heading.h"
#include "text/units.h"
#include "views/health.h"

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

static struct balance balance_of(const struct profile *profile, const struct request *request,
                                 const struct sample_node *all)
{
    uint64_t before, after, explained = all->value;
    for (enum dimension dimension = 0; dimension < DIMENSION_LINE; dimension++) {
        if (request->hits.only[dimension])
            explained = samples_sum(&profile->samples, SAMPLE_KIND_HEAP).value;
    }
    heading_sum_resident(profile, &before, &after);
    uint64_t resident = excess_u64(after, before);
    return (struct balance){after != 0, resident, excess_u64(resident, explained)};
}

static void put_balance(const struct screen *screen, struct balance balance, bool is_growth)
{
    if (balance.unexplained_bytes)
        screen_say(screen,
                   balance.unexplained_bytes > balance.resident_bytes / 2 ? TONE_WARNING
                                                                          : TONE_PLAIN,
                   "No row explains %s (%s) of %sresident memory. That can be from mmap, kept by "
                   "the allocator, or %s.",
                   units_bytes(balance.unexplained_bytes).text,
                   units_share(balance.unexplained_bytes, balance.resident_bytes).text,
                   is_growth ? "the growth of " : "",
                   is_growth ? "older blocks that were first touched"
                             : "code, stacks and blocks from before sampling began");
}

void heap_notes_put_text(const struct screen *screen, const struct profile *profile,
                         const struct request *request, const struct sample_node *all)
{
    const char *obstacle = obstacle_of(profile);
    struct heap_books books = heap_books_of(profile);
    uint32_t kind = request->sample_kind;
    bool is_growth = sample_kinds[kind].is_level && profile_is_window(profile);
    if (all->samples)
        screen_say(screen, TONE_PLAIN, "About %s %s, +/- %s, from a sample every %s",
                   units_bytes(all->value).text,
                   is_growth                     ? "more in use by the rows that grew"
                   : sample_kinds[kind].is_level ? "in use"
                                                 : "allocated",
                   units_bytes(heap_books_error(profile, all)).text,
                   units_bytes(books.interval_bytes).text);
    else if (books.interval_bytes)
        screen_say(screen, TONE_PLAIN, "No sample matches. There is one for about every %s.",
                   units_bytes(books.interval_bytes).text);
    else if (!obstacle && profile->processes.count)
        screen_say(screen, TONE_PLAIN,
                   "No samples of the heap. Start them with `ringprof set TARGET heap=on`.");
    if (kind == SAMPLE_KIND_HEAP && books.interval_bytes)
        put_balance(screen, balance_of(profile, request, all), is_growth);
    if (obstacle)
        screen_say(screen, TONE_WARNING, "%s", obstacle);
    if (books.setting_bytes && books.interval_bytes > books.setting_bytes)
        screen_say(
            screen, TONE_FAINT,
            "That is rarer than the setting of %s, to stay within the budget and the memory cap.",
            units_bytes(books.setting_bytes).text);
    if (books.stackless_bytes && !sample_kinds[kind].is_level)
        screen_say(screen, TONE_WARNING,
                   "Samples for %s of all that was allocated came too fast for their stacks, and "
                   "are under (other).",
                   units_bytes(books.stackless_bytes).text);
    if (books.untracked_bytes && sample_kinds[kind].is_level)
        screen_say(screen, TONE_WARNING,
                   "Blocks of %s found no room in the table or for their stacks, so what is left "
                   "of them is missing. "
                   "Raise RINGPROF_MEMORY.",
                   units_bytes(books.untracked_bytes).text);
    if (books.folded_paths)
        screen_say(screen, TONE_WARNING,
                   "At the memory cap, new stacks keep only their innermost frame. Raise "
                   "RINGPROF_MEMORY.");
}

void heap_notes_put_sum_json(struct json *json, const struct profile *profile,
                             const struct request *request, const struct sample_node *all)
{
    struct balance balance = balance_of(profile, request, all);
    if (request->sample_kind == SAMPLE_KIND_HEAP)
        json_number_or_null(json, "unexplained_bytes", balance.unexplained_bytes, balance.is_known);
    heap_notes_put_json(json, profile);
}

void heap_notes_put_json(struct json *json, const struct profile *profile)
{
    struct heap_books books = heap_books_of(profile);
    json_number(json, "interval_bytes", books.interval_bytes);
    json_number(json, "stackless_bytes", books.stackless_bytes);
    json_number(json, "untracked_bytes", books.untracked_bytes);
}
