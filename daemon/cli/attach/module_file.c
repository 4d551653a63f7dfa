#include "cli/attach/module_file.h"

#include "core/util/proc.h"

#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

/* The copy is made between two reads of the samples. */
#define MOST_COPIED_BYTES (32 * MIB)
#define MOST_FILE_BYTES (4096 * (uint64_t)MIB)
#define MOST_PROGRAM_HEADERS 64
#define MOST_DYNAMIC_ENTRIES 256

struct copy {
    pid_t pid;
    uint64_t bias, room;
    int fd;
};

static bool peek(const struct copy *copy, void *to, uint64_t address, size_t bytes)
{
    return proc_peek(copy->pid, to, copy->bias + address, bytes) == bytes;
}

static bool put(const struct copy *copy, const void *from, uint64_t offset, size_t bytes)
{
    return offset < MOST_FILE_BYTES &&
           pwrite(copy->fd, from, bytes, (off_t)offset) == (ssize_t)bytes;
}

static bool copy_segment(struct copy *copy, const struct elf_segment *segment)
{
    char block[64 * KIB];
    uint64_t length = min_u64(segment->bytes, copy->room);
    copy->room -= length;
    for (uint64_t at = 0; at < length; at += sizeof block) {
        size_t bytes = min_u64(length - at, sizeof block);
        if (!peek(copy, block, segment->address + at, bytes) ||
            !put(copy, block, segment->offset + at, bytes))
            return false;
    }
    return true;
}

/* glibc's loader has added the bias to the addresses in it. */
static bool copy_dynamic(const struct copy *copy, const Elf64_Phdr *untrusted_part)
{
    Elf64_Dyn entries[MOST_DYNAMIC_ENTRIES];
    size_t bytes = min_u64(untrusted_part->p_filesz, sizeof entries);
    if (!peek(copy, entries, untrusted_part->p_vaddr, bytes))
        return false;
    for (Elf64_Dyn *entry = entries; entry < entries + bytes / sizeof *entry; entry++) {
        Elf64_Sxword tag = entry->d_tag;
        if ((tag == DT_SYMTAB || tag == DT_STRTAB || tag == DT_HASH || tag == DT_GNU_HASH) &&
            entry->d_un.d_ptr >= copy->bias)
            entry->d_un.d_ptr -= copy->bias;
    }
    return put(copy, entries, untrusted_part->p_offset, bytes);
}

static bool holds(const struct elf_segment *segment, uint64_t address)
{
    return address - segment->address < segment->bytes;
}

/* The symbols follow the header. None of the process's own data is copied. */
static bool copy_tables(struct copy *copy, const struct elf_headers *elf)
{
    Elf64_Ehdr header;
    Elf64_Phdr part;
    for (const struct elf_segment *at = elf->segments; at < elf->segments + elf->segment_count;
         at++) {
        if (!at->is_writable && (holds(at, elf->header) || holds(at, elf->eh_frame_header)) &&
            !copy_segment(copy, at))
            return false;
    }
    if (!peek(copy, &header, elf->header, sizeof header))
        return false;
    for (uint64_t i = 0; i < min_u64(header.e_phnum, MOST_PROGRAM_HEADERS); i++) {
        if (!peek(copy, &part, elf->header + header.e_phoff + i * sizeof part, sizeof part) ||
            (part.p_type == PT_DYNAMIC && !copy_dynamic(copy, &part)))
            return false;
    }
    header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
    return put(copy, &header, 0, sizeof header);
}

int module_file_open(struct address_space *space, const char *identity)
{
    int fd = address_space_open_names(space, identity);
    for (uint32_t i = 0; fd < 0 && i < space->count; i++) {
        const struct module *module = &space->modules[i];
        if (module->kind != MODULE_IS_FILE || !module->tables.elf.build_id_bytes ||
            strcmp(module->identity, identity) != 0 || !target_may_peek(space->target))
            continue;
        struct copy copy = {target_reader(space->target), module->tables.bias, MOST_COPIED_BYTES,
                            memfd_create("module", MFD_CLOEXEC)};
        if (copy.fd >= 0 && copy_tables(&copy, &module->tables.elf))
            return copy.fd;
        if (copy.fd >= 0)
            close(copy.fd);
    }
    return fd;
}
