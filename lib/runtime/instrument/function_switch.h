/* Switches functions on and off, as users and the budget want. Callers: the collector. */
#pragma once

#include "core/format/items.h"
#include "core/shm/segment.h"

/* With its trampolines, a function costs about this many times what a scope does. */
#define FUNCTION_COST_FACTOR 3

/* Makes the tables that are missing. False if no module has any function. */
bool functions_exist(void);

/* Whether the module that the loader has moved by that much has some. */
bool functions_are_in(uintptr_t bias);

/* Gives a name for each module, and one for each of its functions. */
int functions_list(const struct segment *segment, item_consumer consume, void *context);

/* `chosen` is a file with one bit for each name id of the list, for those that match the pattern.
 * Gives how many that was, or -EPERM if the system forbids changing code. */
int64_t functions_switch(struct segment *segment, const char *pattern, int chosen, bool on);

/* Switches on what function_rules_match has found in new tables. */
void functions_follow_rules(struct segment *segment);

/* At each start, once names can be published. */
void functions_start(struct segment *segment);

/* After each of the budget's decisions, about a window of that length: switches off the functions
 * that it has shed, and tries again those whose turn it is, at most once in `round_ns`. */
void functions_follow_budget(struct segment *segment, uint64_t window_ns, uint64_t round_ns);

/* Whether some function is too hot, or has been of late. */
bool functions_are_backing_off(void);

/* Switches on again all that are too hot. */
void functions_retry(struct segment *segment);
