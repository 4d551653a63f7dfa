/* The functions that can be switched on, by module. Callers: the holder of its lock; and probes,
 * which only find a function and read or name it.
 *
 * A table is never unmapped, since at exit a library is withdrawn while threads still run its code.
 * That of a module that has gone is used for a later one. */
#pragma once

#include "runtime/record/module_names.h"

enum function_state {
    FUNCTION_OFF,
    FUNCTION_ON,
    FUNCTION_TOO_HOT, /* it is wanted, but has been unpatched for the budget */
};

struct function {
    uintptr_t address;
    uint32_t name;       /* once it has been called */
    uint32_t first_site; /* its own go up to the next function's first */
    uint8_t state;
    uint8_t backoff; /* rises each time that it is too hot, and falls while it stays on */
    uint8_t rule;    /* the last pattern that it has matched in this host, from 1; or 0 */
};

struct function_table;

/* One way of switching functions. */
struct patcher {
    bool (*patch)(struct function_table *table, struct function *function, bool on);
    void (*finish)(struct function_table *table); /* after one or more of those; may be NULL */
};

enum table_state { TABLE_FREE, TABLE_NEW, TABLE_IN_USE, TABLE_GONE };

struct function_table {
    struct function *functions;  /* there is one more, to end the last one's sites */
    uint32_t *index, index_mask; /* by address: a function's position plus one */
    uint32_t *sites;             /* distances from the module's header */
    uint32_t count, capacity, site_capacity;
    uint32_t first_id; /* in the daemon's list, the module's; its functions have the next ones */
    enum table_state state;
    bool is_writable;
    const struct patcher *patcher;
    const void *source; /* the patcher's */
    char *(*demangle)(const char *symbol, char *room, size_t *bytes, int *status);
    struct placed_module module;
    struct function_table *next;
};

/* Its holder has every signal blocked. */
void function_tables_lock(void);
void function_tables_unlock(void);
void function_tables_after_fork(void);

/* Without the lock, this only tells whether there is any. */
struct function_table *function_tables_first(void);

#define EACH_TABLE(table)                                                    \
    for (struct function_table * (table) = function_tables_first(); (table); \
         (table) = (table)->next)

#define EACH_FUNCTION(function, table)                      \
    for (struct function * (function) = (table)->functions; \
         (function) < (table)->functions + (table)->count; (function)++)

/* An empty one, or NULL if there is no room. */
struct function_table *function_table_make(const struct placed_module *module, uint32_t functions,
                                           uint32_t sites);

void function_table_add(struct function_table *table, uintptr_t address, uint32_t first_site);

/* NAME_NONE while profiling is off. */
uint32_t function_table_name(const struct function_table *table, struct function *function);

static inline uint32_t function_table_hash(uintptr_t address)
{
    return (uint32_t)(address * UINT64_C(0x9e3779b97f4a7c15) >> 40);
}

/* NULL unless one starts there. */
HOT_INLINE struct function *function_table_find(const struct function_table *table,
                                                uintptr_t address)
{
    for (uint32_t at = function_table_hash(address), found;
         (found = load_relaxed(&table->index[at & table->index_mask])); at++) {
        if (likely(table->functions[found - 1].address == address))
            return &table->functions[found - 1];
    }
    return NULL;
}
