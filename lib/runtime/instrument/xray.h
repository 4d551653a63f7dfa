/* Patches and unpatches the functions of a program that was built with XRay. Callers: the
 * collector. */
#pragma once

#include "core/format/items.h"
#include "core/shm/segment.h"

/* In the list, a function's name id is its own id plus this. The program's is the first free. */
#define XRAY_NAME_OFFSET NAME_FIRST_FREE

/* With its trampolines, a function costs about this many times what a scope does. */
#define XRAY_COST_FACTOR 3

bool xray_exist(void);

/* Gives a name for the program, and one for each function. */
int xray_list(const struct segment *segment, item_consumer consume, void *context);

/* `chosen` is a file with one bit for each name id of the list. Gives how many functions that
 * was, or -EPERM if the system forbids changing code. */
int64_t xray_switch(struct segment *segment, int chosen, bool on);

/* At each start, once names can be published. */
void xray_start(struct segment *segment);

/* After each of the budget's decisions: rests the functions that it has shed. */
void xray_follow_budget(struct segment *segment);

/* A duty_cycle_switch. */
void xray_switch_resting(struct segment *segment);
