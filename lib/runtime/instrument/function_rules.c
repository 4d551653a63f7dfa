#include "runtime/instrument/function_rules.h"

#include "core/util/glob.h"
#include "runtime/process/rules.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SYMBOLS_AT_ONCE 64
/* Other flags may put something before a function's first site. */
#define MOST_LEAD_BYTES 32

static struct rules rules;

void function_rules_add(const char *pattern, bool on)
{
    rules_add(&rules, pattern, !on);
}

void function_rules_add_list(const char *list)
{
    char pattern[PROTOCOL_TEXT_BYTES];
    while (*(list += strspn(list, ", \t"))) {
        size_t length = strcspn(list, ","), kept = length;
        while (strchr(" \t", list[kept - 1]))
            kept--;
        snprintf(pattern, sizeof pattern, "%.*s", (int)kept, list);
        function_rules_add(pattern, true);
        list += length;
    }
}

bool function_rules_exist(void)
{
    for (uint32_t i = 0; i < rules.count; i++) {
        if (!rules.all[i].disables)
            return true;
    }
    return false;
}

/* A * can only be the first. */
bool function_rules_cover_all(void)
{
    return rules.count && !rules.all[0].disables && strcmp(rules.all[0].pattern, "*") == 0;
}

bool function_rules_want(const struct function *function)
{
    return function->rule && !rules.all[function->rule - 1].disables;
}

static void match_symbol(const struct function_table *table, struct function *function,
                         const char *symbol)
{
    char *demangled = table->demangle && strncmp(symbol, "_Z", 2) == 0
                          ? table->demangle(symbol, NULL, NULL, &(int){0})
                          : NULL;
    const char *text = demangled ? demangled : symbol;
    for (uint32_t rule = rules.count; rule > function->rule; rule--) {
        if (glob_matches_function(rules.all[rule - 1].pattern, text, strlen(text)))
            function->rule = (uint8_t)rule;
    }
    free(demangled);
}

/* False if the file is not the module's, or has no such section. */
static bool match_file(struct function_table *table, const char *path, bool is_dynamic)
{
    const struct own_module *module = &table->module.own;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct elf_source source = elf_source_of_file(fd);
    struct elf_headers file;
    struct elf_segment symbols = elf_find_section(fd, is_dynamic ? ".dynsym" : ".symtab"),
                       texts = elf_find_section(fd, is_dynamic ? ".dynstr" : ".strtab");
    bool is_usable = symbols.bytes && elf_read_headers(&source, &file) &&
                     memcmp(file.build_id, module->elf.build_id, sizeof file.build_id) == 0;
    Elf64_Sym some[SYMBOLS_AT_ONCE];
    for (uint64_t at = 0; is_usable && at < symbols.bytes; at += sizeof some) {
        ssize_t bytes =
            pread(fd, some, min_u64(sizeof some, symbols.bytes - at), (off_t)(symbols.offset + at));
        for (const Elf64_Sym *each = some; bytes > 0 && each < some + (size_t)bytes / sizeof *some;
             each++) {
            char symbol[NAME_MAX_BYTES + 1] = "";
            struct function *function = NULL;
            for (uint64_t offset = 0; ELF64_ST_TYPE(each->st_info) == STT_FUNC && !function &&
                                      offset < min_u64(max_u64(each->st_size, 1), MOST_LEAD_BYTES);
                 offset++)
                function = function_table_find(table, module->bias + each->st_value + offset);
            if (function &&
                pread(fd, symbol, sizeof symbol - 1, (off_t)(texts.offset + each->st_name)) > 0)
                match_symbol(table, function, symbol);
        }
    }
    close(fd);
    return is_usable;
}

void function_rules_match(struct function_table *table)
{
    const char *path = table->module.path[0] ? table->module.path : "/proc/self/exe";
    char debug_path[DEBUG_PATH_BYTES];
    EACH_FUNCTION (function, table)
        function->rule = function_rules_cover_all();
    if (rules.count == function_rules_cover_all() || match_file(table, path, false))
        return;
    if (!elf_debug_path(&table->module.own.elf, debug_path) ||
        !match_file(table, debug_path, false))
        match_file(table, path, true);
}
