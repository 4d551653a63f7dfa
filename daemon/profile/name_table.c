#include "profile/name_table.h"

#include "core/util/utf8.h"

static uint32_t add(struct name_table *scopes, const struct name_entry *wanted, uint32_t plain)
{
    char *text = calloc(1, wanted->length + 1);
    struct name_entry *scope = text ? array_add(&scopes->list) : NULL;
    if (!scope) {
        free(text);
        return NONE;
    }
    uint32_t index = scopes->list.count - 1;
    *scope = *wanted;
    scope->text = memcpy(text, wanted->text, wanted->length);
    scope->plain = plain == NONE ? index : plain;
    return index;
}

bool name_table_start(struct name_table *scopes)
{
    static char *const reserved[NAME_FIRST_FREE] = {"", "(other)", "(untimed)"};
    *scopes = (struct name_table){0};
    for (size_t i = 0; i < COUNT_OF(reserved); i++) {
        if (add(scopes, &(struct name_entry){reserved[i], strlen(reserved[i])}, NONE) == NONE)
            return false;
    }
    return true;
}

void name_table_free(struct name_table *scopes)
{
    for (uint32_t i = 0; i < scopes->list.count; i++)
        free(scopes->list.at[i].text);
    free(scopes->list.at);
    free(scopes->lookup.entries);
}

static uint32_t hash_of(const struct name_entry *scope)
{
    return hash_index_hash(scope->text, scope->length, scope->number);
}

uint32_t name_table_find(const struct name_table *scopes, const struct name_entry *wanted)
{
    uint32_t hash = hash_of(wanted), step = 0, index;
    while ((index = hash_index_next(&scopes->lookup, hash, &step)) != NONE) {
        const struct name_entry *scope = &scopes->list.at[index];
        if (scope->number == wanted->number && scope->length == wanted->length &&
            (scope->kind == NAME_SPAN) == (wanted->kind == NAME_SPAN) &&
            memcmp(scope->text, wanted->text, wanted->length) == 0)
            break;
    }
    return index;
}

static uint32_t intern(struct name_table *scopes, const struct name_entry *wanted, uint32_t plain,
                       bool may_add)
{
    uint32_t index = name_table_find(scopes, wanted);
    if (index != NONE) {
        struct name_entry *scope = &scopes->list.at[index];
        if (wanted->kind > scope->kind)
            scope->kind = wanted->kind;
        scope->is_function |= wanted->is_function;
        if (wanted->partial > scope->partial)
            scope->partial = wanted->partial;
        return index;
    }
    if (!may_add)
        return NAME_OTHER;
    index = add(scopes, wanted, plain);
    return index != NONE && hash_index_add(&scopes->lookup, hash_of(wanted), index) ? index : NONE;
}

uint32_t name_table_intern(struct name_table *scopes, const struct name_entry *wanted, bool may_add)
{
    struct name_entry unnumbered = *wanted;
    unnumbered.number = 0;
    uint32_t plain = intern(scopes, &unnumbered, NONE, may_add);
    return plain != NONE && wanted->number ? intern(scopes, wanted, plain, may_add) : plain;
}

bool name_table_is_spelled(const struct name_entry *scope, const char *name)
{
    char valid[4 * NAME_MAX_BYTES];
    size_t length = utf8_make_valid(scope->text, min_u64(scope->length, NAME_MAX_BYTES), valid);
    return strlen(name) == length && memcmp(valid, name, length) == 0;
}

const char *name_table_kind(const struct name_table *scopes, uint32_t scope)
{
    if (scope < NAME_FIRST_FREE)
        return scope == NAME_UNTIMED ? "untimed" : "other";
    return scopes->list.at[scope].kind == NAME_IDLE   ? "idle"
           : scopes->list.at[scope].kind == NAME_SPAN ? "span"
           : scopes->list.at[scope].is_function       ? "function"
                                                      : "scope";
}

int name_table_compare(const struct name_table *scopes, uint32_t a, uint32_t b)
{
    const struct name_entry *first = &scopes->list.at[a], *second = &scopes->list.at[b];
    int order = memcmp(first->text, second->text, min_u64(first->length, second->length));
    return order ? order : compare_u64(first->length, second->length);
}
