#include "symbolize/go_table.h"

#include "core/format/limits.h"

#define MAGIC_SINCE_1_18 0xfffffff0
#define MAGIC_SINCE_1_20 0xfffffff1

/* The runtime's pcHeader. Offsets count from it. */
struct go_header {
    uint32_t magic;
    uint8_t unused[3], pointer_bytes;
    uint64_t function_count, file_count, text;
    uint64_t names, units, files, values, functions;
};

/* One more than there are functions, for the end of the last. */
struct go_entry {
    uint32_t start;  /* from `text` */
    uint32_t record; /* from `functions`; it has the start again, and then the name's offset */
};

void go_table_add_symbols(const char *untrusted_table, size_t bytes, struct symtab *symtab)
{
    struct go_header header;
    struct symtab known = *symtab;
    if (bytes < sizeof header)
        return;
    memcpy(&header, untrusted_table, sizeof header);
    if ((header.magic != MAGIC_SINCE_1_18 && header.magic != MAGIC_SINCE_1_20) ||
        header.pointer_bytes != 8 || !header.text || header.names > bytes ||
        header.functions > bytes ||
        header.function_count >= (bytes - header.functions) / sizeof(struct go_entry))
        return;
    for (uint64_t i = 0; i < header.function_count; i++) {
        struct go_entry entries[2];
        uint32_t record[2];
        memcpy(entries, untrusted_table + header.functions + i * sizeof *entries, sizeof entries);
        if (header.functions + entries->record + sizeof record > bytes)
            return;
        memcpy(record, untrusted_table + header.functions + entries->record, sizeof record);
        uint64_t name = header.names + record[1], address = header.text + entries->start;
        known.symbols.at = symtab->symbols.at; /* adding may have moved them */
        if (name < bytes && entries[0].start < entries[1].start && !symtab_find(&known, address))
            symtab_add(symtab, (struct symbol){address, entries[1].start - entries[0].start},
                       untrusted_table + name,
                       strnlen(untrusted_table + name, min_u64(bytes - name, NAME_MAX_BYTES)));
    }
    symtab_sort(symtab);
}
