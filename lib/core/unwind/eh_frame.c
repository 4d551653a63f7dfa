#include "core/unwind/eh_frame.h"

#include "core/util/sort.h"

/* This bounds the time for one frame. It also leaves out the 64-bit form, which no linker makes. */
#define ENTRY_MAX_BYTES (128 * KIB)
/* Version 1, with a table of 4-byte offsets from the header: the only kind that is sorted. */
#define HEADER_MASK 0xff0000ffU
#define HEADER_SORTED 0x3b000001U

static struct table_reader open_entry(const struct table_cache *cache,
                                      const struct unwind_table *table, uint64_t address)
{
    struct table_reader reader = {cache, table, address, UINT64_MAX};
    uint64_t bytes = table_unsigned(&reader, 4);
    reader.has_failed |= !bytes || bytes > ENTRY_MAX_BYTES;
    reader.end = reader.at + bytes;
    return reader;
}

static void skip_to(struct table_reader *reader, uint64_t address)
{
    reader->has_failed |= address < reader->at || address > reader->end;
    reader->at = address;
}

/* Gives whether its FDEs have augmentation data. */
static bool read_common(struct table_reader *reader, struct frame_entry *entry)
{
    char letters[8] = "";
    reader->has_failed |=
        table_unsigned(reader, 4) != (reader->table->is_debug_frame ? UINT32_MAX : 0);
    uint64_t version = table_unsigned(reader, 1);
    for (size_t i = 0; i < sizeof letters && (letters[i] = (char)table_unsigned(reader, 1));)
        reader->has_failed |= ++i == sizeof letters;
    if (version == 4) /* the sizes of an address and of a segment */
        reader->has_failed |= table_unsigned(reader, 2) != sizeof(uint64_t);
    entry->code_factor = table_uleb(reader);
    entry->data_factor = table_sleb(reader);
    entry->return_register = version == 1 ? table_unsigned(reader, 1) : table_uleb(reader);
    reader->has_failed |=
        (version != 1 && version != 3 && version != 4) || (letters[0] && letters[0] != 'z');
    if (!letters[0] || reader->has_failed)
        return false;
    uint64_t end = table_uleb(reader);
    end += reader->at;
    for (const char *letter = letters + 1; *letter; letter++) {
        uint8_t encoding = strchr("LPR", *letter) ? (uint8_t)table_unsigned(reader, 1) : 0;
        if (*letter == 'P')
            table_pointer(reader, encoding);
        entry->encoding = *letter == 'R' ? encoding : entry->encoding;
        entry->is_signal_frame |= *letter == 'S';
    }
    skip_to(reader, end);
    return true;
}

static bool read_entry(struct table_reader own, struct frame_entry *entry)
{
    uint64_t link = table_unsigned(&own, 4);
    bool is_debug_frame = own.table->is_debug_frame;
    if (link == (is_debug_frame ? UINT32_MAX : 0))
        return false;
    *entry = (struct frame_entry){
        .common = open_entry(own.cache, own.table, is_debug_frame ? link : own.at - 4 - link)};
    bool has_data = read_common(&entry->common, entry);
    entry->start = table_pointer(&own, entry->encoding);
    entry->end = entry->start + table_pointer(&own, entry->encoding & 15);
    uint64_t data_bytes = has_data ? table_uleb(&own) : 0;
    skip_to(&own, own.at + data_bytes);
    entry->own = own;
    return !own.has_failed && !entry->common.has_failed;
}

/* `rows` is at the header's table, if the module has one. */
static uint64_t read_row(struct table_reader rows, uint64_t row, bool wants_entry)
{
    const struct unwind_table *table = rows.table;
    if (table->index)
        return table->base +
               (uint64_t)(wants_entry ? table->index[row].entry : table->index[row].start);
    rows.at += row * sizeof(struct table_entry) + wants_entry * sizeof(int32_t);
    return table->base + (uint64_t)table_signed(&rows, sizeof(int32_t));
}

static uint32_t read_header(struct table_reader *reader)
{
    uint64_t encodings = table_unsigned(reader, 4);
    table_pointer(reader, (uint8_t)(encodings >> 8));
    uint32_t count = (uint32_t)table_pointer(reader, (uint8_t)(encodings >> 16));
    return (encodings & HEADER_MASK) == HEADER_SORTED && !reader->has_failed ? count : 0;
}

bool eh_frame_find_before(const struct table_cache *cache, const struct unwind_table *table,
                          uint64_t address, struct frame_entry *entry)
{
    struct table_reader rows = {cache, table, table->base, UINT64_MAX};
    uint64_t low = 0, high = table->index  ? table->index_count
                             : table->base ? read_header(&rows)
                                           : 0;
    while (low < high) {
        uint64_t middle = (low + high) / 2;
        if (read_row(rows, middle, false) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && read_entry(open_entry(cache, table, read_row(rows, low - 1, true)), entry) &&
           entry->start <= address;
}

bool eh_frame_find(const struct table_cache *cache, const struct unwind_table *table,
                   uint64_t address, struct frame_entry *entry)
{
    for (; table; table = table->debug_frame) {
        if (eh_frame_find_before(cache, table, address, entry) && address < entry->end)
            return true;
    }
    return false;
}

static bool starts_earlier(const void *a, const void *b, const void *unused)
{
    (void)unused;
    return ((const struct table_entry *)a)->start < ((const struct table_entry *)b)->start;
}

uint32_t eh_frame_index(const struct table_cache *cache, const struct unwind_table *table,
                        uint64_t bytes, struct table_entry *index, uint32_t capacity)
{
    uint32_t count = 0;
    for (uint64_t at = table->base;
         at - table->base < min_u64(bytes, INT32_MAX) && count < capacity;) {
        struct frame_entry entry;
        struct table_reader reader = open_entry(cache, table, at);
        if (reader.has_failed)
            break;
        /* A function that the linker has dropped starts at 0. */
        if (read_entry(reader, &entry) && entry.start && entry.start < entry.end)
            index[count++] = (struct table_entry){(int32_t)(entry.start - table->base),
                                                  (int32_t)(at - table->base)};
        at = reader.end;
    }
    sort_in_place(index, count, sizeof *index, starts_earlier, NULL);
    return count;
}
