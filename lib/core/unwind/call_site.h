/* Tells from the code before a return address whether a call there can have led to a function.
 * Callers: the unwinder, for every caller that no table vouches for. */
#pragma once

#include "core/unwind/unwinder.h"

enum reach {
    REACH_NO_CALL,
    REACH_NEVER,
    REACH_MAYBE, /* the target is computed, or the code cannot be read */
    REACH_SURELY,
};

/* The call may lead there through PLT stubs, slots of the GOT, and tail calls. `callee` is any
 * address in the function. */
enum reach call_site_reach(const struct unwinder *unwinder, uint64_t return_address,
                           uint64_t callee);

/* False only if the code can be read and no call ends there. The address is the file's. */
bool call_site_exists(const struct table_cache *cache, const struct unwind_table *table,
                      uint64_t return_address);
