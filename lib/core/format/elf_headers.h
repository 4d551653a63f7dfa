/* Reads the untrusted headers of an executable or library, from its file or from where it is
 * mapped. Callers: any thread, also in signal handlers. */
#pragma once

#include "core/format/limits.h"
#include "core/util/base.h"

struct elf_source {
    /* The bytes lie at `offset` in the file, and `distance` past the header in memory. */
    bool (*read)(const struct elf_source *source, void *to, uint64_t offset, uint64_t distance,
                 size_t bytes);
    uint64_t header; /* for `read`: an address */
    int handle;      /* for `read`: a descriptor or a pid */
};

struct elf_source elf_source_of_file(int fd);

struct elf_segment {
    uint64_t address, offset, bytes;
    bool is_code, is_writable;
};

/* Addresses are those of the file. */
struct elf_headers {
    uint64_t header, entry_point, eh_frame_header;
    uint64_t build_id_at;
    uint32_t build_id_bytes, segment_count;
    uint8_t build_id[32];
    struct elf_segment segments[8];
};

bool elf_read_headers(const struct elf_source *source, struct elf_headers *headers);

/* Only a file has sections. All zero if there is none of that name, which has at most 15 bytes, or
 * if it is compressed. */
struct elf_segment elf_find_section(int fd, const char *name);

#define DEBUG_PATH_BYTES (IDENTITY_BYTES + 64)

/* Where its separate debug file would be. False if it has no build id. */
bool elf_debug_path(const struct elf_headers *headers, char path[DEBUG_PATH_BYTES]);

/* Writes the build id in hex, and gives its length. */
size_t elf_spell_build_id(const struct elf_headers *headers, char text[IDENTITY_BYTES]);
