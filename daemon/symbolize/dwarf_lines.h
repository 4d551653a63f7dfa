/* The source lines and inlined functions at an address, from one file's DWARF. Callers:
 * debug_info.c. */
#pragma once

#include "core/format/items.h"
#include "core/format/limits.h"
#include "symbolize/source_line.h"

#include <elfutils/libdw.h>

struct dwarf_lines;

/* NULL if there is no code in it, or memory is out. `path` is the module's. Both must outlive the
 * result. Unless it `has_all_parts`, only lines are read, and no functions. Unless it
 * `is_roots`, the files that it names are opened without capabilities. */
struct dwarf_lines *dwarf_lines_open(Dwarf *dwarf, const char *path, bool has_all_parts,
                                     bool is_roots);
void dwarf_lines_close(struct dwarf_lines *index);

/* As debug_info_lines, for an address of that DWARF. The names are not demangled. */
uint32_t dwarf_lines_find(struct dwarf_lines *index, uint64_t address,
                          struct source_line lines[MOST_INLINED], enum frame_lack *lack);
