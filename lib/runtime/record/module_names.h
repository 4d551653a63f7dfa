/* Names the executable, its libraries, and functions by their addresses in those. Symbols are
 * looked up outside the host. Callers: hooks, also in signal handlers. */
#pragma once

#include "core/format/elf_headers.h"

struct own_module {
    struct elf_headers elf;
    uintptr_t bias; /* what the loader has added to the file's addresses */
};

/* Reads the ELF header that is mapped at `header`. The caller must be running the module's code. */
bool module_read(struct own_module *module, uintptr_t header);

/* A name whose text is the path, a zero byte, and the build id or else the file's size and time.
 * An empty path stands for the executable. */
uint32_t module_name(const struct own_module *module, const char *path);

struct placed_module {
    struct own_module own;
    const char *path; /* the loader's */
};

/* The module that has that address. With some C libraries this takes the loader's lock. */
bool module_place(struct placed_module *module, uintptr_t address);

/* NAME_NONE while profiling is off. */
uint32_t module_name_address(const struct placed_module *module, uintptr_t address);

/* A number that changes when a function has been named in a new module. */
uint32_t module_names_changes(void);

/* The name of the function at that address, or NAME_NONE while profiling is off. `version` gets a
 * number that differs for another module at the same place, or 0 if this one cannot be unloaded. */
uint32_t module_function_name(uintptr_t address, uint32_t *version);
uint32_t module_version(uintptr_t address);
