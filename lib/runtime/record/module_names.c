#include "runtime/record/module_names.h"

#include "core/util/print.h"
#include "runtime/process/os.h"
#include "runtime/record/names.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

/* A bit for each module that has a name, by a hash of it; and how many have been set. */
static uint64_t named_modules[16];
static uint32_t changes;

/* Headers may name places that are not mapped. The first page is, since the module is in use. */
static bool read_mapped(const struct elf_source *source, void *to, uint64_t offset,
                        uint64_t distance, size_t bytes)
{
    const char *header = (const char *)(uintptr_t)source->header,
               *from = (const char *)(uintptr_t)(source->header + distance);
    (void)offset;
    if (!os_may_read(from, header) || !os_may_read(from + bytes - 1, from))
        return false;
    memcpy(to, from, bytes);
    return true;
}

bool module_read(struct own_module *module, uintptr_t header)
{
    bool is_read = elf_read_headers(&(struct elf_source){read_mapped, header}, &module->elf);
    module->bias = header - module->elf.header;
    return is_read;
}

uint32_t module_names_changes(void)
{
    return load_relaxed(&changes);
}

static void note_named(uint32_t name)
{
    uint64_t *word = &named_modules[name / 64 % COUNT_OF(named_modules)];
    uint64_t bit = UINT64_C(1) << name % 64;
    if (!(__atomic_fetch_or(word, bit, __ATOMIC_RELAXED) & bit))
        add_relaxed(&changes, 1);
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

uint32_t module_name(const struct own_module *module, const char *path)
{
    static const char deleted[] = " (deleted)";
    char text[NAME_MAX_BYTES];
    const size_t room = sizeof text - IDENTITY_BYTES - 1;
    int saved = errno;
    size_t length = spell_path(text, room, path);
    size_t suffix = strlen(deleted);
    bool is_gone = length > suffix && memcmp(text + length - suffix, deleted, suffix) == 0;
    length -= is_gone ? suffix : 0;
    text[length++] = '\0';

    struct stat status;
    length += elf_spell_build_id(&module->elf, text + length);
    if (!module->elf.build_id_bytes && !is_gone && stat(text, &status) == 0)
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

static uint32_t stamp_of(const struct own_module *module, const char *path)
{
    uint32_t version = 0;
    memcpy(&version, module->elf.build_id, sizeof version);
    for (const char *at = path; *at; at++)
        version = version * 31 + (unsigned char)*at;
    return path[0] ? (version ^ (uint32_t)(module->bias >> 11)) | 1 : 0;
}

uint32_t module_version(uintptr_t address)
{
    struct object object;
    struct own_module module;
    return find_object(address, &object) && module_read(&module, object.header)
               ? stamp_of(&module, object.path)
               : 0;
}

bool module_place(struct placed_module *module, uintptr_t address)
{
    struct object object;
    if (!find_object(address, &object) || !os_is_readable(object.header))
        return false;
    module->path = object.path;
    return module_read(&module->own, object.header);
}

uint32_t module_name_address(const struct placed_module *module, uintptr_t address)
{
    char text[16];
    uint32_t home = module_name(&module->own, module->path);
    if (home < NAME_FIRST_FREE)
        return home;
    note_named(home);
    return names_intern(&(struct name_request){text, print_hex(text, address - module->own.bias, 1),
                                               NAME_ADDRESS, home, true});
}

uint32_t module_function_name(uintptr_t address, uint32_t *version)
{
    struct placed_module module;
    *version = 0;
    if (!module_place(&module, address))
        return NAME_OTHER;
    *version = stamp_of(&module.own, module.path);
    return module_name_address(&module, address);
}
