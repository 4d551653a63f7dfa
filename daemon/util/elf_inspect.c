#include "util/elf_inspect.h"

#include "core/format/host_protocol.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The parts of a file are untrusted, so the note is searched for and not walked to. */
static struct elf_file examine(const unsigned char *bytes, size_t length)
{
    static const char hook[] = "__cyg_profile_func_enter";
    static const struct {
        Elf64_Nhdr header;
        char name[12];
    } note = {{sizeof PROTOCOL_NOTE_NAME, 0, 1}, PROTOCOL_NOTE_NAME};
    Elf64_Ehdr file;
    Elf64_Phdr part;
    memcpy(&file, bytes, sizeof file);
    struct elf_file program = {file.e_ident[EI_CLASS] == ELFCLASS64};
    for (uint64_t i = 0, at = file.e_phoff; i < file.e_phnum && at <= length - sizeof part;
         i++, at += sizeof part) {
        memcpy(&part, bytes + at, sizeof part);
        program.is_static &= part.p_type != PT_INTERP;
        /* The names that it asks the loader for are in the segment that has its header. */
        program.calls_hooks |= part.p_type == PT_LOAD && !part.p_offset &&
                               memmem(bytes, min_u64(part.p_filesz, length), hook, sizeof hook);
        program.has_library |=
            part.p_type == PT_NOTE && part.p_offset < length &&
            memmem(bytes + part.p_offset, min_u64(part.p_filesz, length - part.p_offset), &note,
                   sizeof note);
    }
    return program;
}

struct elf_file elf_inspect(const char *path)
{
    struct elf_file program = {0};
    struct stat status;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return program;
    size_t length = fstat(fd, &status) == 0 ? (size_t)status.st_size : 0;
    unsigned char *bytes = mmap(NULL, length, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (bytes == MAP_FAILED)
        return program;
    if (length >= sizeof(Elf64_Ehdr) && memcmp(bytes, ELFMAG, SELFMAG) == 0)
        program = examine(bytes, length);
    munmap(bytes, length);
    return program;
}
