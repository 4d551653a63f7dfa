/* What the fuzz targets share. */
#ifndef FUZZ_FUZZ_H
#define FUZZ_FUZZ_H

#include "request/request.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Runs one view, and aborts unless it gives valid JSON and text that no terminal acts on. */
void fuzz_view(struct profile *profile, const struct request *request);

/* Runs every view and a fold on a snapshot. Gives what loading it gave. */
int fuzz_snapshot(struct blob *snapshot);

#endif
