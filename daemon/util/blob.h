/* Reference-counted bytes in memory: snapshots and replies. Callers: any thread. */
#pragma once

#include "core/format/items.h"
#include "core/util/sink.h"

/* A zero byte follows the last one. Only one thread at a time may keep or drop a blob. */
struct blob {
    unsigned char *bytes;
    size_t length, capacity;
    uint32_t owners;
    bool is_checked; /* it is a snapshot whose checksum is known to be right */
};

/* Makes a blob of what `fill` writes. -EFBIG if that is more than `limit_bytes`. */
int blob_fill(struct blob **blob, size_t limit_bytes, sink_filler fill, void *context);

/* Makes a blob of all that is left to read from `fd`. */
int blob_read(struct blob **blob, size_t limit_bytes, int fd);

int blob_write(const struct blob *blob, int fd);

/* Writes a private file whole, or not at all. */
int blob_write_file(const struct blob *blob, const char *path);

/* As snapshot_read. */
int blob_read_items(const struct blob *snapshot, item_consumer consume, void *context);

/* Both take NULL. */
struct blob *blob_keep(struct blob *blob);
void blob_drop(struct blob *blob);
