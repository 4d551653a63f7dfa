#ifndef VIEWS_GZIP_H
#define VIEWS_GZIP_H

#include "core/sink.h"

/* Compresses what `fill` writes into `packed`. */
int gzip_fill(struct sink *packed, sink_filler fill, void *context);

#endif
