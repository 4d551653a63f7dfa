/* Has the addresses in a snapshot named for the command line, from this machine's files, and from
 * debuginfod if the user asks for that. Callers: the commands. */
#pragma once

#include "symbolize/symbolizer.h"

/* Takes the snapshot over, and gives it or a better one. `open_module` may be NULL; it gives a new
 * descriptor of the file with that identity, or -1. */
struct blob *name_lookup_apply(struct blob *snapshot, bool wants_lines,
                               int (*open_module)(const char *identity));

void name_lookup_stop(void);
