#include "profile/namesakes.h"

#include "util/function_name.h"

#define SEVERAL_MODULES NONE

/* The line's chain, with another name for the function that all of it was inlined into. */
static uint32_t rename_line(struct source_lines *lines, uint32_t id, uint32_t function)
{
    struct inlined_line chain[MOST_INLINED];
    uint32_t count = 0, caller = 0;
    for (; id && count < MOST_INLINED; id = chain[count++].caller)
        chain[count] = *source_lines_at(lines, id);
    for (uint32_t i = count; i-- > 0 && caller != NONE;) {
        chain[i].function = caller ? chain[i].function : function;
        chain[i].caller = caller;
        caller = source_lines_intern(lines, chain[i]);
    }
    return caller;
}

static struct name_entry spell(const struct profile *profile, const struct sample_node *node,
                               char text[NAME_MAX_BYTES + 1])
{
    const struct name_entry *names = profile->names.list.at;
    return (struct name_entry){
        text, function_name_qualify(names[node->name].text, names[node->detail].text, text)};
}

static bool qualify(struct profile *profile, struct sample_node *node, struct name_entry name)
{
    uint32_t index = name_table_intern(&profile->names, &name, true);
    uint32_t line = index == NONE ? NONE : rename_line(&profile->lines, node->line, index);
    if (line == NONE)
        return false;
    profile->names.list.at[index].unqualified = node->name;
    node->name = index;
    node->line = line;
    return true;
}

static bool is_function(const struct sample_node *node)
{
    return node->has_symbol && node->name >= NAME_FIRST_FREE;
}

/* The kernel, the vDSO and our own hooks have many of libc's names, and leave those to it. */
static bool yields(const char *module)
{
    return module[0] == '[' || strncmp(module, "libringprof", strlen("libringprof")) == 0;
}

bool namesakes_qualify(struct profile *profile)
{
    struct sample_node *nodes = profile->samples.nodes.at;
    uint32_t *modules = calloc(profile->names.list.count, sizeof *modules); /* by function */
    char text[NAME_MAX_BYTES + 1];
    bool is_whole = modules;
    for (uint32_t i = 0; is_whole && i < profile->samples.nodes.count; i++) {
        uint32_t *module = &modules[nodes[i].name];
        if (is_function(&nodes[i]) && !yields(profile->names.list.at[nodes[i].detail].text))
            *module = !*module || *module == nodes[i].detail ? nodes[i].detail : SEVERAL_MODULES;
    }
    for (uint32_t i = 0; is_whole && i < profile->samples.nodes.count; i++) {
        uint32_t module = modules[nodes[i].name];
        if (is_function(&nodes[i]) && module && module != nodes[i].detail)
            is_whole = qualify(profile, &nodes[i], spell(profile, &nodes[i], text));
    }
    free(modules);
    return is_whole;
}

bool namesakes_follow(struct profile *profile, const struct profile *other)
{
    char text[NAME_MAX_BYTES + 1];
    for (uint32_t i = 0; i < profile->samples.nodes.count; i++) {
        struct sample_node *node = &profile->samples.nodes.at[i];
        if (!is_function(node))
            continue;
        struct name_entry name = spell(profile, node, text);
        uint32_t theirs = name_table_find(&other->names, &name);
        if (theirs != NONE && other->names.list.at[theirs].unqualified &&
            !qualify(profile, node, name))
            return false;
    }
    return true;
}
