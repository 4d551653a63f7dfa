#include "symbolize/symbolize.h"

#include "core/format/snapshot.h"
#include "core/util/clock.h"
#include "profile/profile.h"
#include "util/function_name.h"
#include "util/id_map.h"

struct name_text {
    const char *text; /* points into the snapshot */
    size_t length;
    bool is_sought;
    struct cached_module *module;
};

struct naming {
    const struct blob *snapshot;
    struct symbolize_options options;
    bool has_changed;
    uint64_t first_free_name, first_free_line;

    /* Of the present process. */
    ARRAY(struct name_text) names;
    struct id_map places; /* in `names`, plus one */
    struct name_table added;
    uint64_t next_line;

    char function[NAME_MAX_BYTES + 1]; /* the text of the present item */
    struct snapshot_writer writer;
};

/* Changes with each process, since ids belong to one. */
static uint64_t stamp;

static bool is_frame(const struct item *item)
{
    return (item->type == ITEM_SAMPLE || item->type == ITEM_FRAME) &&
           item->sample.name >= NAME_FIRST_FREE &&
           (item->sample.type == SAMPLE_NODE_FRAME || item->sample.type == SAMPLE_NODE_KERNEL);
}

bool symbolize_could_name(const struct item *item)
{
    return (item->type == ITEM_NAME && item->name.kind == NAME_ADDRESS) ||
           (is_frame(item) && !item->sample.function);
}

static struct code_location *locate(struct naming *naming, uint64_t module, uint64_t address,
                                    bool wants_lines)
{
    uint32_t place = id_map_get(&naming->places, module);
    struct name_text *name = place ? &naming->names.at[place - 1] : NULL;
    if (name && name->text && !name->is_sought) {
        name->module = module_cache_find(&naming->options.search, name->text, name->length);
        name->is_sought = true;
    }
    return name && name->module ? module_cache_locate(name->module, address, wants_lines) : NULL;
}

/* The id of a name with that text, or 0. */
static uint64_t put_name(struct naming *naming, const char *whole)
{
    char text[NAME_MAX_BYTES + 1];
    size_t length = whole ? function_name_fit(whole, NAME_MAX_BYTES, text) : 0;
    uint32_t count = naming->added.list.count;
    uint32_t index =
        whole ? name_table_intern(&naming->added, &(struct name_entry){text, length}, true) : NONE;
    uint64_t id = naming->first_free_name + index - NAME_FIRST_FREE;
    if (index == NONE || id >= WORD_NAME_LIMIT)
        return 0;
    if (index >= count)
        snapshot_put(&naming->writer,
                     &(struct item){ITEM_NAME, .name = {id}, .text = text, .text_length = length});
    return id;
}

static uint64_t put_lines(struct naming *naming, struct code_location *location)
{
    if (location->user_stamp == stamp || naming->next_line + MOST_INLINED >= WORD_NAME_LIMIT)
        return location->user_stamp == stamp ? location->user_line : 0;
    uint64_t caller = 0;
    for (uint32_t i = location->line_count; i-- > 0; caller = naming->next_line++) {
        const struct source_line *line = &location->lines[i];
        struct item item = {ITEM_LINE, .line = {naming->next_line, .number = line->number, caller}};
        item.line.function = put_name(naming, line->function ? line->function : location->function);
        item.line.file = put_name(naming, line->file);
        snapshot_put(&naming->writer, &item);
    }
    location->user_stamp = stamp;
    return location->user_line = caller;
}

static void name_frame(struct naming *naming, struct item_sample *frame)
{
    struct item_sample before = *frame;
    struct code_location *location =
        locate(naming, frame->name, frame->detail,
               !frame->is_coarse && naming->options.lines != LINES_OF_NONE &&
                   clock_ns(CLOCK_MONOTONIC_COARSE) < naming->options.lines_until_ns);
    if (!location)
        return;
    /* Whoever had the file knew better than one who has not. */
    if (!frame->lack || location->lack > LACK_FILE)
        frame->lack = location->lack;
    if (!frame->function) {
        frame->function = put_name(naming, location->function);
        frame->start = location->function || location->start ? location->start : frame->start;
    }
    if (!frame->is_coarse && location->line_count)
        frame->line = put_lines(naming, location);
    naming->has_changed |= memcmp(&before, frame, sizeof before) != 0;
}

static int take_name(struct naming *naming, struct item *item)
{
    if (!array_push(&naming->names, ((struct name_text){item->text, item->text_length})) ||
        !id_map_set(&naming->places, item->name.id, naming->names.count))
        return -ENOMEM;
    if (!symbolize_could_name(item))
        return 0;
    char hex[17] = "";
    memcpy(hex, item->text, min_u64(item->text_length, sizeof hex - 1));
    const struct code_location *location =
        locate(naming, item->name.number, strtoull(hex, NULL, 16), false);
    if (location && location->function) {
        item->text = naming->function;
        item->text_length = function_name_fit(location->function, NAME_MAX_BYTES, naming->function);
        item->name.kind = NAME_FUNCTION;
        naming->has_changed = true;
    }
    return 0;
}

static int find_free_ids(void *context, const struct item *item)
{
    struct naming *naming = context;
    if (item->type == ITEM_NAME)
        naming->first_free_name = max_u64(naming->first_free_name, item->name.id + 1);
    if (item->type == ITEM_LINE)
        naming->first_free_line = max_u64(naming->first_free_line, item->line.id + 1);
    bool has_id = item->type == ITEM_NAME || item->type == ITEM_LINE;
    return has_id && item->numbers[0] >= WORD_NAME_LIMIT ? -EBADMSG : 0;
}

static int start_process(struct naming *naming, const struct process_info *info)
{
    stamp++;
    naming->options.search.info = *info;
    naming->names.count = 0;
    id_map_free(&naming->places);
    if (info->state >= PROCESS_EXITED)
        module_cache_note_end(info);
    naming->next_line = naming->first_free_line;
    name_table_free(&naming->added);
    return name_table_start(&naming->added) ? 0 : -ENOMEM;
}

static int copy_item(void *context, const struct item *original)
{
    struct naming *naming = context;
    struct item item = *original;
    int error = item.type == ITEM_PROCESS   ? start_process(naming, item.info)
                : !naming->added.list.count ? -EBADMSG
                : item.type == ITEM_NAME    ? take_name(naming, &item)
                                            : 0;
    if (!error && is_frame(&item) &&
        (!item.sample.function || (naming->options.lines == LINES_OF_ALL && !item.sample.line)))
        name_frame(naming, &item.sample);
    return error ? error : snapshot_put(&naming->writer, &item);
}

static int copy_items(struct sink *sink, void *context)
{
    struct naming *naming = context;
    snapshot_begin(&naming->writer, sink);
    int error =
        snapshot_reread(naming->snapshot->bytes, naming->snapshot->length, copy_item, naming);
    return error ? error : snapshot_finish(&naming->writer);
}

int symbolize_add(const struct blob *untrusted_snapshot, struct symbolize_options options,
                  struct blob **result)
{
    struct naming naming = {untrusted_snapshot, options, .first_free_name = NAME_FIRST_FREE, 1};
    *result = NULL;
    int error = blob_read_items(untrusted_snapshot, find_free_ids, &naming);
    error = error ? error : blob_fill(result, SNAPSHOT_LIMIT_BYTES, copy_items, &naming);
    /* Only now is it known which addresses to look for in them. */
    if (module_cache_read_perf_maps() && !error) {
        blob_drop(*result);
        naming.has_changed = false;
        error = blob_fill(result, SNAPSHOT_LIMIT_BYTES, copy_items, &naming);
    }
    if (!naming.has_changed) {
        blob_drop(*result);
        *result = NULL;
    }
    name_table_free(&naming.added);
    id_map_free(&naming.places);
    free(naming.names.at);
    return error;
}
