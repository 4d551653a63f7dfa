/* pprof's format. Messages that follow one another merge into one, so it is written in pieces. */
#include "core/util/clock.h"
#include "core/util/utf8.h"
#include "export/formats.h"
#include "pprof.pb-c.h"
#include "profile/flame_tree.h"
#include "text/heading.h"
#include "util/gzip.h"

#include <zlib.h>

enum {
    TEXT_COUNTED = 1,
    TEXT_COUNT,
    TEXT_TIMED,
    TEXT_NANOSECONDS,
    TEXT_TITLE,
    TEXT_REMARK,
    TEXT_COUNTED_IN_USE,
    TEXT_IN_USE,
    TEXT_SPACE,
    TEXT_FIRST_NAME
};

struct writer {
    ProtobufCBuffer buffer; /* first, so that its address is the writer's */
    struct sink *sink;
    struct profile *profile;
    const struct request *request;
    bool has_samples;
    bool is_heap;  /* it has both kinds of the heap's samples, as Go's profile does */
    bool is_block; /* it has the names of Go's profile of waits */
    /* By name. Each is 0 before its first use. */
    struct ids {
        uint32_t text, location;
        uint32_t function, file; /* of the last function of that name */
    } * ids;
    uint32_t texts, locations, functions;
};

static void append(ProtobufCBuffer *buffer, size_t length, const uint8_t *bytes)
{
    sink_put(((struct writer *)buffer)->sink, bytes, length);
}

static void put_text(struct writer *writer, const char *text, size_t length)
{
    char shown[4 * NAME_MAX_BYTES + UTF8_ESCAPE_BYTES];
    Pprof__Profile piece = PPROF__PROFILE__INIT;
    piece.n_strings = 1;
    piece.strings = &(ProtobufCBinaryData){utf8_escape(text, length, shown), (uint8_t *)shown};
    pprof__profile__pack_to_buffer(&piece, &writer->buffer);
}

/* Stores file a profile under its start, and some refuse an old one. So totals that a store takes
 * differences of, and the heap, are of the moment at which they were read, as Go's are. */
static struct interval interval_of(const struct writer *writer)
{
    struct interval interval = profile_interval(writer->profile);
    bool is_scrape = writer->request->export.is_scrape;
    if (!profile_is_window(writer->profile) && (writer->is_heap || is_scrape))
        interval.from_unix_ns = is_scrape ? 0 : interval.to_unix_ns;
    if (!interval.from_unix_ns)
        interval.from_unix_ns = interval.to_unix_ns = clock_ns(CLOCK_REALTIME);
    return interval;
}

static void put_head(struct writer *writer, const struct profile *profile, bool has_samples)
{
    uint32_t kind = writer->request->sample_kind;
    struct sample_node all = samples_sum(&profile->samples, kind);
    char title[2 * LABEL_BYTES];
    char remark[EXPORT_REMARK_BYTES] = "";
    heading_title(profile, title);
    if (!has_samples)
        export_remark(profile, remark);
    const char *texts[TEXT_FIRST_NAME] = {"",
                                          writer->is_heap    ? "alloc_objects"
                                          : writer->is_block ? "contentions"
                                          : has_samples      ? "samples"
                                                             : "calls",
                                          "count",
                                          writer->is_heap    ? "alloc_space"
                                          : writer->is_block ? "delay"
                                          : has_samples      ? sample_kinds[kind].name
                                                             : "wall",
                                          has_samples ? sample_kind_unit(kind, true)
                                                      : "nanoseconds",
                                          title,
                                          remark,
                                          "inuse_objects",
                                          "inuse_space",
                                          "space"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        put_text(writer, texts[i], strlen(texts[i]));
    Pprof__Unit counted = PPROF__UNIT__INIT, timed = PPROF__UNIT__INIT;
    counted.what = TEXT_COUNTED;
    counted.unit = TEXT_COUNT;
    timed.what = TEXT_TIMED;
    timed.unit = TEXT_NANOSECONDS;
    Pprof__Unit counted_in_use = counted, in_use = timed, space = timed;
    counted_in_use.what = TEXT_COUNTED_IN_USE;
    in_use.what = TEXT_IN_USE;
    space.what = TEXT_SPACE;
    Pprof__Mapping mapping = PPROF__MAPPING__INIT;
    mapping.id = 1;
    mapping.file = TEXT_TITLE;
    mapping.has_functions = true;
    mapping.has_files = mapping.has_lines = mapping.has_inlined =
        has_samples && profile->lines.list.count;
    struct interval interval = interval_of(writer);
    Pprof__Profile piece = PPROF__PROFILE__INIT;
    piece.n_units = writer->is_heap ? 4 : 2;
    piece.units = (Pprof__Unit *[]){&counted, &timed, &counted_in_use, &in_use};
    piece.n_mappings = 1;
    piece.mappings = (Pprof__Mapping *[]){&mapping};
    piece.start_unix_ns = (int64_t)interval.from_unix_ns;
    piece.duration_ns = (int64_t)(interval.to_unix_ns - interval.from_unix_ns);
    piece.period_unit = writer->is_heap ? &space : &timed;
    piece.period = has_samples && all.samples ? (int64_t)max_u64(all.value / all.samples, 1) : 1;
    if (writer->is_block) {
        piece.period_unit = &counted;
        piece.period = 1;
    }
    if (writer->is_heap && profile->processes.count)
        piece.period = (int64_t)max_u64(profile->processes.at[0].heap_interval, 1);
    piece.n_comments = remark[0] != '\0';
    piece.comments = &(int64_t){TEXT_REMARK};
    piece.default_unit = writer->is_heap && kind == SAMPLE_KIND_HEAP ? TEXT_IN_USE : TEXT_TIMED;
    pprof__profile__pack_to_buffer(&piece, &writer->buffer);
}

static int64_t text_of(struct writer *writer, uint32_t name)
{
    const struct name_entry *entry = &writer->profile->names.list.at[name];
    if (name && !writer->ids[name].text) {
        writer->ids[name].text = TEXT_FIRST_NAME + writer->texts++;
        put_text(writer, entry->text, entry->length);
    }
    return writer->ids[name].text;
}

/* It has no system name, or pprof would merge the overloads of a C++ function. */
static uint64_t function_of(struct writer *writer, uint32_t name, uint32_t file)
{
    struct ids *ids = &writer->ids[name];
    if (ids->function && ids->file == file)
        return ids->function;
    Pprof__Function function = PPROF__FUNCTION__INIT;
    Pprof__Profile piece = PPROF__PROFILE__INIT;
    function.id = ids->function = ++writer->functions;
    function.name = text_of(writer, name);
    function.file = text_of(writer, ids->file = file);
    piece.n_functions = 1;
    piece.functions = (Pprof__Function *[]){&function};
    pprof__profile__pack_to_buffer(&piece, &writer->buffer);
    return function.id;
}

static uLong add_name(uLong sum, const struct profile *profile, uint32_t name)
{
    const struct name_entry *entry = &profile->names.list.at[name];
    return entry->length ? crc32(sum, (const Bytef *)entry->text, (uInt)entry->length) : sum;
}

/* Scrapers match the stacks of two profiles by their addresses alone. A real one changes with each
 * start of a program, and a scope has none, so it is made from the names and lines. */
static uint64_t address_of(const struct profile *profile, const struct inlined_line *line)
{
    uLong functions = 0, places = 0;
    for (; line; line = source_lines_at(&profile->lines, line->caller)) {
        functions = add_name(functions, profile, line->function);
        places = crc32(add_name(places, profile, line->file), (const Bytef *)&line->number,
                       sizeof line->number);
    }
    return (uint64_t)functions << 30 ^ places;
}

static uint64_t location_of(struct writer *writer, uint32_t name)
{
    const struct profile *profile = writer->profile;
    if (writer->ids[name].location)
        return writer->ids[name].location;
    Pprof__Line lines[MOST_INLINED], *pointers[MOST_INLINED];
    Pprof__Location location = PPROF__LOCATION__INIT;
    Pprof__Profile piece = PPROF__PROFILE__INIT;
    uint32_t id = writer->has_samples ? profile->names.list.at[name].number : 0;
    const struct inlined_line *line = id && id <= profile->lines.list.count
                                          ? source_lines_at(&profile->lines, id)
                                          : &(struct inlined_line){name};
    location.address = address_of(profile, line);
    for (; line && location.n_lines < MOST_INLINED;
         line = source_lines_at(&profile->lines, line->caller)) {
        Pprof__Line *next = pointers[location.n_lines] = &lines[location.n_lines];
        pprof__line__init(next);
        next->function = function_of(writer, line->function, line->file);
        next->number = line->number;
        location.n_lines++;
    }
    location.id = writer->ids[name].location = ++writer->locations;
    location.mapping = piece.n_locations = 1;
    location.lines = pointers;
    piece.locations = (Pprof__Location *[]){&location};
    pprof__profile__pack_to_buffer(&piece, &writer->buffer);
    return location.id;
}

/* The heap's two kinds become one tree, with the bytes and blocks in use as `timed_ns` and
 * `untimed`.
 */
static int add_in_use(struct paths *stacks, const struct paths *in_use)
{
    uint32_t above[MAX_DEPTH + 1] = {0};
    for (uint32_t index = 0; (index = flame_tree_next(in_use, index)) != NONE;) {
        const struct path *path = &in_use->list.at[index];
        uint32_t at = above[path->depth] = paths_child(stacks, above[path->depth - 1], path->scope);
        if (at == NONE)
            return -ENOMEM;
        struct path *own = &stacks->list.at[at];
        if (own->is_hidden)
            own->stats.self_ns = own->stats.calls = 0;
        own->is_hidden = false;
        own->stats.timed_ns = path->stats.self_ns;
        own->stats.untimed = path->stats.calls;
    }
    return 0;
}

static void put_samples(struct writer *writer, const struct paths *stacks)
{
    uint64_t locations[MAX_DEPTH];
    for (uint32_t index = 0;
         !writer->sink->error && (index = flame_tree_next(stacks, index)) != NONE;) {
        const struct path *path = &stacks->list.at[index];
        const uint64_t sums[] = {path->stats.calls, path->stats.self_ns, path->stats.untimed,
                                 path->stats.timed_ns};
        uint64_t *innermost = &locations[MAX_DEPTH - path->depth];
        *innermost = location_of(writer, path->scope);
        if (!(sums[0] | sums[1] | sums[2] | sums[3]))
            continue;
        int64_t values[COUNT_OF(sums)];
        for (size_t i = 0; i < COUNT_OF(sums); i++)
            values[i] = (int64_t)min_u64(sums[i], INT64_MAX);
        Pprof__Sample sample = PPROF__SAMPLE__INIT;
        sample.n_locations = path->depth;
        sample.locations = innermost;
        sample.n_values = writer->is_heap ? 4 : 2;
        sample.values = values;
        Pprof__Profile piece = PPROF__PROFILE__INIT;
        piece.n_samples = 1;
        piece.samples = (Pprof__Sample *[]){&sample};
        pprof__profile__pack_to_buffer(&piece, &writer->buffer);
    }
}

static int put_plain(struct sink *sink, void *context)
{
    struct writer *writer = context;
    struct profile *profile = writer->profile;
    struct request request = *writer->request;
    struct paths stacks[2] = {0};
    writer->has_samples = export_has_samples(profile, &request);
    writer->is_heap = writer->has_samples && (request.sample_kind == SAMPLE_KIND_ALLOC ||
                                              request.sample_kind == SAMPLE_KIND_HEAP);
    writer->is_block = request.export.is_scrape && request.sample_kind == SAMPLE_KIND_WAIT;
    size_t count = writer->is_heap ? 2 : 1;
    int error = 0;
    request.export.limit_bytes /= count;
    request.limit /= request.export.is_scrape ? count : 1;
    for (size_t i = 0; i < count && !error; i++) {
        request.sample_kind = !writer->is_heap ? request.sample_kind
                              : i              ? SAMPLE_KIND_HEAP
                                               : SAMPLE_KIND_ALLOC;
        error = export_stacks(&stacks[i], profile, &request, true);
    }
    error = error || !writer->is_heap ? error : add_in_use(&stacks[0], &stacks[1]);
    writer->sink = sink;
    writer->ids = calloc(profile->names.list.count, sizeof *writer->ids);
    error = error || writer->ids ? error : -ENOMEM;
    if (!error) {
        put_head(writer, profile, writer->has_samples);
        put_samples(writer, &stacks[0]);
    }
    paths_free(&stacks[0]);
    paths_free(&stacks[1]);
    free(writer->ids);
    return error;
}

int pprof_put(struct profile *profile, const struct request *request, struct sink *sink)
{
    return gzip_fill(sink, put_plain, &(struct writer){{append}, NULL, profile, request});
}
