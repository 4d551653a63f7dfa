/* Names the stubs through which a module calls other modules, as `write@plt`. Callers:
 * debug_info.c. */
#pragma once

#include "symbolize/symtab.h"

#include <gelf.h>

/* `symtab` is sorted, before and after. */
void plt_add_symbols(Elf *file, struct symtab *symtab);
