/* A sorted table of function symbols, and the kernel's list of its own. Callers: the
 * symbolizer's child. */
#pragma once

#include "util/array.h"

enum binding { BINDING_GLOBAL, BINDING_WEAK, BINDING_STATIC };

struct symbol {
    uint64_t address, bytes;
    enum binding binding;
    const char *file; /* a static one's source file, or NULL; it must outlive the table */
    char *name;
    uint32_t rank;    /* among the names of one address, the lowest is the one to show */
    uint32_t ordinal; /* from 1, if neither its name nor its file tells it from another */
    bool has_namesake;
};

/* All zero is empty. */
struct symtab {
    ARRAY(struct symbol) symbols;
    enum {
        FOLDED_BY_NONE,
        FOLDED_BY_COMPILER,
        FOLDED_BY_LINKER
    } folding;        /* what may have merged functions */
    bool has_statics; /* so it is more than the exports of a stripped file */
};

/* Copies the name. Without memory the symbol is left out. */
void symtab_add(struct symtab *symtab, struct symbol symbol, const char *name, size_t length);

/* After adding, and before finding. */
void symtab_sort(struct symtab *symtab);

/* Marks the static functions whose names others have too. This sorts as well. */
void symtab_find_namesakes(struct symtab *symtab);

/* And so does this. */
void symtab_read_kallsyms(struct symtab *symtab, int fd);

/* The function that holds the address, or NULL. Its other names come just before it. */
const struct symbol *symtab_find(const struct symtab *symtab, uint64_t address);

/* The last that starts there or before, whatever its size; or NULL. */
const struct symbol *symtab_find_before(const struct symtab *symtab, uint64_t address);

/* Leaves it empty. */
void symtab_close(struct symtab *symtab);
