/* How a module that was built with ringprof-gcc makes itself known. This is ABI. Callers: such a
 * module, at its load and its unload. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct gcc_site_list {
    const int32_t *sites, *sites_end; /* each is the distance from itself to a site */
};

struct gcc_module {
    /* The library's own. The stubs push the first, and jump to the two trampolines below. */
    void *table;
    struct gcc_module *next;
    const char *path;
    uintptr_t header;

    const struct gcc_site_list *lists, *lists_end;
    void (*entry_stub)(void), (*exit_stub)(void);
    char *(*demangle)(const char *symbol, char *room, size_t *bytes, int *status); /* or NULL */
};

#pragma GCC visibility push(default)
void ringprof_gcc_offer_(struct gcc_module *module);
void ringprof_gcc_withdraw_(struct gcc_module *module);
void ringprof_gcc_on_entry_(void);
void ringprof_gcc_on_exit_(void);
#pragma GCC visibility pop
