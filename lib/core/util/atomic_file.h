/* Writes a file through a temporary one and a rename. Callers: any thread. */
#pragma once

#include "core/util/sink.h"

/* Writes a private file whole, or leaves the path as it was. A device or pipe is written in
 * place, since renaming over /dev/null would destroy it. */
int atomic_file_write(const char *path, sink_filler fill, void *context);
