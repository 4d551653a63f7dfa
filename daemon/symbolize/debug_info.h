/* The symbols and source lines of one executable or library, through libdw. Callers: the
 * symbolizer's child. */
#pragma once

#include "core/format/items.h"
#include "core/format/limits.h"
#include "symbolize/child_protocol.h"
#include "symbolize/source_line.h"
#include "symbolize/symtab.h"

struct debug_info;

/* False in a build without libdw, in which nothing opens. */
bool debug_info_is_possible(void);

/* NULL unless that is the very file that was mapped: one with that build id, or size and time. `fd`
 * stays the caller's. `ask_parent` is asked for a debug file that libdw has not found, and
 * gives a descriptor or -1. */
struct debug_info *debug_info_open(int fd, const char *path, const char *identity,
                                   int (*ask_parent)(enum child_message what, const char *text));
void debug_info_close(struct debug_info *file);

/* Its functions, and the stubs of its PLT. Those without a size go to the second table. */
void debug_info_add_symbols(struct debug_info *file, struct symtab *symtab, struct symtab *unsized);

/* What may keep its frames from having names or lines. */
enum frame_lack debug_info_lack(const struct debug_info *file);

bool debug_info_has_lines(struct debug_info *file);

/* The address's own line, and then the call of each function that it was inlined from. Gives how
 * many there are, and sets `lack` if the calls are not known. */
uint32_t debug_info_lines(struct debug_info *file, uint64_t address,
                          struct source_line lines[MOST_INLINED], enum frame_lack *lack);

/* A copy, demangled if it can be; or NULL if memory is out. */
char *debug_info_demangle(const char *name);
