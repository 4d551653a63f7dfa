#include "core/unwind/table_reader.h"

enum {
    POINTER_ULEB = 1,
    POINTER_SIGNED = 8,
    POINTER_FROM_PC = 0x10,
    POINTER_FROM_DATA = 0x30,
    POINTER_OMITTED = 0xff,
};

static bool fetch(struct table_reader *reader, uint64_t address)
{
    const struct unwind_table *table = reader->table;
    uint64_t hash = (table->key + address / TABLE_BLOCK_BYTES) * UINT64_C(0x9e3779b97f4a7c15);
    struct table_block *block = &reader->cache->blocks[(hash >> 32) * reader->cache->count >> 32];
    if (block->key != table->key || block->address != address) {
        block->address = address;
        block->key = table->read(table, block->bytes, address, TABLE_BLOCK_BYTES) ? table->key : 0;
    }
    reader->block = block;
    return block->key;
}

static uint8_t take_byte(struct table_reader *reader)
{
    uint64_t offset = reader->at % TABLE_BLOCK_BYTES, address = reader->at - offset;
    const struct table_block *block = reader->block;
    bool is_at_hand = block && block->address == address && block->key == reader->table->key;
    if (!table_has_more(reader) || (!is_at_hand && !fetch(reader, address))) {
        reader->has_failed = true;
        return 0;
    }
    reader->at++;
    return reader->block->bytes[offset];
}

static int64_t extend_sign(uint64_t value, size_t bits)
{
    uint64_t sign = bits && bits < 64 ? UINT64_C(1) << (bits - 1) : 0;
    return (int64_t)((value ^ sign) - sign);
}

uint64_t table_unsigned(struct table_reader *reader, size_t bytes)
{
    uint64_t value = 0;
    for (size_t i = 0; i < bytes; i++)
        value |= (uint64_t)take_byte(reader) << 8 * i;
    return value;
}

int64_t table_signed(struct table_reader *reader, size_t bytes)
{
    return extend_sign(table_unsigned(reader, bytes), 8 * bytes);
}

static uint64_t take_leb(struct table_reader *reader, size_t *bits)
{
    uint64_t value = 0;
    for (*bits = 0; *bits < 64;) {
        uint8_t byte = take_byte(reader);
        value |= (uint64_t)(byte & 127) << *bits;
        *bits += 7;
        if (byte < 128)
            return value;
    }
    reader->has_failed = true;
    return 0;
}

uint64_t table_uleb(struct table_reader *reader)
{
    return take_leb(reader, &(size_t){0});
}

int64_t table_sleb(struct table_reader *reader)
{
    size_t bits;
    uint64_t value = take_leb(reader, &bits);
    return extend_sign(value, bits);
}

uint64_t table_pointer(struct table_reader *reader, uint8_t encoding)
{
    static const uint8_t sizes[8] = {8, 0, 2, 4, 8};
    if (encoding == POINTER_OMITTED)
        return 0;
    unsigned from = encoding & 0x70U, size = sizes[encoding & 7];
    uint64_t base = from == POINTER_FROM_PC     ? reader->at
                    : from == POINTER_FROM_DATA ? reader->table->base
                                                : 0;
    reader->has_failed |= (from && from != POINTER_FROM_PC && from != POINTER_FROM_DATA) ||
                          (!size && (encoding & 7) != POINTER_ULEB);
    if (encoding & POINTER_SIGNED)
        return base + (uint64_t)(size ? table_signed(reader, size) : table_sleb(reader));
    return base + (size ? table_unsigned(reader, size) : table_uleb(reader));
}
