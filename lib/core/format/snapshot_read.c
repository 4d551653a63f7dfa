/* Decodes a snapshot, which is untrusted. */
#include "core/format/snapshot.h"

/* Reading past the end gives zeros and sets `overrun`, so callers check once. */
struct reader {
    const unsigned char *at, *end;
    bool overrun;
};

static uint64_t take_number(struct reader *reader)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && reader->at < reader->end; shift += 7) {
        unsigned char byte = *reader->at++;
        value |= (uint64_t)(byte & 127) << shift;
        if (byte < 128)
            return value;
    }
    reader->overrun = true;
    return 0;
}

/* A length, and that many bytes. */
static struct reader take_part(struct reader *reader)
{
    uint64_t length = take_number(reader);
    if (length > (uint64_t)(reader->end - reader->at)) {
        reader->overrun = true;
        length = 0;
    }
    reader->at += length;
    return (struct reader){reader->at - length, reader->at, false};
}

static uint32_t read_u32(const unsigned char *bytes)
{
    return bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

uint32_t snapshot_version(const unsigned char *untrusted_bytes)
{
    return read_u32(untrusted_bytes + SNAPSHOT_MAGIC_BYTES);
}

/* A later version may write more numbers, and an earlier one fewer. */
static void take_numbers(struct reader *reader, void *numbers, size_t wanted)
{
    uint64_t count = take_number(reader);
    for (uint64_t i = 0; i < count && !reader->overrun; i++) {
        uint64_t value = take_number(reader);
        if (i < wanted)
            memcpy((char *)numbers + i * sizeof value, &value, sizeof value);
    }
}

static void take_string(struct reader *reader, char *string, size_t bytes)
{
    struct reader text = take_part(reader);
    memcpy(string, text.at, min_u64((size_t)(text.end - text.at), bytes - 1));
}

static size_t take_buckets(struct reader *reader, struct bucket buckets[HISTOGRAM_BUCKETS])
{
    uint64_t count = take_number(reader);
    uint32_t lowest = 0;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t calls = take_number(reader), step = calls ? 0 : take_number(reader);
        if (reader->overrun || step >= HISTOGRAM_BUCKETS - lowest) {
            reader->overrun = true;
            return 0;
        }
        buckets[i] = (struct bucket){lowest + (uint32_t)step, calls ? calls : take_number(reader)};
        lowest = buckets[i].index + 1;
    }
    return count;
}

static int read_item(enum item_type type, struct reader body, item_consumer consume, void *context)
{
    static const struct item empty;
    struct item item = empty;
    struct process_info info;
    struct bucket buckets[HISTOGRAM_BUCKETS];
    item.type = type;
    if (type == ITEM_PROCESS) {
        memset(&info, 0, sizeof info);
        take_numbers(&body, &info, snapshot_number_count(type));
        take_string(&body, info.name, sizeof info.name);
        take_string(&body, info.version, sizeof info.version);
        take_string(&body, info.dump_dir, sizeof info.dump_dir);
        take_string(&body, info.dump_path, sizeof info.dump_path);
        item.info = &info;
    } else {
        take_numbers(&body, item.numbers, snapshot_number_count(type));
    }
    if (item_has_text(type) && (type != ITEM_OPEN || body.at < body.end)) {
        struct reader text = take_part(&body);
        item.text = (const char *)text.at;
        item.text_length = (size_t)(text.end - text.at);
    }
    if (type == ITEM_NODE) {
        item.buckets = buckets;
        item.bucket_count = take_buckets(&body, buckets);
    }
    return body.overrun ? -EBADMSG : consume(context, &item);
}

static int check(const unsigned char *bytes, size_t length)
{
    if (!length || memcmp(bytes, SNAPSHOT_MAGIC, min_u64(length, SNAPSHOT_MAGIC_BYTES)) != 0)
        return -EILSEQ;
    if (length < SNAPSHOT_HEADER_BYTES)
        return -ENODATA;
    if (snapshot_version(bytes) > SNAPSHOT_VERSION)
        return -EPROTONOSUPPORT;

    struct reader reader = {bytes + SNAPSHOT_HEADER_BYTES, bytes + length, false}, body;
    for (bool ended = false; !ended && !reader.overrun;) {
        ended = take_number(&reader) == ITEM_END;
        body = take_part(&reader);
    }
    if (reader.overrun)
        return -ENODATA;
    if (reader.at != reader.end || body.end - body.at != 4)
        return -EBADMSG;
    struct checksum checksum;
    checksum_start(&checksum);
    checksum_add(&checksum, bytes, length - 4);
    return checksum.value == read_u32(body.at) ? 0 : -EBADMSG;
}

int snapshot_reread(const unsigned char *bytes, size_t length, item_consumer consume, void *context)
{
    struct reader reader = {bytes + SNAPSHOT_HEADER_BYTES, bytes + length, 0};
    int outcome = 0;
    for (uint64_t type; outcome >= 0 && (type = take_number(&reader)) != ITEM_END;) {
        struct reader body = take_part(&reader);
        bool is_track =
            type == ITEM_TRACK || type == ITEM_SLICE || type == ITEM_STACK || type == ITEM_FRAME;
        if (type >= ITEM_TYPES || (is_track && outcome == SNAPSHOT_SKIP_TRACKS))
            continue;
        int result = read_item((enum item_type)type, body, consume, context);
        outcome = (type == ITEM_NAME || type == ITEM_LINE) && !result ? outcome : result;
    }
    return outcome < 0 ? outcome : 0;
}

int snapshot_read(const unsigned char *untrusted_bytes, size_t length, item_consumer consume,
                  void *context)
{
    int error = check(untrusted_bytes, length);
    return error ? error : snapshot_reread(untrusted_bytes, length, consume, context);
}

int snapshot_splice(struct snapshot_writer *writer, const unsigned char *bytes, size_t length,
                    bool skips_process)
{
    struct reader reader = {bytes + SNAPSHOT_HEADER_BYTES, bytes + length, false};
    if (skips_process && take_number(&reader) != ITEM_PROCESS)
        return -EBADMSG;
    if (skips_process)
        take_part(&reader);
    const unsigned char *start = reader.at, *end = start;
    for (; take_number(&reader) != ITEM_END; end = reader.at)
        take_part(&reader);
    checksum_add(&writer->checksum, start, (size_t)(end - start));
    sink_put(writer->sink, start, (size_t)(end - start));
    return writer->sink->error;
}
