/* What the code of a symbol is called in every view. Callers: module_cache.c. */
#pragma once

#include "symbolize/symtab.h"

/* A new string, or NULL if memory is out. `symbol` is from symtab_find. Where identical functions
 * have been folded into one, it has the names of the others too. */
char *symbol_name_spell(const struct symtab *symtab, const struct symbol *symbol);
