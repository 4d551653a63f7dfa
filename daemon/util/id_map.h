/* A table by the ids that a snapshot gives to names and lines. Its writer chooses those, so the
 * cost follows how many are used, and not the highest. Callers: any thread. */
#pragma once

#include "util/array.h"

#define ID_MAP_PAGE_IDS 1024

/* All zero is empty. */
struct id_map {
    ARRAY(uint32_t *) pages; /* NULL where no id is used */
};

/* 0 for an id that has not been set. */
static inline uint32_t id_map_get(const struct id_map *map, uint64_t id)
{
    uint64_t page = id / ID_MAP_PAGE_IDS;
    return page < map->pages.count && map->pages.at[page]
               ? map->pages.at[page][id % ID_MAP_PAGE_IDS]
               : 0;
}

/* `id` is below WORD_NAME_LIMIT. False if memory is out. */
bool id_map_set(struct id_map *map, uint64_t id, uint32_t value);

/* Leaves it empty. */
void id_map_free(struct id_map *map);
