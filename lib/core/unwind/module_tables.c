#include "core/unwind/module_tables.h"

#include "core/unwind/eh_frame.h"
#include "core/util/pages.h"
#include "core/util/proc.h"

#include <unistd.h>

/* No entry of .eh_frame is smaller. */
#define LEAST_ENTRY_BYTES 16

static bool read_table(const struct unwind_table *table, void *to, uint64_t address, size_t bytes)
{
    const struct module_tables *module = (const struct module_tables *)table;
    if (module->may_read && !module->may_read())
        return false;
    for (uint32_t i = 0; i < module->elf.segment_count; i++) {
        const struct elf_segment *segment = &module->elf.segments[i];
        uint64_t offset = address - segment->address + segment->offset;
        if (address + bytes <= segment->address || address >= segment->address + segment->bytes)
            continue;
        memset(to, 0, bytes);
        return module->fd < 0
                   ? proc_peek(module->pid, to, address + module->bias, bytes) == bytes
                   : offset < INT64_MAX / 2 && pread(module->fd, to, bytes, (off_t)offset) > 0;
    }
    return false;
}

void module_tables_open(struct module_tables *module, uint64_t key)
{
    module->table = (struct unwind_table){key, read_table, module->elf.eh_frame_header,
                                          .entry_point = module->elf.entry_point};
    module->index_bytes = module->debug_frame_bytes = 0;
}

void module_tables_index(struct module_tables *module, const struct table_cache *cache, int fd,
                         size_t most_bytes)
{
    struct elf_segment section = elf_find_section(fd, ".eh_frame");
    uint32_t capacity = (uint32_t)min_u64(section.bytes / LEAST_ENTRY_BYTES,
                                          most_bytes / sizeof(struct table_entry));
    struct table_entry *index = capacity ? pages_map(capacity * sizeof *index) : NULL;
    if (!index)
        return;
    module->table.base = section.address;
    module->table.index_count =
        eh_frame_index(cache, &module->table, section.bytes, index, capacity);
    module->table.index = index;
    /* Last, since the child of a fork unmaps what it finds here. */
    program_order();
    module->index_bytes = capacity * sizeof *index;
}

struct debug_frame {
    struct unwind_table table; /* first, so that its address is ours */
    uint64_t bytes;            /* of the section: a whole number of blocks, and then its index */
    unsigned char section[];
};

static bool read_debug_frame(const struct unwind_table *table, void *to, uint64_t address,
                             size_t bytes)
{
    const struct debug_frame *copy = (const struct debug_frame *)table;
    return address < copy->bytes && memcpy(to, copy->section + address, bytes);
}

void module_tables_copy_debug_frame(struct module_tables *module, const struct table_cache *cache,
                                    int fd, struct elf_segment section, size_t most_bytes)
{
    const size_t block_bytes = TABLE_BLOCK_BYTES,
                 rows = block_bytes / LEAST_ENTRY_BYTES * sizeof(struct table_entry);
    size_t blocks =
        min_u64(section.bytes / block_bytes + 1,
                excess_u64(most_bytes, sizeof(struct debug_frame)) / (block_bytes + rows));
    size_t bytes = sizeof(struct debug_frame) + blocks * (block_bytes + rows);
    struct debug_frame *copy = blocks ? pages_map(bytes) : NULL;
    if (!copy)
        return;
    copy->table =
        (struct unwind_table){~module->table.key, read_debug_frame, .is_debug_frame = true};
    copy->bytes = blocks * block_bytes;
    struct table_entry *index = (struct table_entry *)(copy->section + copy->bytes);
    ssize_t got =
        pread(fd, copy->section, min_u64(section.bytes, copy->bytes), (off_t)section.offset);
    copy->table.index_count = eh_frame_index(cache, &copy->table, got > 0 ? (uint64_t)got : 0,
                                             index, (uint32_t)(copy->bytes / LEAST_ENTRY_BYTES));
    copy->table.index = index;
    module->table.debug_frame = &copy->table;
    program_order();
    module->debug_frame_bytes = bytes;
}

void module_tables_close(struct module_tables *module)
{
    if (module->index_bytes)
        munmap((void *)module->table.index, module->index_bytes);
    if (module->debug_frame_bytes)
        munmap((void *)module->table.debug_frame, module->debug_frame_bytes);
    module->index_bytes = module->debug_frame_bytes = 0;
}
