/* Takes a definition out of this library's dynamic symbols. Callers: its constructors. */
#pragma once

/* Modules that are loaded already keep `function`. Later ones bind as they would without us. */
void withdraw_symbol(const char *name, void *function);
