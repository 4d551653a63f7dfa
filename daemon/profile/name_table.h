/* A profile's names of scopes, functions, modules and threads, matched by their text across
 * processes. Callers: all that reads a profile. */
#pragma once

#include "core/format/items.h"
#include "core/format/limits.h"
#include "util/array.h"
#include "util/hash_index.h"

/* A scope's index is also its name id when a profile is saved, so the first three are taken. */
struct name_entry {
    char *text; /* any bytes */
    size_t length;
    enum name_kind kind;
    uint32_t number; /* of a numbered scope, plus one */
    bool is_function;
    enum partial partial;
    uint32_t plain;       /* the scope of the same text that has no number */
    uint32_t unqualified; /* of a sampled function that has got its module's name: its own; or 0 */
};

struct name_table {
    ARRAY(struct name_entry) list;
    struct hash_index lookup;
};

bool name_table_start(struct name_table *scopes);
void name_table_free(struct name_table *scopes);

/* The index of the scope that equals `wanted`. A new one is added if `may_add`, and is otherwise
 * NAME_OTHER. NONE if memory is out. */
uint32_t name_table_intern(struct name_table *scopes, const struct name_entry *wanted,
                           bool may_add);

/* The same without adding: NONE if there is none. A span and a scope of one text are two. */
uint32_t name_table_find(const struct name_table *scopes, const struct name_entry *wanted);

/* Whether JSON shows the scope's name like that. */
bool name_table_is_spelled(const struct name_entry *scope, const char *name);

/* The `kind` that JSON shows. */
const char *name_table_kind(const struct name_table *scopes, uint32_t scope);

int name_table_compare(const struct name_table *scopes, uint32_t a, uint32_t b);
