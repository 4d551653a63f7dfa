/* Opens what has the names of a followed process's module. Callers: all of `attach`. */
#pragma once

#include "core/sampler/address_space.h"

/* As address_space_open_names. For a file that has been replaced or may not be read, it gives a
 * copy of the tables that the process has in memory, which name the exported functions. */
int module_file_open(struct address_space *space, const char *identity);
