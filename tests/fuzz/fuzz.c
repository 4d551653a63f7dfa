#include "fuzz.h"
#include "core/util/utf8.h"
#include "profile/merge.h"
#include "query/table.h"

#include <cJSON.h>

struct viewing {
    struct profile *profile;
    const struct request *request;
};

static int put_json(struct sink *sink, void *context)
{
    const struct viewing *viewing = context;
    return query_put_json(viewing->profile, viewing->request, sink);
}

static int put_text(struct sink *sink, void *context)
{
    const struct viewing *viewing = context;
    return viewing->request->query->put_text(viewing->profile, viewing->request,
                                             &(struct screen){sink, 60});
}

static void check_output(sink_filler fill, struct viewing viewing)
{
    struct blob *output;
    if (blob_fill(&output, SIZE_MAX, fill, &viewing) != 0)
        abort();
    const char *text = (const char *)output->bytes;
    for (size_t at = 0, bytes; at < output->length; at += bytes) {
        uint32_t code_point = 0;
        bytes = utf8_decode(text + at, output->length - at, &code_point);
        if (!bytes || (code_point != '\n' && utf8_is_control(code_point)))
            abort();
    }
    cJSON *json = fill == put_json ? cJSON_Parse(text) : cJSON_CreateNull();
    if (!json)
        abort();
    cJSON_Delete(json);
    blob_drop(output);
}

void fuzz_view(struct profile *profile, const struct request *request)
{
    if (!request->query->put_json)
        return;
    profile->baseline = profile;
    check_output(put_json, (struct viewing){profile, request});
    if (request->query->put_text)
        check_output(put_text, (struct viewing){profile, request});
}

int fuzz_snapshot(struct blob *snapshot)
{
    struct profile profile;
    struct blob *folded = NULL;
    int error = profile_start(&profile);
    error = error ? error : profile_add(&profile, snapshot);
    if (!error && snapshot->length % 5 == 0)
        error = profile_subtract(&profile, snapshot);
    error = error ? error : profile_finish(&profile);
    bool is_odd = snapshot->length % 2;
    static const char *const odd[][2] = {{"threads", "true"},
                                         {"classic", "true"},
                                         {"by", "thread"},
                                         {"samples", "true"}},
                             *const even[][2] = {{"metric", "p99"},
                                                 {"by", "scope"},
                                                 {"stacks", "true"},
                                                 {"by", "module"}};
    for (const struct query *query = queries; query->name && !error; query++) {
        struct request request = query_request(query);
        struct failure failure;
        request.limit = 6;
        for (size_t i = 0; i < COUNT_OF(odd); i++) {
            const char *const *setting = is_odd ? odd[i] : even[i];
            const struct query_option *option =
                query_find_option(query, setting[0], TRANSPORT_COMMAND_LINE, &failure);
            if (option && snapshot->length >> (i + 1) & 1)
                option_set(&request, option, setting[1], &failure);
        }
        fuzz_view(&profile, &request);
    }
    profile_free(&profile);
    if (!error && merge_folded(&snapshot, 1, &folded) != 0)
        abort();
    blob_drop(folded);
    return error;
}
