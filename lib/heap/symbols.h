/* Changes what the loader binds a name to. Callers: this library's constructors. */
#pragma once

/* As dlsym, but it keeps errno and leaves no error for dlerror. */
void *symbols_find(void *scope, const char *name);

/* Takes a definition out of this library. Modules that are loaded already keep `function`. Later
 * ones bind as they would without us. */
void symbols_withdraw(const char *name, void *function);

/* Whatever is bound to `function` by that name, or will be, gets `hook`. */
void symbols_redirect(const char *name, void *function, void *hook);
