/* The function symbols of one executable or library, through libdw. Callers: symbolize.c. */
#pragma once

#include "util/array.h"

#include <sys/types.h>

struct symbol {
    uint64_t address, bytes;
    char *name;
    uint32_t rank;    /* among the names of one address, the lowest is the one to show */
    uint32_t name_id; /* for the caller */
};

/* All zero is empty. */
struct symtab {
    ARRAY(struct symbol) symbols;
};

/* False in a build without libdw. */
bool symtab_is_possible(void);

/* Stays empty unless it finds the very file that was mapped: one with that build id, or size and
 * time. It looks at the path, also as `pid` sees it if that is not 0, and for debug files. */
void symtab_open(struct symtab *symtab, const char *path, const char *identity, pid_t pid);
void symtab_close(struct symtab *symtab);

/* The function that holds the address, with its name demangled; or NULL. */
struct symbol *symtab_find(struct symtab *symtab, uint64_t address);
