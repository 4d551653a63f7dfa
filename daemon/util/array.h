/* Arrays that grow. Callers: any thread. */
#pragma once

#include "core/util/base.h"

#include <stdlib.h>

/* An index that refers to nothing. */
#define NONE UINT32_MAX

/* All zero is empty. Free `at`. */
#define ARRAY(type)               \
    struct {                      \
        type *at;                 \
        uint32_t count, capacity; \
    }

/* Adds a zeroed element and gives its address, or NULL if memory is out. Elements may move. */
#define array_add(array)                                                                      \
    ((__typeof__((array)->at))array_append(&(array)->at, &(array)->count, &(array)->capacity, \
                                           sizeof *(array)->at))

/* Adds that element. False if memory is out, and it is then not evaluated. */
#define array_push(array, element) \
    (array_add(array) && ((array)->at[(array)->count - 1] = (element), true))

void *array_append(void *elements, uint32_t *count, uint32_t *capacity, size_t element_bytes);

/* For sorting: negative if `a` is the smaller. */
static inline int compare_u64(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}
