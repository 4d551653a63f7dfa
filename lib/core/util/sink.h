/* Buffered output without stdio or malloc. The first error sticks, so writers check once.
 * Callers: all that prints or encodes. */
#pragma once

#include "core/util/base.h"

struct sink {
    int (*deliver)(struct sink *sink, const void *bytes, size_t length);
    void *context;
    int fd;
    int error;
    size_t used;
    unsigned char buffer[16 * KIB];
};

void sink_open_fd(struct sink *sink, int fd);
void sink_put(struct sink *sink, const void *bytes, size_t length);
void sink_puts(struct sink *sink, const char *text);

void sink_put_number(struct sink *sink, uint64_t value);

/* For a result of under 512 bytes. */
void sink_printf(struct sink *sink, const char *format, ...) PRINTF_LIKE(2, 3);

/* Gives the first error so far. */
int sink_flush(struct sink *sink);

typedef int (*sink_filler)(struct sink *sink, void *context);
