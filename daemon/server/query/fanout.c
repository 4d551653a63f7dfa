#include "server/query/fanout.h"

#include "server/hosts/fetch.h"
#include "server/hosts/missing.h"

#include <stdlib.h>

struct gathered_part {
    struct waiter waiter; /* first, so that the waiter's address is the part's */
    struct gathering *gathering;
};

static void count_down(struct gathering *gathering)
{
    if (--gathering->waiting)
        return;
    size_t kept = 0;
    for (size_t i = 0; i < gathering->count; i++) {
        if (gathering->snapshots[i])
            gathering->snapshots[kept++] = gathering->snapshots[i];
    }
    gathering->count = kept;
    gathering->done(gathering);
}

static void on_snapshot(struct waiter *waiter, struct blob *snapshot, const struct facts *facts)
{
    struct gathered_part *part = (struct gathered_part *)waiter;
    struct gathering *gathering = part->gathering;
    if (snapshot && !(gathering->live_only && facts->state >= PROCESS_EXITED))
        gathering->snapshots[part - gathering->parts] = blob_keep(snapshot);
    count_down(gathering);
}

bool gather_start(struct gathering *gathering, const struct selection *selection)
{
    size_t host_count = selection->hosts.count;
    gathering->snapshots = calloc(host_count + selection->absent.count + selection->ended.count + 1,
                                  sizeof(struct blob *));
    gathering->parts = calloc(host_count + 1, sizeof *gathering->parts);
    if (!gathering->snapshots || !gathering->parts)
        return false;
    gathering->count = host_count;
    gathering->waiting = host_count + 1;
    for (uint32_t i = 0; i < selection->absent.count; i++)
        gathering->snapshots[gathering->count++] =
            absent_snapshot(selection->absent.at[i], &(struct facts){0});
    for (uint32_t i = 0; i < selection->ended.count; i++) {
        const struct ended *entry = selection->ended.at[i];
        gathering->snapshots[gathering->count++] =
            blob_keep(gathering->detail ? entry->snapshot : entry->facts);
    }
    for (size_t i = 0; i < host_count; i++) {
        gathering->parts[i] =
            (struct gathered_part){{.detail = gathering->detail, .done = on_snapshot}, gathering};
        reading_ask(selection->hosts.at[i], &gathering->parts[i].waiter);
    }
    count_down(gathering);
    return true;
}

void gather_free(struct gathering *gathering)
{
    for (size_t i = 0; i < gathering->count; i++)
        blob_drop(gathering->snapshots[i]);
    free(gathering->snapshots);
    free(gathering->parts);
}
