/* Puts functions' names and source lines into a snapshot, so that it can be read on any machine.
 * Callers: the symbolizer's child; the first function is for anybody. */
#pragma once

#include "symbolize/module_cache.h"
#include "util/blob.h"

/* Whether the item is an address that a symbol might stand for. */
bool symbolize_could_name(const struct item *item);

struct symbolize_options {
    struct module_search search;
    enum lines_wanted lines;
    uint64_t lines_until_ns; /* lines take long to find, so those left by then wait for next time */
};

/* `*result` is NULL if nothing new was found. Gives the errors of snapshot_read. */
int symbolize_add(const struct blob *untrusted_snapshot, struct symbolize_options options,
                  struct blob **result);
