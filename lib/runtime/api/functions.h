/* Modules whose functions can be switched come and go. Callers: the holder of the life cycle's
 * lock. */
#pragma once

#include <stdbool.h>

/* Switches on what the patterns ask for in new modules; or, if the setting is new, in all. */
void functions_apply_rules(bool is_setting_new);
