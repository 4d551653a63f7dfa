/* Gives the names, lines and frames of a snapshot their names in the profile. */
#include "core/util/print.h"
#include "profile/load.h"
#include "util/function_name.h"

#define FOLDED_SCOPES 8192

static uint32_t intern(struct profile *profile, struct name_entry wanted)
{
    return name_table_intern(&profile->names, &wanted,
                             profile->folding != FOLD_ENDED ||
                                 profile->names.list.count < FOLDED_SCOPES);
}

/* Spells an address in a module, or with no address the module alone. */
static struct name_entry spell_location(const struct load *load, uint64_t module, const char *hex,
                                        size_t hex_length, char location[PRINT_LOCATION_BYTES])
{
    const struct name_entry *file = &load->profile->names.list.at[load_scope_of(load, module)];
    return (struct name_entry){location,
                               print_location(location, file->text, file->length, hex, hex_length)};
}

/* Of a process's timed functions that have one name in several modules, all but the first get their
 * module's. A later one must not rename the first, or a range could not subtract its past. */
static uint32_t intern_function(struct load *load, struct name_entry wanted, uint64_t module_id)
{
    struct profile *profile = load->profile;
    char location[PRINT_LOCATION_BYTES], text[NAME_MAX_BYTES + 1];
    uint32_t module = intern(profile, spell_location(load, module_id, "", 0, location));
    uint32_t scope = intern(profile, (struct name_entry){wanted.text, wanted.length});
    if (module == NONE || scope == NONE)
        return NONE;
    uint32_t first = id_map_get(&load->modules, scope);
    if (!first)
        return id_map_set(&load->modules, scope, module) ? intern(profile, wanted) : NONE;
    if (first == module || scope < NAME_FIRST_FREE)
        return intern(profile, wanted);
    wanted.text = text;
    wanted.length = function_name_qualify(profile->names.list.at[scope].text, location, text);
    return intern(profile, wanted);
}

int load_add_name(struct load *load, const struct item *item)
{
    char location[PRINT_LOCATION_BYTES];
    struct name_entry wanted = {(char *)item->text, item->text_length,
                                item->name.kind == NAME_IDLE   ? NAME_IDLE
                                : item->name.kind == NAME_SPAN ? NAME_SPAN
                                                               : NAME_SCOPE};
    if (item->name.kind == NAME_ADDRESS)
        wanted = spell_location(load, item->name.number, item->text, item->text_length, location);
    wanted.is_function = item->name.kind == NAME_ADDRESS || item->name.kind == NAME_FUNCTION;
    wanted.partial = (enum partial)min_u64(item->name.partial, PARTIAL_TOO_HOT);
    wanted.number = wanted.is_function ? 0 : (uint32_t)item->name.number;
    uint32_t scope = item->name.kind == NAME_FUNCTION && item->name.number
                         ? intern_function(load, wanted, item->name.number)
                         : intern(load->profile, wanted);
    return scope != NONE && id_map_set(&load->scopes, item->name.id, scope) ? 0 : -ENOMEM;
}

static uint32_t line_of(const struct load *load, uint64_t id)
{
    return id_map_get(&load->lines, id);
}

int load_add_line(struct load *load, const struct item_line *line)
{
    struct profile *profile = load->profile;
    if (profile->folding == FOLD_ENDED && profile->lines.list.count >= FOLDED_SAMPLE_NODES)
        return 0;
    uint32_t index = source_lines_intern(
        &profile->lines,
        (struct inlined_line){load_scope_of(load, line->function), load_scope_of(load, line->file),
                              (uint32_t)line->number, line_of(load, line->caller)});
    return index != NONE && id_map_set(&load->lines, line->id, index) ? 0 : -ENOMEM;
}

uint32_t load_intern_text(struct profile *profile, char *text)
{
    return intern(profile, (struct name_entry){text, strlen(text)});
}

/* Without a symbol, all of a function has the name of its start, and all of the kernel and of the
 * vDSO that of their module. */
void load_describe_frame(struct load *load, const struct item_sample *sample,
                         struct sample_node *node)
{
    struct profile *profile = load->profile;
    char location[PRINT_LOCATION_BYTES], hex[16];
    uint32_t module = load_scope_of(load, sample->name);
    if (module < NAME_FIRST_FREE || sample->type == SAMPLE_NODE_CUT) {
        node->name =
            sample->type == SAMPLE_NODE_FRAME
                ? NAME_OTHER
                : load_intern_text(profile,
                                   sample->type == SAMPLE_NODE_CUT ? "(cut short)" : MODULE_KERNEL);
        node->key.name = node->key.module = node->detail = node->name;
        return;
    }
    uint32_t short_name = id_map_get(&load->short_names, sample->name);
    if (!short_name) {
        short_name = intern(profile, spell_location(load, sample->name, "", 0, location));
        id_map_set(&load->short_names, sample->name, short_name); /* or it is spelled again */
    }
    node->name = node->detail = short_name;
    node->has_symbol = sample->function && load_scope_of(load, sample->function) != node->detail;
    node->start = sample->start;
    node->lack = (uint8_t)sample->lack;
    node->line = line_of(load, sample->line);
    if (sample->function)
        node->name = load_scope_of(load, sample->function);
    else if (sample->type == SAMPLE_NODE_FRAME &&
             strcmp(profile->names.list.at[module].text, MODULE_VDSO) != 0)
        node->name =
            intern(profile,
                   spell_location(load, sample->name, hex,
                                  print_hex(hex, sample->start ? sample->start : sample->detail, 1),
                                  location));
    node->key.is_coarse = sample->is_coarse != 0;
    node->key.name = sample->detail ? 0 : node->name;
    node->key.module = sample->detail ? module : node->detail;
    node->key.address = sample->detail;
}
