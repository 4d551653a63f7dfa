/* Compresses a stream. Callers: the pprof export and HTTP. */
#pragma once

#include "core/util/sink.h"

/* Compresses what `fill` writes into `packed`. */
int gzip_fill(struct sink *packed, sink_filler fill, void *context);
