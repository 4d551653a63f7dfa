/* Names a Go program's functions from the table that its runtime needs, which stripping keeps.
 * Callers: debug_info.c. */
#pragma once

#include "symbolize/symtab.h"

/* Adds those that have no symbol. `symtab` is sorted, before and after. */
void go_table_add_symbols(const char *untrusted_table, size_t bytes, struct symtab *symtab);
