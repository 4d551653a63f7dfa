#include "util/hash_index.h"

#include "util/array.h"

static uint64_t mix(uint64_t value)
{
    value = (value ^ value >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return (value ^ value >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
}

uint32_t hash_index_hash(const void *bytes, size_t length, uint64_t more)
{
    /* The loader has put this function at a random address. */
    uint64_t hash = mix(mix((uintptr_t)hash_index_hash + length) ^ more);
    for (size_t at = 0; at < length; at += sizeof hash) {
        uint64_t part = 0;
        memcpy(&part, (const char *)bytes + at, min_u64(length - at, sizeof part));
        hash = mix(hash ^ part);
    }
    return (uint32_t)(hash >> 32);
}

uint32_t hash_index_next(const struct hash_index *lookup, uint32_t hash, uint32_t *step)
{
    while (lookup->capacity) {
        struct hash_index_entry entry =
            lookup->entries[(hash + (*step)++) & (lookup->capacity - 1)];
        if (!entry.index_plus_one || entry.hash == hash)
            return entry.index_plus_one - 1;
    }
    return NONE;
}

static void place(struct hash_index *lookup, struct hash_index_entry entry)
{
    uint32_t at = entry.hash;
    while (lookup->entries[at & (lookup->capacity - 1)].index_plus_one)
        at++;
    lookup->entries[at & (lookup->capacity - 1)] = entry;
    lookup->count++;
}

bool hash_index_add(struct hash_index *lookup, uint32_t hash, uint32_t index)
{
    if (lookup->count >= lookup->capacity / 2) {
        struct hash_index larger = {.capacity = lookup->capacity ? 2 * lookup->capacity : 64};
        larger.entries = calloc(larger.capacity, sizeof *larger.entries);
        if (!larger.entries)
            return false;
        for (uint32_t i = 0; i < lookup->capacity; i++) {
            if (lookup->entries[i].index_plus_one)
                place(&larger, lookup->entries[i]);
        }
        free(lookup->entries);
        *lookup = larger;
    }
    place(lookup, (struct hash_index_entry){hash, index + 1});
    return true;
}
