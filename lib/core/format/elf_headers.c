#include "core/format/elf_headers.h"

#include "core/util/print.h"

#include <elf.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_HEADERS 64
#define MAX_NOTES 16
#define MAX_SECTIONS 256

static bool read_at(int fd, void *to, uint64_t offset, size_t bytes)
{
    return offset < INT64_MAX / 2 && pread(fd, to, bytes, (off_t)offset) == (ssize_t)bytes;
}

static bool read_file(const struct elf_source *source, void *to, uint64_t offset, uint64_t distance,
                      size_t bytes)
{
    (void)distance;
    return read_at(source->handle, to, offset, bytes);
}

struct elf_source elf_source_of_file(int fd)
{
    return (struct elf_source){read_file, .handle = fd};
}

static void read_build_id(const struct elf_source *source, const Elf64_Phdr *notes,
                          struct elf_headers *headers)
{
    /* Notes that are aligned to 8 bytes have sizes to match, and mold mixes them with the others.
     */
    uint64_t at = 0, round = 3, distance = notes->p_vaddr - headers->header;
    Elf64_Nhdr note;
    for (int i = 0; i < MAX_NOTES && at + sizeof note <= notes->p_filesz; i++) {
        if (!source->read(source, &note, notes->p_offset + at, distance + at, sizeof note))
            return;
        at = (at + sizeof note + note.n_namesz + round) & ~round;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof "GNU" && note.n_descsz &&
            note.n_descsz <= sizeof headers->build_id &&
            source->read(source, headers->build_id, notes->p_offset + at, distance + at,
                         note.n_descsz)) {
            headers->build_id_bytes = note.n_descsz;
            headers->build_id_at = notes->p_vaddr + at;
        }
        at = (at + note.n_descsz + round) & ~round;
    }
}

bool elf_read_headers(const struct elf_source *source, struct elf_headers *headers)
{
    Elf64_Ehdr file;
    Elf64_Phdr parts[MAX_HEADERS], notes[4];
    size_t note_count = 0;
    *headers = (struct elf_headers){0};
    if (!source->read(source, &file, 0, 0, sizeof file) ||
        memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 || file.e_ident[EI_CLASS] != ELFCLASS64)
        return false;
    headers->entry_point = file.e_entry;
    size_t count = min_u64(file.e_phnum, MAX_HEADERS);
    if (!source->read(source, parts, file.e_phoff, file.e_phoff, count * sizeof *parts))
        return false;
    for (size_t i = 0; i < count; i++) {
        Elf64_Phdr part = parts[i];
        if (part.p_type == PT_LOAD && !headers->segment_count)
            headers->header = part.p_vaddr - part.p_offset;
        if (part.p_type == PT_LOAD && headers->segment_count < COUNT_OF(headers->segments))
            headers->segments[headers->segment_count++] =
                (struct elf_segment){part.p_vaddr, part.p_offset, part.p_filesz,
                                     part.p_flags & PF_X, part.p_flags & PF_W};
        if (part.p_type == PT_NOTE && note_count < COUNT_OF(notes))
            notes[note_count++] = part;
        if (part.p_type == PT_GNU_EH_FRAME)
            headers->eh_frame_header = part.p_vaddr;
    }
    for (size_t i = 0; i < note_count && !headers->build_id_bytes; i++)
        read_build_id(source, &notes[i], headers);
    return headers->segment_count;
}

struct elf_segment elf_find_section(int fd, const char *name)
{
    Elf64_Ehdr file;
    Elf64_Shdr names, section;
    char text[16];
    if (!read_at(fd, &file, 0, sizeof file) ||
        !read_at(fd, &names, file.e_shoff + file.e_shstrndx * sizeof names, sizeof names))
        return (struct elf_segment){0};
    for (size_t i = 0; i < min_u64(file.e_shnum, MAX_SECTIONS); i++) {
        if (read_at(fd, &section, file.e_shoff + i * sizeof section, sizeof section) &&
            read_at(fd, text, names.sh_offset + section.sh_name, strlen(name) + 1) &&
            memcmp(text, name, strlen(name) + 1) == 0 && !(section.sh_flags & SHF_COMPRESSED))
            return (struct elf_segment){section.sh_addr, section.sh_offset, section.sh_size};
    }
    return (struct elf_segment){0};
}

bool elf_debug_path(const struct elf_headers *headers, char path[DEBUG_PATH_BYTES])
{
    char id[IDENTITY_BYTES];
    size_t length = elf_spell_build_id(headers, id);
    snprintf(path, DEBUG_PATH_BYTES, "/usr/lib/debug/.build-id/%.2s/%s.debug", id,
             id + min_u64(length, 2));
    return length;
}

size_t elf_spell_build_id(const struct elf_headers *headers, char text[IDENTITY_BYTES])
{
    size_t length = 0;
    for (uint32_t i = 0; i < headers->build_id_bytes; i++)
        length += print_hex(text + length, headers->build_id[i], 2);
    text[length] = '\0';
    return length;
}
