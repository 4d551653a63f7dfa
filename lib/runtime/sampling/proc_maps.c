#include "runtime/sampling/proc_maps.h"

#include "core/aggregate/sample_tree.h"
#include "runtime/process/os.h"
#include "runtime/record/module_names.h"

#include <stdlib.h>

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

static void take_line(char *line, void *context)
{
    struct beginning *file = context;
    char *permissions = os_next_field(line), *offset = os_next_field(permissions);
    char *inode = os_next_field(os_next_field(offset)), *path = os_next_field(inode), *dash;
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

void maps_forget(void)
{
    is_stale = true;
}

uint64_t maps_frame(uintptr_t address)
{
    if (is_stale)
        os_each_mapping(take_line, &(struct beginning){0});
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
    return sample_key(SAMPLE_NODE_FRAME, (uint32_t)max_u64(ranges[low].name, NAME_OTHER),
                      address - ranges[low].bias);
}
