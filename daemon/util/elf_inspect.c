#include "util/elf_inspect.h"

#include "core/format/host_protocol.h"

#include <fcntl.h>
#include <gelf.h>
#include <unistd.h>

static Elf_Data *read_part(Elf *file, const GElf_Phdr *part, Elf_Type type)
{
    return elf_getdata_rawchunk(file, (int64_t)part->p_offset, part->p_filesz, type);
}

static bool has_our_note(Elf *file, const GElf_Phdr *part)
{
    Elf_Data *notes = read_part(file, part, part->p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
    GElf_Nhdr note;
    for (size_t at = 0, name, body; notes && (at = gelf_getnote(notes, at, &note, &name, &body));) {
        if (note.n_namesz == sizeof PROTOCOL_NOTE_NAME &&
            memcmp((const char *)notes->d_buf + name, PROTOCOL_NOTE_NAME, note.n_namesz) == 0)
            return true;
    }
    return false;
}

/* The names that it asks the loader for are in the segment that has its header. A program need not
 * have sections. */
static bool names_hook(Elf *file, const GElf_Phdr *part)
{
    static const char hook[] = "__cyg_profile_func_enter";
    const Elf_Data *bytes = part->p_offset ? NULL : read_part(file, part, ELF_T_BYTE);
    return bytes && memmem(bytes->d_buf, bytes->d_size, hook, sizeof hook);
}

struct elf_file elf_inspect(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return (struct elf_file){0};
    elf_version(EV_CURRENT);
    Elf *file = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    struct elf_file program = {gelf_getclass(file) == ELFCLASS64};
    GElf_Phdr part;
    for (int i = 0; gelf_getphdr(file, i, &part); i++) {
        program.is_static &= part.p_type != PT_INTERP;
        program.calls_hooks |= part.p_type == PT_LOAD && names_hook(file, &part);
        program.has_library |= part.p_type == PT_NOTE && has_our_note(file, &part);
    }
    elf_end(file);
    close(fd);
    return program;
}
