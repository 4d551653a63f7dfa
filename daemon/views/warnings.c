#include "views/warnings.h"

#include "text/gaps.h"
#include "views/heap_notes.h"

void warnings_put_json(struct json *json, const struct profile *profile, uint32_t sample_kind)
{
    bool exist = profile_is_window(profile) || gaps_exist(profile);
    heap_notes_warn((struct gaps_listener){.has_heard = &exist}, profile, sample_kind);
    if (!exist)
        return;
    json_open(json, "warnings", '[');
    gaps_put_json(json, profile);
    heap_notes_warn((struct gaps_listener){json}, profile, sample_kind);
    json_close(json, ']');
}
