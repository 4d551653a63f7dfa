/* Sorts without allocating, which qsort may do. Callers: code that runs in the host. */
#pragma once

#include "core/util/base.h"

typedef bool (*sort_order)(const void *earlier, const void *later, const void *context);

/* For elements of up to 16 bytes. */
void sort_in_place(void *elements, uint32_t count, size_t bytes, sort_order goes_before,
                   const void *context);
