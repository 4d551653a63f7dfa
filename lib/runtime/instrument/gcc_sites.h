/* Functions of modules that were built with ringprof-gcc: their tables, and the switching of their
 * sites. Callers: the holder of the function tables' lock. */
#pragma once

#include "gcc/glue.h"
#include "runtime/record/module_names.h"

#define SITE_BYTES 5
/* With CET, this comes before a function's first site. */
#define ENDBR_BYTES 4

void gcc_sites_offer(struct gcc_module *module, const struct placed_module *place);
void gcc_sites_withdraw(struct gcc_module *module);

/* Makes the tables of the modules that have been offered and have none. */
void gcc_sites_adopt(void);
