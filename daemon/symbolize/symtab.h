/* A sorted table of function symbols, and the kernel's list of its own. Callers: the
 * symbolizer's child. */
#pragma once

#include "util/array.h"

struct symbol {
    uint64_t address, bytes;
    char *name;
    uint32_t rank; /* among the names of one address, the lowest is the one to show */
};

/* All zero is empty. */
struct symtab {
    ARRAY(struct symbol) symbols;
};

/* Copies the name. Without memory the symbol is left out. */
void symtab_add(struct symtab *symtab, uint64_t address, uint64_t bytes, const char *name,
                size_t length);

/* After adding, and before finding. */
void symtab_sort(struct symtab *symtab);

/* This sorts too. */
void symtab_read_kallsyms(struct symtab *symtab, int fd);

/* The function that holds the address, or NULL. */
const struct symbol *symtab_find(const struct symtab *symtab, uint64_t address);

/* Leaves it empty. */
void symtab_close(struct symtab *symtab);
