/* Stands in for debug_info.c in a build without libdw. */
#include "symbolize/debug_info.h"

bool debug_info_is_possible(void)
{
    return false;
}

struct debug_info *debug_info_open(int fd, const char *path, const char *identity,
                                   int (*ask_parent)(enum child_message what, const char *text))
{
    (void)fd, (void)path, (void)identity, (void)ask_parent;
    return NULL;
}

void debug_info_close(struct debug_info *file)
{
    (void)file;
}

void debug_info_add_symbols(struct debug_info *file, struct symtab *symtab, struct symtab *unsized)
{
    (void)file, (void)symtab, (void)unsized;
}

enum frame_lack debug_info_lack(const struct debug_info *file)
{
    (void)file;
    return LACK_NONE;
}

bool debug_info_has_lines(struct debug_info *file)
{
    (void)file;
    return false;
}

uint32_t debug_info_lines(struct debug_info *file, uint64_t address,
                          struct source_line lines[MOST_INLINED], enum frame_lack *lack)
{
    (void)file, (void)address, (void)lines, (void)lack;
    return 0;
}

char *debug_info_demangle(const char *name)
{
    return strdup(name);
}
