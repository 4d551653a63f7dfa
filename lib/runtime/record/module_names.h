/* Names the executable, its libraries, and functions by their addresses in those. Symbols are
 * looked up outside the host. Callers: hooks, also in signal handlers, and the sampler. */
#pragma once

#include "core/util/base.h"

struct module {
    uintptr_t bias; /* what the loader has added to the file's addresses */
    uint8_t build_id[32];
    uint32_t build_id_bytes;
};

/* Reads the ELF header that is mapped at `header`. Unless the caller is running the module's code,
 * it may be unmapped at any time, and `is_certain` must be false. */
bool module_read(struct module *module, uintptr_t header, bool is_certain);

/* A name whose text is the path, a zero byte, and the build id or else the file's size and time.
 * An empty path stands for the executable. */
uint32_t module_name(const struct module *module, const char *path);

/* The name of the function at that address, or NAME_NONE while profiling is off. `version` gets a
 * number that differs for another module at the same place, or 0 if this one cannot be unloaded. */
uint32_t module_function_name(uintptr_t address, uint32_t *version);
uint32_t module_version(uintptr_t address);
