#include "profile/source_lines.h"

uint32_t source_lines_intern(struct source_lines *lines, struct inlined_line wanted)
{
    uint32_t hash = hash_index_hash(&wanted, sizeof wanted, 0), step = 0, index;
    while ((index = hash_index_next(&lines->lookup, hash, &step)) != NONE) {
        if (memcmp(&lines->list.at[index], &wanted, sizeof wanted) == 0)
            return index + 1;
    }
    return array_push(&lines->list, wanted) &&
                   hash_index_add(&lines->lookup, hash, lines->list.count - 1)
               ? lines->list.count
               : NONE;
}

void source_lines_free(struct source_lines *lines)
{
    free(lines->list.at);
    free(lines->lookup.entries);
}
