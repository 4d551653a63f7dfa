#include "symbolize/symbol_name.h"

#include "symbolize/debug_info.h"
#include "util/function_name.h"

#include <ctype.h>
#include <stdio.h>

/* Constructors and destructors have up to three symbols that read the same. */
#define MOST_NAMES_TRIED 16

static char *spell_one(const struct symbol *symbol)
{
    char *name = debug_info_demangle(symbol->name), place[256], qualified[NAME_MAX_BYTES + 1];
    if (!name || !symbol->has_namesake)
        return name;
    snprintf(place, sizeof place, symbol->ordinal ? "%.200s#%u" : "%.200s",
             symbol->file ? symbol->file : "", symbol->ordinal);
    function_name_qualify(name, place, qualified);
    free(name);
    return strdup(qualified);
}

static bool is_mangled(const char *name)
{
    return name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
}

/* As `tc_malloc` and `open64` are to `malloc` and `open`. */
static bool is_variant(const char *name, const char *of)
{
    size_t length = strlen(name), shorter = strlen(of);
    if (length <= shorter)
        return false;
    return (name[length - shorter - 1] == '_' && strcmp(name + length - shorter, of) == 0) ||
           (strncmp(name, of, shorter) == 0 && strcmp(name + shorter, "64") == 0);
}

static bool is_weak_or_reserved(const struct symbol *symbol)
{
    const char *name = symbol->name;
    return !is_mangled(name) &&
           (symbol->binding == BINDING_WEAK ||
            (name[0] == '_' && (name[1] == '_' || isupper((unsigned char)name[1]))));
}

/* GNU ld lists hidden functions as static ones of no file. */
static bool is_static(const struct symbol *symbol)
{
    return symbol->binding == BINDING_STATIC && symbol->file;
}

/* A symbol table does not say whether two names were one function in the source. But C's aliases
 * are weak, reserved for the system, or variants of an exported name; and a compiler folds no two
 * exported functions of C. */
static bool is_alias(const struct symtab *symtab, const struct symbol *other,
                     const struct symbol *shown)
{
    if (strstr(other->name, ".localalias"))
        return true;
    if (is_mangled(other->name) && is_mangled(shown->name))
        return false;
    return is_weak_or_reserved(other) || is_weak_or_reserved(shown) ||
           (!is_static(shown) && (is_variant(other->name, shown->name) ||
                                  (!is_static(other) && symtab->folding != FOLDED_BY_LINKER)));
}

char *symbol_name_spell(const struct symtab *symtab, const struct symbol *symbol)
{
    char *names[FUNCTION_NAMES_SHOWN + 1] = {spell_one(symbol)};
    size_t count = 1;
    if (!names[0])
        return NULL;
    for (const struct symbol *other = symbol;
         symtab->folding && count < COUNT_OF(names) && other > symtab->symbols.at &&
         symbol - other < MOST_NAMES_TRIED && (--other)->address == symbol->address;) {
        char *name = other->bytes == symbol->bytes && !is_alias(symtab, other, symbol)
                         ? spell_one(other)
                         : NULL;
        bool is_new = name;
        for (size_t i = 0; is_new && i < count; i++)
            is_new = strcmp(name, names[i]) != 0;
        if (is_new)
            names[count++] = name;
        else
            free(name);
    }
    char *joined = function_name_join(names, count);
    while (count)
        free(names[--count]);
    return joined;
}
