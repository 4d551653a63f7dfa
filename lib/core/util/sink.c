#include "core/util/sink.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static int deliver_to_fd(struct sink *sink, const void *bytes, size_t length)
{
    for (const char *next = bytes; length;) {
        ssize_t written = write(sink->fd, next, length);
        if (written < 0 && errno == EINTR)
            continue;
        if (written <= 0)
            return written ? -errno : -EIO;
        next += written;
        length -= (size_t)written;
    }
    return 0;
}

void sink_open_fd(struct sink *sink, int fd)
{
    sink->deliver = deliver_to_fd;
    sink->context = NULL;
    sink->fd = fd;
    sink->error = 0;
    sink->used = 0;
}

int sink_flush(struct sink *sink)
{
    if (sink->used && !sink->error)
        sink->error = sink->deliver(sink, sink->buffer, sink->used);
    sink->used = 0;
    return sink->error;
}

void sink_put(struct sink *sink, const void *bytes, size_t length)
{
    for (const char *next = bytes; length;) {
        size_t part = min_u64(length, sizeof sink->buffer - sink->used);
        memcpy(sink->buffer + sink->used, next, part);
        sink->used += part;
        next += part;
        length -= part;
        if (sink->used == sizeof sink->buffer)
            sink_flush(sink);
    }
}

void sink_puts(struct sink *sink, const char *text)
{
    sink_put(sink, text, strlen(text));
}

void sink_put_number(struct sink *sink, uint64_t value)
{
    char digits[20];
    size_t at = sizeof digits;
    do
        digits[--at] = (char)('0' + value % 10);
    while (value /= 10);
    sink_put(sink, digits + at, sizeof digits - at);
}

void sink_printf(struct sink *sink, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (length > 0)
        sink_put(sink, text, min_u64((size_t)length, sizeof text - 1));
}
