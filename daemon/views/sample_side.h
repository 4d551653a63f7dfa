/* What a sample is counted under, by function, line, thread and so on. Callers: `hits` and the
 * page. */
#pragma once

#include "request/request.h"

/* Gives a name, which may be NAME_NONE; or NONE if memory is out. `detail` tells it from others of
 * that name: a function's module, a line's function, or the id of a thread or holder. */
uint32_t sample_side(struct profile *profile, const struct sample_node *node,
                     enum dimension dimension, uint32_t *detail);
