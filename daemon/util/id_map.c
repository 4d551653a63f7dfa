#include "util/id_map.h"

bool id_map_set(struct id_map *map, uint64_t id, uint32_t value)
{
    while (map->pages.count <= id / ID_MAP_PAGE_IDS) {
        if (!array_add(&map->pages))
            return false;
    }
    uint32_t **page = &map->pages.at[id / ID_MAP_PAGE_IDS];
    if (!*page && !(*page = calloc(ID_MAP_PAGE_IDS, sizeof **page)))
        return false;
    (*page)[id % ID_MAP_PAGE_IDS] = value;
    return true;
}

void id_map_free(struct id_map *map)
{
    for (uint32_t i = 0; i < map->pages.count; i++) {
        if (map->pages.at[i])
            free(map->pages.at[i]);
    }
    free(map->pages.at);
    *map = (struct id_map){0};
}
