#include "symbolize/symbolize.h"

#include "core/format/snapshot.h"
#include "core/util/utf8.h"
#include "profile/profile.h"
#include "symbolize/symtab.h"

#define MAX_MODULES 4096

struct module_file {
    struct name_entry text; /* points into the snapshot */
    struct symtab symtab;
};

struct name_text {
    const char *text;
    size_t length;
    uint32_t module_plus_one;
};

struct naming {
    const struct blob *snapshot;
    pid_t pid;
    bool is_needed; /* a symbol has been found */
    uint64_t first_free_id, next_id;
    ARRAY(struct name_text) names; /* of the present process, by id */
    ARRAY(struct module_file) modules;
    struct snapshot_writer writer;
};

bool symbolize_could_name(const struct item *item)
{
    return (item->type == ITEM_NAME && item->name.kind == NAME_ADDRESS) ||
           (item->type == ITEM_SAMPLE && item->sample.type == SAMPLE_NODE_FRAME &&
            !item->sample.function);
}

static uint32_t open_module(struct naming *naming, const struct name_text *name)
{
    for (uint32_t i = 0; i < naming->modules.count; i++) {
        const struct name_entry *known = &naming->modules.at[i].text;
        if (known->length == name->length && memcmp(known->text, name->text, name->length) == 0)
            return i + 1;
    }
    struct module_file *module =
        naming->modules.count < MAX_MODULES ? array_add(&naming->modules) : NULL;
    if (!module)
        return 0;
    char text[NAME_MAX_BYTES + 2] = "";
    memcpy(text, name->text, min_u64(name->length, NAME_MAX_BYTES));
    module->text = (struct name_entry){(char *)name->text, name->length};
    symtab_open(&module->symtab, text, text + strlen(text) + 1, naming->pid);
    return naming->modules.count;
}

static struct symbol *find(struct naming *naming, uint64_t module, uint64_t address)
{
    struct name_text *name = module < naming->names.count ? &naming->names.at[module] : NULL;
    if (name && name->text && !name->module_plus_one)
        name->module_plus_one = open_module(naming, name);
    return name && name->module_plus_one
               ? symtab_find(&naming->modules.at[name->module_plus_one - 1].symtab, address)
               : NULL;
}

static void take_symbol(struct item *name, const struct symbol *symbol)
{
    name->text = symbol->name;
    name->text_length = utf8_clip(symbol->name, strlen(symbol->name), NAME_MAX_BYTES);
}

static void start_process(struct naming *naming)
{
    naming->names.count = 0;
    naming->next_id = max_u64(naming->first_free_id, NAME_FIRST_FREE);
    for (uint32_t i = 0; i < naming->modules.count; i++) {
        for (uint32_t at = 0; at < naming->modules.at[i].symtab.symbols.count; at++)
            naming->modules.at[i].symtab.symbols.at[at].name_id = 0;
    }
}

static int name_function(struct naming *naming, struct item *item)
{
    while (naming->names.count <= item->name.id) {
        if (!array_add(&naming->names))
            return -ENOMEM;
    }
    naming->names.at[item->name.id] = (struct name_text){item->text, item->text_length};
    if (!symbolize_could_name(item))
        return 0;
    char hex[17] = "";
    memcpy(hex, item->text, min_u64(item->text_length, sizeof hex - 1));
    const struct symbol *symbol = find(naming, item->name.number, strtoull(hex, NULL, 16));
    if (symbol) {
        take_symbol(item, symbol);
        item->name.kind = NAME_FUNCTION;
    }
    return 0;
}

/* Stops looking symbols up at the first that it finds. Without one, the snapshot stays as it is. */
static int survey(void *context, const struct item *original)
{
    struct naming *naming = context;
    struct item item = *original;
    if (item.type == ITEM_NAME && item.name.id >= WORD_NAME_LIMIT)
        return -EBADMSG;
    if (item.type == ITEM_NAME)
        naming->first_free_id = max_u64(naming->first_free_id, item.name.id + 1);
    if (naming->is_needed)
        return 0;
    if (item.type == ITEM_PROCESS)
        start_process(naming);
    int error = item.type == ITEM_NAME ? name_function(naming, &item) : 0;
    naming->is_needed =
        symbolize_could_name(original) &&
        (item.type == ITEM_NAME ? item.name.kind == NAME_FUNCTION
                                : find(naming, item.sample.name, item.sample.detail) != NULL);
    return error;
}

static void name_frame(struct naming *naming, struct item_sample *sample)
{
    struct symbol *symbol = find(naming, sample->name, sample->detail);
    if (symbol && !symbol->name_id && naming->next_id < WORD_NAME_LIMIT) {
        struct item name = {ITEM_NAME, .name = {symbol->name_id = (uint32_t)naming->next_id++}};
        take_symbol(&name, symbol);
        snapshot_put(&naming->writer, &name);
    }
    sample->function = symbol ? symbol->name_id : 0;
}

static int copy_item(void *context, const struct item *original)
{
    struct naming *naming = context;
    struct item item = *original;
    int error = item.type == ITEM_NAME ? name_function(naming, &item) : 0;
    if (item.type == ITEM_PROCESS)
        start_process(naming);
    if (item.type == ITEM_SAMPLE && symbolize_could_name(&item))
        name_frame(naming, &item.sample);
    return error ? error : snapshot_put(&naming->writer, &item);
}

static int copy_items(struct sink *sink, void *context)
{
    struct naming *naming = context;
    snapshot_begin(&naming->writer, sink);
    int error = blob_read_items(naming->snapshot, copy_item, naming);
    return error ? error : snapshot_finish(&naming->writer);
}

int symbolize_add(const struct blob *untrusted_snapshot, pid_t pid, struct blob **result)
{
    struct naming naming = {untrusted_snapshot, pid};
    *result = NULL;
    int error = blob_read_items(untrusted_snapshot, survey, &naming);
    if (!error && naming.is_needed)
        error = blob_fill(result, SNAPSHOT_LIMIT_BYTES, copy_items, &naming);
    for (uint32_t i = 0; i < naming.modules.count; i++)
        symtab_close(&naming.modules.at[i].symtab);
    free(naming.modules.at);
    free(naming.names.at);
    return error;
}
