/* Finds the module that holds an address of the target: its name, its unwind table and its file.
 * A module is looked at when a sample first lands in it. Callers: the sampler, and its owners. */
#pragma once

#include "core/sampler/code_map.h"
#include "core/sampler/target.h"
#include "core/unwind/module_tables.h"

enum module_kind { MODULE_IS_FILE, MODULE_IS_ANONYMOUS, MODULE_IS_KERNEL, MODULE_IS_OTHER };

struct module {
    struct module_tables tables; /* first, so that its table's address is ours */
    enum module_kind kind;
    uint32_t name;
    bool is_offered; /* to the daemon */
    char identity[IDENTITY_BYTES];
};

struct address_space {
    struct target *target;
    struct code_map map;
    struct module *modules;
    uint32_t count, capacity;
    size_t bytes, index_bytes;
    uint64_t checked_ns;
    pid_t inner_pid; /* in the process's own namespace */
    bool has_sought_kernel;
    uint64_t kernel_text;
};

/* False if memory is out. */
bool address_space_open(struct address_space *space, struct target *target);
void address_space_close(struct address_space *space);

/* Between samples. Gives whether the map was read again. */
bool address_space_refresh(struct address_space *space);

/* The kernel has told of new code at that time. */
void address_space_note_mapping(struct address_space *space, const struct mapping *mapping,
                                uint64_t ns);

/* For when the kernel does not tell of new mappings: sees whether each module is still there. */
void address_space_check(struct address_space *space, uint64_t now_ns);

/* As it was at that time. False if there was no code, or if that is not known. */
bool address_space_find(struct address_space *space, uint64_t address, uint64_t ns,
                        struct unwind_module *found);

struct address_moment {
    struct address_space *space;
    uint64_t ns;
};

/* One that finds modules as they were at that moment, and lasts as long as it. */
struct unwinder address_space_unwinder(struct address_moment *moment);

/* NULL unless the system lets us know the kernel's addresses. */
const struct module *address_space_kernel(struct address_space *space);

/* Looks at every module, whether or not it has samples. */
void address_space_find_all(struct address_space *space);

/* A new descriptor of what has the names of a module: its file, the perf map, or the kernel's list
 * of symbols. Or -1. */
int address_space_open_names(struct address_space *space, const char *identity);
