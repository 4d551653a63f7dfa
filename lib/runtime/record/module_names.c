#include "runtime/record/module_names.h"

#include "core/util/print.h"
#include "runtime/process/os.h"
#include "runtime/process/seccomp.h"
#include "runtime/record/names.h"

#include <dlfcn.h>
#include <elf.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_HEADERS 64
#define MAX_NOTES 16

/* Headers may name places that are not mapped. The first page is, if the module is in use. */
static bool peek(void *to, uintptr_t from, size_t bytes, uintptr_t mapped_header)
{
    if (!mapped_header)
        return seccomp_last_allowed(SECCOMP_PEEK) && os_peek(to, from, bytes);
    if (!os_may_read((const void *)from, (const void *)mapped_header) ||
        !os_may_read((const char *)from + bytes - 1, (const void *)from))
        return false;
    memcpy(to, (const void *)from, bytes);
    return true;
}

static void read_build_id(struct module *module, const Elf64_Phdr *notes, uintptr_t mapped_header)
{
    uintptr_t at = module->bias + notes->p_vaddr, end = at + notes->p_memsz;
    uintptr_t round = notes->p_align == 8 ? 7 : 3;
    Elf64_Nhdr note;
    for (int i = 0; i < MAX_NOTES && at + sizeof note <= end; i++) {
        if (!peek(&note, at, sizeof note, mapped_header))
            return;
        at = (at + sizeof note + note.n_namesz + round) & ~round;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof "GNU" &&
            note.n_descsz <= sizeof module->build_id &&
            peek(module->build_id, at, note.n_descsz, mapped_header))
            module->build_id_bytes = note.n_descsz;
        at = (at + note.n_descsz + round) & ~round;
    }
}

bool module_read(struct module *module, uintptr_t header, bool is_certain)
{
    Elf64_Ehdr file;
    Elf64_Phdr part;
    bool has_bias = false;
    uintptr_t mapped_header = is_certain ? header : 0;
    *module = (struct module){header};
    if (!peek(&file, header, sizeof file, mapped_header) ||
        memcmp(file.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    for (size_t i = 0; i < min_u64(file.e_phnum, MAX_HEADERS) && !module->build_id_bytes; i++) {
        if (!peek(&part, header + file.e_phoff + i * sizeof part, sizeof part, mapped_header))
            return false;
        if (part.p_type == PT_LOAD && !has_bias)
            module->bias = header - (part.p_vaddr - part.p_offset);
        has_bias |= part.p_type == PT_LOAD;
        if (part.p_type == PT_NOTE && has_bias)
            read_build_id(module, &part, mapped_header);
    }
    return has_bias;
}

static size_t spell_path(char *text, size_t room, const char *path)
{
    if (!path[0]) {
        ssize_t length = readlink("/proc/self/exe", text, room);
        return length > 0 ? (size_t)length : 0;
    }
    /* The loader keeps a path as dlopen was given it. */
    size_t length = path[0] != '/' && path[0] != '[' && getcwd(text, room - 1) ? strlen(text) : 0;
    if (length)
        text[length++] = '/';
    size_t more = strnlen(path, room - length);
    memcpy(text + length, path, more);
    return length + more;
}

uint32_t module_name(const struct module *module, const char *path)
{
    static const char deleted[] = " (deleted)";
    char text[NAME_MAX_BYTES];
    const size_t room = sizeof text - 2 * sizeof module->build_id - 2;
    int saved = errno;
    size_t length = spell_path(text, room, path);
    size_t suffix = strlen(deleted);
    bool is_gone = length > suffix && memcmp(text + length - suffix, deleted, suffix) == 0;
    length -= is_gone ? suffix : 0;
    text[length++] = '\0';

    struct stat status;
    for (uint32_t i = 0; i < module->build_id_bytes; i++)
        length += print_hex(text + length, module->build_id[i], 2);
    if (!module->build_id_bytes && !is_gone && stat(text, &status) == 0)
        length += print_file_identity(text + length, &status);
    errno = saved;
    return names_note(text, length);
}

struct object {
    uintptr_t header;
    const char *path;
};

#if defined(__GLIBC__) && defined(DLFO_STRUCT_HAS_EH_DBASE)

/* Unlike dladdr, this takes no lock. */
static bool find_object(uintptr_t address, struct object *object)
{
    struct dl_find_object found;
    if (_dl_find_object((void *)address, &found) != 0)
        return false;
    *object = (struct object){(uintptr_t)found.dlfo_map_start, found.dlfo_link_map->l_name};
    if (!object->path[0])
        object->header = os_executable_header();
    return true;
}

#else

static bool find_object(uintptr_t address, struct object *object)
{
    Dl_info found;
    if (!dladdr((void *)address, &found))
        return false;
    *object = (struct object){(uintptr_t)found.dli_fbase, found.dli_fname};
    if (object->header == os_executable_header())
        object->path = "";
    return true;
}

#endif

static uint32_t stamp_of(const struct module *module, const char *path)
{
    uint32_t version = 0;
    memcpy(&version, module->build_id, sizeof version);
    for (const char *at = path; *at; at++)
        version = version * 31 + (unsigned char)*at;
    return path[0] ? (version ^ (uint32_t)(module->bias >> 11)) | 1 : 0;
}

uint32_t module_version(uintptr_t address)
{
    struct object object;
    struct module module;
    return find_object(address, &object) && module_read(&module, object.header, true)
               ? stamp_of(&module, object.path)
               : 0;
}

uint32_t module_function_name(uintptr_t address, uint32_t *version)
{
    struct object object;
    struct module module;
    char text[16];
    *version = 0;
    if (!find_object(address, &object) || !os_is_readable(object.header) ||
        !module_read(&module, object.header, true))
        return NAME_OTHER;
    *version = stamp_of(&module, object.path);
    uint32_t home = module_name(&module, object.path);
    if (home < NAME_FIRST_FREE)
        return home;
    return names_intern(&(struct name_request){text, print_hex(text, address - module.bias, 1),
                                               NAME_ADDRESS, home, true});
}
