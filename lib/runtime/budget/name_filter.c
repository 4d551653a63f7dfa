#include "runtime/budget/name_filter.h"

#include "core/util/glob.h"
#include "runtime/process/rules.h"
#include "runtime/record/names.h"

static struct rules rules;
static uint32_t names_seen, disabled_count;

static bool matches(const char *pattern, uint32_t name)
{
    size_t length = 0;
    const char *text = names_scope_text(name, &length);
    return text && glob_matches(pattern, text, length);
}

static void switch_name(uint32_t name, bool disables)
{
    if (names_disable(name, disables))
        disabled_count = disables ? disabled_count + 1 : disabled_count - 1;
}

void name_filter_catch_up(struct process_info *info)
{
    uint32_t count = names_count();
    /* A name that was still being made last time is among the last few. */
    uint32_t first = (uint32_t)max_u64(excess_u64(names_seen, 64), NAME_FIRST_FREE);
    for (uint32_t name = first; rules.count && name < count; name++) {
        uint32_t at = rules.count;
        while (at && !matches(rules.all[at - 1].pattern, name))
            at--;
        if (at)
            switch_name(name, rules.all[at - 1].disables);
    }
    names_seen = count;
    info->disabled_names = disabled_count;
}

int64_t name_filter_add(const char *pattern, bool disables, struct process_info *info)
{
    uint32_t count = names_count();
    int64_t matched = 0;
    for (uint32_t name = NAME_OTHER; name < count; name++)
        matched += matches(pattern, name);
    if (!matched)
        return 0;
    if (!rules_add(&rules, pattern, disables))
        return -ENOSPC;
    for (uint32_t name = NAME_OTHER; name < count; name++) {
        if (matches(pattern, name))
            switch_name(name, disables);
    }
    name_filter_catch_up(info);
    return matched;
}
