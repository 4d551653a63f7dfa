#include "util/blob.h"

#include "core/format/snapshot.h"
#include "core/util/atomic_file.h"

#include <stdlib.h>
#include <unistd.h>

struct growth {
    struct blob *blob;
    size_t limit_bytes;
};

static int append(struct sink *sink, const void *bytes, size_t length)
{
    const struct growth *growth = sink->context;
    struct blob *blob = growth->blob;
    if (length > growth->limit_bytes - blob->length)
        return -EFBIG;
    if (blob->length + length >= blob->capacity) {
        size_t capacity = max_u64(blob->length + length + 1, blob->capacity / 2 * 3);
        unsigned char *larger = realloc(blob->bytes, capacity);
        if (!larger)
            return -ENOMEM;
        blob->bytes = larger;
        blob->capacity = capacity;
    }
    memcpy(blob->bytes + blob->length, bytes, length);
    blob->length += length;
    blob->bytes[blob->length] = '\0';
    return 0;
}

int blob_fill(struct blob **blob, size_t limit_bytes, sink_filler fill, void *context)
{
    struct growth growth = {calloc(1, sizeof **blob), limit_bytes};
    *blob = NULL;
    if (!growth.blob)
        return -ENOMEM;
    growth.blob->owners = 1;
    struct sink sink;
    sink_open_fd(&sink, -1);
    sink.deliver = append;
    sink.context = &growth;
    int error = append(&sink, "", 0);
    if (!error)
        error = fill(&sink, context);
    if (!error)
        error = sink_flush(&sink);
    if (error)
        blob_drop(growth.blob);
    else
        *blob = growth.blob;
    return error;
}

static int copy_from_fd(struct sink *sink, void *context)
{
    while (!sink_flush(sink)) {
        ssize_t length = read(*(const int *)context, sink->buffer, sizeof sink->buffer);
        if (length < 0 && errno == EINTR)
            continue;
        if (length <= 0)
            return length ? -errno : 0;
        sink->used = (size_t)length;
    }
    return sink->error;
}

int blob_read(struct blob **blob, size_t limit_bytes, int fd)
{
    return blob_fill(blob, limit_bytes, copy_from_fd, &fd);
}

static int copy_to_sink(struct sink *sink, void *context)
{
    const struct blob *blob = context;
    return sink->deliver(sink, blob->bytes, blob->length);
}

int blob_write(const struct blob *blob, int fd)
{
    struct sink sink;
    sink_open_fd(&sink, fd);
    return copy_to_sink(&sink, (void *)blob);
}

int blob_write_file(const struct blob *blob, const char *path)
{
    return atomic_file_write(path, copy_to_sink, (void *)blob);
}

int blob_read_items(const struct blob *snapshot, item_consumer consume, void *context)
{
    return (snapshot->is_checked ? snapshot_reread : snapshot_read)(
        snapshot->bytes, snapshot->length, consume, context);
}

struct blob *blob_keep(struct blob *blob)
{
    if (blob)
        blob->owners++;
    return blob;
}

void blob_drop(struct blob *blob)
{
    if (!blob || --blob->owners)
        return;
    free(blob->bytes);
    free(blob);
}
