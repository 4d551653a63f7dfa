#include "runtime/process/rules.h"

#include <stdio.h>

bool rules_add(struct rules *rules, const char *pattern, bool disables)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < rules->count; i++) {
        if (strcmp(pattern, "*") != 0 && strcmp(pattern, rules->all[i].pattern) != 0)
            rules->all[kept++] = rules->all[i];
    }
    if (kept == MAX_RULES)
        return false;
    rules->all[kept].disables = disables;
    snprintf(rules->all[kept].pattern, sizeof rules->all[kept].pattern, "%s", pattern);
    rules->count = kept + 1;
    return true;
}
