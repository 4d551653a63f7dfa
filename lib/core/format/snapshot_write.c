/* Encodes a snapshot. */
#include "core/format/limits.h"
#include "core/format/snapshot.h"
#include "core/util/print.h"

#include <inttypes.h>
#include <stdio.h>

#define NUMBER_MAX_BYTES 10
#define BODY_MAX_BYTES (256 + NAME_MAX_BYTES * 4 + HISTOGRAM_BUCKETS * (3 + NUMBER_MAX_BYTES))

void checksum_start(struct checksum *checksum)
{
    /* The remainder of a byte is the sum of those of its bits. */
    for (int row = 0; row < 4; row++) {
        uint32_t *table = checksum->table[row];
        table[0] = 0;
        for (uint32_t bit = 1; bit < 256; bit *= 2) {
            uint32_t value = row ? checksum->table[row - 1][bit] : bit;
            for (int step = 0; step < 8; step++)
                value = value >> 1 ^ (value & 1 ? UINT32_C(0xedb88320) : 0);
            for (uint32_t lower = 0; lower < bit; lower++)
                table[bit + lower] = value ^ table[lower];
        }
    }
    checksum->value = 0;
}

void checksum_add(struct checksum *checksum, const unsigned char *bytes, size_t length)
{
    uint32_t value = ~checksum->value;
    for (; length >= 4; length -= 4, bytes += 4) {
        value = checksum->table[3][(value ^ bytes[0]) & 255] ^
                checksum->table[2][(value >> 8 ^ bytes[1]) & 255] ^
                checksum->table[1][(value >> 16 ^ bytes[2]) & 255] ^
                checksum->table[0][value >> 24 ^ bytes[3]];
    }
    for (; length; length--)
        value = value >> 8 ^ checksum->table[0][(value ^ *bytes++) & 255];
    checksum->value = ~value;
}

size_t snapshot_number_count(enum item_type type)
{
    static const size_t bytes[ITEM_TYPES] = {
        [ITEM_PROCESS] = offsetof(struct process_info, name),
        [ITEM_NAME] = sizeof(struct item_name),
        [ITEM_THREAD] = sizeof(struct item_thread),
        [ITEM_NODE] = sizeof(struct item_node),
        [ITEM_OPEN] = sizeof(struct item_open),
        [ITEM_EVENT] = sizeof(struct item_event),
        [ITEM_SAMPLE] = sizeof(struct item_sample),
        [ITEM_SPAN] = sizeof(struct item_span),
        [ITEM_SLOW] = sizeof(struct item_slow),
        [ITEM_TRACK] = sizeof(struct item_track),
        [ITEM_SLICE] = sizeof(struct item_slice),
        [ITEM_LINE] = sizeof(struct item_line),
        [ITEM_STACK] = sizeof(struct item_stack),
        [ITEM_FRAME] = sizeof(struct item_sample),
    };
    return bytes[type] / sizeof(uint64_t);
}

static unsigned char *put_number(unsigned char *at, uint64_t value)
{
    for (; value >= 128; value >>= 7)
        *at++ = (unsigned char)(value | 128);
    *at++ = (unsigned char)value;
    return at;
}

static unsigned char *put_text(unsigned char *at, const char *text, size_t length)
{
    at = put_number(at, length);
    memcpy(at, text, length);
    return at + length;
}

static unsigned char *put_info(unsigned char *at, const struct process_info *info)
{
#define X(field) at = put_number(at, info->field);
    INFO_NUMBERS(X)
#undef X
    at = put_text(at, info->name, strnlen(info->name, sizeof info->name - 1));
    at = put_text(at, info->version, strnlen(info->version, sizeof info->version - 1));
    at = put_text(at, info->dump_dir, strnlen(info->dump_dir, INFO_PATH_BYTES - 1));
    return put_text(at, info->dump_path, strnlen(info->dump_path, INFO_PATH_BYTES - 1));
}

static unsigned char *put_buckets(unsigned char *at, const struct bucket *buckets, size_t count)
{
    at = put_number(at, count);
    for (size_t i = 0; i < count; i++) {
        uint32_t skipped = buckets[i].index - (i ? buckets[i - 1].index + 1 : 0);
        if (skipped || !buckets[i].count)
            at = put_number(put_number(at, 0), skipped);
        at = put_number(at, buckets[i].count);
    }
    return at;
}

static void put_bytes(struct snapshot_writer *writer, const unsigned char *bytes, size_t length)
{
    checksum_add(&writer->checksum, bytes, length);
    sink_put(writer->sink, bytes, length);
}

static void put_u32(struct snapshot_writer *writer, uint32_t value)
{
    unsigned char bytes[4];
    for (int i = 0; i < 4; i++)
        bytes[i] = (unsigned char)(value >> 8 * i);
    put_bytes(writer, bytes, sizeof bytes);
}

void snapshot_begin(struct snapshot_writer *writer, struct sink *sink)
{
    writer->sink = sink;
    checksum_start(&writer->checksum);
    put_bytes(writer, (const unsigned char *)SNAPSHOT_MAGIC, SNAPSHOT_MAGIC_BYTES);
    put_u32(writer, SNAPSHOT_VERSION);
}

int snapshot_put(void *context, const struct item *item)
{
    struct snapshot_writer *writer = context;
    unsigned char head[2 * NUMBER_MAX_BYTES], body[BODY_MAX_BYTES];
    size_t count = snapshot_number_count(item->type);
    while (item->type != ITEM_PROCESS && count && !item->numbers[count - 1])
        count--;
    unsigned char *at = put_number(body, count);
    if (item->type == ITEM_PROCESS)
        at = put_info(at, item->info);
    for (size_t i = 0; i < count && item->type != ITEM_PROCESS; i++)
        at = put_number(at, item->numbers[i]);
    if (item_has_text(item->type))
        at = put_text(at, item->text, min_u64(item->text_length, NAME_MAX_BYTES * (size_t)4));
    if (item->type == ITEM_NODE)
        at = put_buckets(at, item->buckets, item->bucket_count);

    size_t length = (size_t)(at - body);
    put_bytes(writer, head, (size_t)(put_number(put_number(head, item->type), length) - head));
    put_bytes(writer, body, length);
    return writer->sink->error;
}

int snapshot_finish(struct snapshot_writer *writer)
{
    put_bytes(writer, (const unsigned char[]){ITEM_END, 4}, 2);
    put_u32(writer, writer->checksum.value);
    return sink_flush(writer->sink);
}

int snapshot_default_path(const char *folder, const struct process_info *info,
                          char path[PATH_BYTES])
{
    char name[LABEL_BYTES] = "", time[PRINT_TIME_BYTES], stamp[PRINT_TIME_BYTES] = "";
    for (size_t i = 0; i < LABEL_BYTES - 1 && info->name[i]; i++) {
        char c = info->name[i];
        bool plain = (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z') ||
                     (i && (c == '-' || c == '.'));
        name[i] = (char)(plain ? c : '_');
    }
    print_time(info->taken_unix_ns, time);
    for (size_t from = 0, to = 0; time[from]; from++) {
        if (time[from] != '-' && time[from] != ':')
            stamp[to++] = time[from];
    }
    int length =
        snprintf(path, PATH_BYTES, "%s/%s-%" PRIu64 "-%s.ringprof", folder, name, info->pid, stamp);
    return length < PATH_BYTES ? 0 : -ENAMETOOLONG;
}
