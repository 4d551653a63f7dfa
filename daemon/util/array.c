#include "util/array.h"

void *array_append(void *elements, uint32_t *count, uint32_t *capacity, size_t element_bytes)
{
    char *at;
    memcpy(&at, elements, sizeof at);
    if (*count == *capacity) {
        uint32_t larger = *capacity ? 2 * *capacity : 16;
        at = larger > *capacity ? realloc(at, larger * element_bytes) : NULL;
        if (!at)
            return NULL;
        memcpy(elements, &at, sizeof at);
        *capacity = larger;
    }
    return memset(at + (*count)++ * element_bytes, 0, element_bytes);
}
