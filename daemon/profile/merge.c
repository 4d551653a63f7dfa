#include "profile/merge.h"

#include "core/format/snapshot.h"

#define FOLDED_SLOW_CALLS 128

struct sources {
    struct blob *const *snapshots;
    size_t count;
};

static int take_nothing(void *context, const struct item *item)
{
    (void)context, (void)item;
    return 0;
}

static int copy_items(struct sink *sink, void *context)
{
    const struct sources *sources = context;
    struct snapshot_writer writer;
    snapshot_begin(&writer, sink);
    for (size_t i = 0; i < sources->count; i++) {
        const struct blob *snapshot = sources->snapshots[i];
        int error = snapshot->is_checked ? 0 : blob_read_items(snapshot, take_nothing, NULL);
        error = error ? error : snapshot_splice(&writer, snapshot->bytes, snapshot->length, false);
        if (error)
            return error;
    }
    return snapshot_finish(&writer);
}

int merge_side_by_side(struct blob *const *snapshots, size_t count, struct blob **result)
{
    int error =
        blob_fill(result, SNAPSHOT_LIMIT_BYTES, copy_items, &(struct sources){snapshots, count});
    if (!error)
        (*result)->is_checked = true;
    return error;
}

int merge_load(struct profile *profile, enum folding folding, struct blob *const *snapshots,
               size_t count)
{
    int error = profile_start(profile);
    profile->folding = folding;
    for (size_t i = 0; i < count && !error; i++)
        error = profile_add(profile, snapshots[i]);
    return error;
}

void merge_thin_slow_calls(struct profile *profile)
{
    slow_calls_settle(&profile->slows);
    slow_calls_thin(&profile->slows, FOLDED_SLOW_CALLS);
}

int merge_folded(struct blob *const *snapshots, size_t count, struct blob **result)
{
    struct profile profile;
    int error = merge_load(&profile, FOLD_ENDED, snapshots, count);
    merge_thin_slow_calls(&profile);
    if (!error)
        error = save_profile(&profile, SAVE_TOTALS | SAVE_SLOW_CALLS, result);
    profile_free(&profile);
    return error;
}

static int take_info(void *info, const struct item *item)
{
    if (item->type != ITEM_PROCESS)
        return 0;
    *(struct process_info *)info = *item->info;
    return -EALREADY;
}

int merge_first_info(const struct blob *snapshot, struct process_info *info)
{
    int error = blob_read_items(snapshot, take_info, info);
    return error == -EALREADY ? 0 : error ? error : -EBADMSG;
}

static int stop_at_slow_call(void *context, const struct item *item)
{
    (void)context;
    return item->type == ITEM_SLOW ? -EALREADY : 0;
}

bool merge_has_slow_calls(const struct blob *snapshot)
{
    return blob_read_items(snapshot, stop_at_slow_call, NULL) == -EALREADY;
}
