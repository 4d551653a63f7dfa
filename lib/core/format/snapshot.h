/* Encodes and decodes the snapshot file of docs/snapshot-format.md. Callers: any thread. */
#pragma once

#include "core/format/items.h"
#include "core/util/sink.h"

#define SNAPSHOT_MAGIC "\x89RINGPROF\r\n\x1a"
#define SNAPSHOT_MAGIC_BYTES 12
#define SNAPSHOT_HEADER_BYTES 16
#define SNAPSHOT_VERSION 2

/* CRC-32 as in zlib and PNG, four bytes at a time. */
struct checksum {
    uint32_t table[4][256];
    uint32_t value;
};

void checksum_start(struct checksum *checksum);
void checksum_add(struct checksum *checksum, const unsigned char *bytes, size_t length);

/* How many numbers this version writes for an item of the type. */
size_t snapshot_number_count(enum item_type type);

struct snapshot_writer {
    struct sink *sink;
    struct checksum checksum;
};

void snapshot_begin(struct snapshot_writer *writer, struct sink *sink);

/* An item_consumer whose context is the writer. */
int snapshot_put(void *writer, const struct item *item);
/* Copies the items of a snapshot that has passed the check, without decoding them. -EBADMSG if it
 * was to skip a process item at the start, and there is none. */
int snapshot_splice(struct snapshot_writer *writer, const unsigned char *bytes, size_t length,
                    bool skips_process);

int snapshot_finish(struct snapshot_writer *writer);

/* Hands each item to `consume`, but none before the whole has been checked. Gives what `consume`
 * gave, or -EILSEQ if this is no snapshot, -EPROTONOSUPPORT if it is of a later version,
 * -ENODATA if it is cut short, and -EBADMSG if it is damaged. */
int snapshot_read(const unsigned char *untrusted_bytes, size_t length, item_consumer consume,
                  void *context);

/* The same for bytes that have passed that check before. */
int snapshot_reread(const unsigned char *bytes, size_t length, item_consumer consume,
                    void *context);

/* A consumer gives this for a slow call to be spared its tracks. */
#define SNAPSHOT_SKIP_TRACKS 1

/* The version of a file that has at least a header. */
uint32_t snapshot_version(const unsigned char *untrusted_bytes);

/* As FOLDER/NAME-PID-20260301T123045.123Z.ringprof. */
int snapshot_default_path(const char *folder, const struct process_info *info,
                          char path[PATH_BYTES]);
