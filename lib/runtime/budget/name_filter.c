#include "runtime/budget/name_filter.h"

#include "core/format/host_protocol.h"
#include "core/util/glob.h"
#include "runtime/record/names.h"

#include <stdio.h>

static struct rule {
    char pattern[PROTOCOL_TEXT_BYTES];
    bool disables;
} rules[MAX_RULES];
static uint32_t rule_count, names_seen, disabled_count;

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
    for (uint32_t name = first; rule_count && name < count; name++) {
        uint32_t at = rule_count;
        while (at && !matches(rules[at - 1].pattern, name))
            at--;
        if (at)
            switch_name(name, rules[at - 1].disables);
    }
    names_seen = count;
    info->disabled_names = disabled_count;
}

int64_t name_filter_add(const char *pattern, bool disables, struct process_info *info)
{
    uint32_t count = names_count(), kept = 0;
    int64_t matched = 0;
    for (uint32_t name = NAME_OTHER; name < count; name++)
        matched += matches(pattern, name);
    if (!matched)
        return 0;
    for (uint32_t i = 0; i < rule_count; i++) {
        if (strcmp(pattern, "*") != 0 && strcmp(pattern, rules[i].pattern) != 0)
            rules[kept++] = rules[i];
    }
    if (kept == MAX_RULES)
        return -ENOSPC;
    rules[kept].disables = disables;
    snprintf(rules[kept].pattern, sizeof rules[kept].pattern, "%s", pattern);
    rule_count = kept + 1;
    for (uint32_t name = NAME_OTHER; name < count; name++) {
        if (matches(pattern, name))
            switch_name(name, disables);
    }
    name_filter_catch_up(info);
    return matched;
}
