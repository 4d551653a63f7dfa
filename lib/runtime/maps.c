#include "runtime/maps.h"

#include "core/hits.h"
#include "runtime/modules.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_RANGES 1024

static struct range {
    uintptr_t start, end, bias;
    uint32_t name;
} ranges[MAX_RANGES];
static uint32_t range_count;
static bool is_stale = true;

/* The last mapping of the start of a file. */
struct beginning {
    uintptr_t address;
    uint64_t inode;
    bool is_set; /* false before the first line */
};

static char *after_field(char *at)
{
    at += strcspn(at, " ");
    return at + strspn(at, " ");
}

/* START-END PERMISSIONS OFFSET DEVICE INODE PATH */
static void take_line(char *line, void *context)
{
    struct beginning *file = context;
    char *permissions = after_field(line), *offset = after_field(permissions);
    char *inode = after_field(after_field(offset)), *path = after_field(inode), *dash;
    uintptr_t start = strtoull(line, &dash, 16);
    /* The old list stays if there is no new one to be had. */
    range_count = file->is_set ? range_count : 0;
    file->is_set = true;
    if (strtoull(offset, NULL, 16) == 0)
        *file = (struct beginning){start, strtoull(inode, NULL, 10), true};
    if (*dash != '-' || strnlen(permissions, 3) < 3 || permissions[2] != 'x' ||
        range_count == MAX_RANGES)
        return;
    struct module module = {start};
    if (!path[0] || file->inode != strtoull(inode, NULL, 10) ||
        !module_read(&module, file->address, false))
        module = (struct module){start};
    ranges[range_count++] = (struct range){start, strtoull(dash + 1, NULL, 16), module.bias,
                                           module_name(&module, path[0] ? path : "[anonymous]")};
}

static void read_lines(void (*take)(char *line, void *context), void *context)
{
    char text[2 * PATH_BYTES];
    size_t used = 0;
    int fd = open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    for (ssize_t more; (more = read(fd, text + used, sizeof text - used)) > 0;) {
        char *line = text, *end = text + used + more;
        for (char *newline; (newline = memchr(line, '\n', (size_t)(end - line)));) {
            *newline = '\0';
            take(line, context);
            line = newline + 1;
        }
        used = (size_t)(end - line);
        memmove(text, line, used);
    }
    close(fd);
}

struct search {
    const char *name;
    uintptr_t start;
};

static void match_line(char *line, void *context)
{
    struct search *search = context;
    char *permissions = after_field(line),
         *inode = after_field(after_field(after_field(permissions)));
    if (permissions[0] == 'r' && strcmp(after_field(inode), search->name) == 0)
        search->start = strtoull(line, NULL, 16);
}

uintptr_t maps_find(const char *name)
{
    struct search search = {name};
    read_lines(match_line, &search);
    return search.start;
}

void maps_forget(void)
{
    is_stale = true;
}

uint64_t maps_frame(uintptr_t address)
{
    if (is_stale)
        read_lines(take_line, &(struct beginning){0});
    is_stale = false;
    uint32_t low = 0, high = range_count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (ranges[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == range_count || address < ranges[low].start)
        return 0;
    return hit_key(HIT_FRAME, (uint32_t)max_u64(ranges[low].name, NAME_OTHER),
                   address - ranges[low].bias);
}
