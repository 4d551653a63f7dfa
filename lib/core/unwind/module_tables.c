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
    module->index_bytes = 0;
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

void module_tables_close(struct module_tables *module)
{
    if (module->index_bytes)
        munmap((void *)module->table.index, module->index_bytes);
    module->index_bytes = 0;
}
