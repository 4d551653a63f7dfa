/* Has a host's symbols looked up by a child process that has only the host's rights, since that
 * means parsing its files. Callers: workers. */
#pragma once

#include "server/hosts/ingest.h"

#define SYMBOLIZER_FLAG "--look-up-symbols"

/* Replaces the capture's snapshot by one with names, if it can. It blocks. */
void symbolizer_apply(struct ingest *ingest);

/* The child's main, given the three arguments after the flag. */
int symbolizer_main(char **arguments);
