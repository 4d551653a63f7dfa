#include "symbolize/symtab.h"

#include "core/format/limits.h"
#include "util/blob.h"

#include <unistd.h>

#define LIST_LIMIT_BYTES (256 * (size_t)MIB)
/* The kernel's list has no sizes, and there is code between its modules that is not in it. */
#define LARGEST_KERNEL_FUNCTION_BYTES (64 * KIB)

void symtab_add(struct symtab *symtab, struct symbol symbol, const char *name, size_t length)
{
    if (!(symbol.name = strndup(name, length)))
        return;
    symbol.rank = (uint32_t)(1000 * strspn(symbol.name, "_") + strlen(symbol.name));
    if (!array_push(&symtab->symbols, symbol))
        free(symbol.name);
}

static int compare_symbols(const void *first, const void *second)
{
    const struct symbol *a = first, *b = second;
    int order = compare_u64(a->address, b->address);
    return order                ? order
           : a->rank != b->rank ? compare_u64(b->rank, a->rank)
                                : strcmp(b->name, a->name);
}

void symtab_sort(struct symtab *symtab)
{
    if (symtab->symbols.count)
        qsort(symtab->symbols.at, symtab->symbols.count, sizeof(struct symbol), compare_symbols);
}

static int compare_files(const struct symbol *a, const struct symbol *b)
{
    int order = compare_u64(a->binding == BINDING_STATIC, b->binding == BINDING_STATIC);
    return order ? order : strcmp(a->file ? a->file : "", b->file ? b->file : "");
}

static int compare_names(const void *first, const void *second)
{
    const struct symbol *a = first, *b = second;
    int order = strcmp(a->name, b->name);
    order = order ? order : compare_files(a, b);
    return order ? order : compare_u64(a->address, b->address);
}

/* Global ones of one name are versions of one function. */
static void mark_namesakes(struct symbol *first, struct symbol *end)
{
    bool are_apart = false;
    for (const struct symbol *at = first; at < end; at++)
        are_apart |= at->address != first->address;
    for (struct symbol *at = first; are_apart && at < end; at++) {
        bool follows = at > first && compare_files(at - 1, at) == 0;
        at->has_namesake = at->binding == BINDING_STATIC;
        if (follows || !at->file || (at + 1 < end && compare_files(at, at + 1) == 0))
            at->ordinal = follows ? at[-1].ordinal + (at[-1].address != at->address) : 1;
    }
}

void symtab_find_namesakes(struct symtab *symtab)
{
    struct symbol *all = symtab->symbols.at;
    if (!symtab->symbols.count)
        return;
    qsort(all, symtab->symbols.count, sizeof *all, compare_names);
    for (uint32_t first = 0, end = 0; first < symtab->symbols.count; first = end) {
        while (end < symtab->symbols.count && strcmp(all[end].name, all[first].name) == 0)
            end++;
        mark_namesakes(all + first, all + end);
    }
    symtab_sort(symtab);
}

static struct blob *read_list(int fd)
{
    struct blob *list = NULL;
    return lseek(fd, 0, SEEK_SET) == 0 && blob_read(&list, LIST_LIMIT_BYTES, fd) == 0 ? list : NULL;
}

/* NULL at the end, and for a last line that is still being written. */
static char *take_line(char **rest)
{
    char *line = strsep(rest, "\n");
    return *rest ? line : NULL;
}

/* A line is ADDRESS TYPE NAME, and may end with a tab and a module. BPF programs come and go. */
void symtab_read_kallsyms(struct symtab *symtab, int fd)
{
    struct blob *list = read_list(fd);
    uint64_t text = 0;
    for (char *rest = list ? (char *)list->bytes : NULL, *line; (line = take_line(&rest));) {
        uint64_t address = strtoull(line, &line, 16);
        if (strlen(line) < 4 || !strchr("tTwW", line[1]) || !address)
            continue;
        if (strcmp(line + 3, KERNEL_TEXT_SYMBOL) == 0)
            text = address;
        symtab_add(symtab,
                   (struct symbol){address,
                                   strstr(line, "\t[bpf]") ? 0 : LARGEST_KERNEL_FUNCTION_BYTES,
                                   line[1] == 't' ? BINDING_STATIC : BINDING_GLOBAL},
                   line + 3, strcspn(line + 3, "\t"));
    }
    blob_drop(list);
    for (uint32_t i = 0; i < symtab->symbols.count; i++)
        symtab->symbols.at[i].address += KERNEL_TEXT_ADDRESS - text;
    if (!text)
        symtab_close(symtab);
    symtab_find_namesakes(symtab);
}

const struct symbol *symtab_find_before(const struct symtab *symtab, uint64_t address)
{
    uint32_t low = 0, high = symtab->symbols.count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (symtab->symbols.at[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &symtab->symbols.at[low - 1] : NULL;
}

const struct symbol *symtab_find(const struct symtab *symtab, uint64_t address)
{
    const struct symbol *symbol = symtab_find_before(symtab, address);
    return symbol && address - symbol->address < symbol->bytes ? symbol : NULL;
}

void symtab_close(struct symtab *symtab)
{
    for (uint32_t i = 0; i < symtab->symbols.count; i++)
        free(symtab->symbols.at[i].name);
    free(symtab->symbols.at);
    *symtab = (struct symtab){0};
}
