/* The scope names of a profile, matched by content across processes. */
#pragma once

#include "core/format/limits.h"
#include "util/array.h"
#include "util/hash_index.h"

/* A scope's index is also its name id when a profile is saved, so the first three are taken. */
struct scope {
    char *text; /* any bytes */
    size_t length;
    enum name_kind kind;
    uint32_t number; /* of a numbered scope, plus one */
    bool is_function, is_partial;
    uint32_t plain; /* the scope of the same text that has no number */
};

struct scopes {
    ARRAY(struct scope) list;
    struct lookup lookup;
};

bool scopes_start(struct scopes *scopes);
void scopes_free(struct scopes *scopes);

/* The index of the scope that equals `wanted`. A new one is added if `may_add`, and is otherwise
 * NAME_OTHER. NONE if memory is out. */
uint32_t scopes_intern(struct scopes *scopes, const struct scope *wanted, bool may_add);

/* The same without adding: NONE if there is none. A span and a scope of one text are two. */
uint32_t scopes_find(const struct scopes *scopes, const struct scope *wanted);

/* Whether JSON shows the scope's name like that. */
bool scopes_is_spelled(const struct scope *scope, const char *name);

/* The `kind` that JSON shows. */
const char *scopes_kind(const struct scopes *scopes, uint32_t scope);

int scopes_compare(const struct scopes *scopes, uint32_t a, uint32_t b);
