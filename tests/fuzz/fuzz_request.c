/* The input is a line from the query socket. */
#include "fuzz.h"
#include "rig.h"
#include "server/query/json_request.h"

#include <cJSON.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct profile profile;
    if (!profile.processes.count) {
        struct rig rig;
        rig_open_sample(&rig);
        rig_profile(&rig, &profile);
        rig_close(&rig);
    }
    struct json_request json_request;
    struct failure failure = {0};
    struct blob *reply = NULL;
    if (json_request_parse((const char *)data, size, &json_request, &failure))
        fuzz_view(&profile, &json_request.request);
    else if (!failure.code[0] || blob_fill(&reply, SIZE_MAX, failure_put_json, &failure) != 0)
        abort();
    cJSON *json = reply ? cJSON_Parse((const char *)reply->bytes) : NULL;
    if (reply && !json)
        abort();
    cJSON_Delete(json);
    blob_drop(reply);
    json_request_free(&json_request);
    return 0;
}
