/* The patterns that hold for the functions of modules that come later: those of the setting, and
 * then those of `enable` and `disable`. The host matches these itself, since there may be no
 * daemon. Callers: the holder of the function tables' lock. */
#pragma once

#include "runtime/instrument/function_table.h"

/* Past the limit it holds only for the modules that are there. */
void function_rules_add(const char *pattern, bool on);

/* Patterns with commas between. */
void function_rules_add_list(const char *list);

bool function_rules_exist(void);
bool function_rules_cover_all(void);

/* Sets each function's `rule`, by the module's symbols. It may allocate, so this is not for the
 * collector. */
void function_rules_match(struct function_table *table);

bool function_rules_want(const struct function *function);
