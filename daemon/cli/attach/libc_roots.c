#include "cli/attach/libc_roots.h"

#include <pthread.h>

extern int __libc_start_main(void); /* NOLINT(bugprone-reserved-identifier) */

static struct {
    uintptr_t thread_start;
    struct mapping first; /* of the file that has it */
    bool is_found;
} own;

static void *give_caller(void *unused)
{
    (void)unused;
    return __builtin_return_address(0);
}

static void find_library(const struct mapping *mapping, void *unused)
{
    (void)unused;
    if (!own.is_found && mapping->inode != own.first.inode)
        own.first = *mapping;
    own.is_found |= (uintptr_t)__libc_start_main < mapping->end;
}

bool libc_roots_add(struct sampler *sampler)
{
    const struct code_map *map = &sampler->space.map;
    pthread_t thread;
    if (!own.is_found && pthread_create(&thread, NULL, give_caller, NULL) == 0 &&
        pthread_join(thread, (void **)&own.thread_start) == 0)
        proc_each_mapping(0, find_library, NULL);
    for (const struct mapped_file *file = map->files; file < map->files + map->file_count; file++) {
        if (!own.first.inode || file->first.inode != own.first.inode ||
            file->first.device != own.first.device)
            continue;
        uint64_t shift = file->first.start - own.first.start;
        stack_roots_add_libc(&sampler->roots, own.thread_start + shift,
                             (uintptr_t)__libc_start_main + shift);
        return true;
    }
    return false;
}
