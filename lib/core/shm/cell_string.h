/* Stores bytes of any length in linked cells of one size, so that freeing wastes nothing. They
 * count as slow calls' memory. Callers: the collector. */
#pragma once

#include "core/shm/segment.h"

#define CELL_BYTES 128

/* Gives the first cell, or 0 if there is no room for all. */
uint32_t cell_string_put(struct segment *segment, const void *bytes, size_t length);
void cell_string_get(const struct segment *segment, uint32_t first, void *bytes, size_t length);
void cell_string_free(struct segment *segment, uint32_t first);
