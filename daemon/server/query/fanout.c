#include "server/query/fanout.h"

#include "server/hosts/fetch.h"
#include "server/hosts/missing.h"

struct fanout_part {
    struct waiter waiter; /* first, so that the waiter's address is the part's */
    struct fanout *fanout;
};

static void count_down(struct fanout *fanout)
{
    if (--fanout->waiting)
        return;
    size_t kept = 0;
    for (size_t i = 0; i < fanout->count; i++) {
        if (fanout->snapshots[i])
            fanout->snapshots[kept++] = fanout->snapshots[i];
    }
    fanout->count = kept;
    fanout->done(fanout);
}

static void on_snapshot(struct waiter *waiter, struct blob *snapshot,
                        const struct process_info *info)
{
    struct fanout_part *part = (struct fanout_part *)waiter;
    struct fanout *fanout = part->fanout;
    if (snapshot && !(fanout->live_only && info->state >= PROCESS_EXITED))
        fanout->snapshots[part - fanout->parts] = blob_keep(snapshot);
    count_down(fanout);
}

bool fanout_start(struct fanout *fanout, const struct selection *selection)
{
    size_t host_count = selection->hosts.count;
    fanout->snapshots = calloc(host_count + selection->absent.count + selection->ended.count + 1,
                               sizeof(struct blob *));
    fanout->parts = calloc(host_count + 1, sizeof *fanout->parts);
    if (!fanout->snapshots || !fanout->parts)
        return false;
    fanout->count = host_count;
    fanout->waiting = host_count + 1;
    for (uint32_t i = 0; i < selection->absent.count; i++)
        fanout->snapshots[fanout->count++] =
            missing_snapshot(selection->absent.at[i], &(struct process_info){0});
    for (uint32_t i = 0; i < selection->ended.count; i++) {
        const struct exited *entry = selection->ended.at[i];
        fanout->snapshots[fanout->count++] =
            blob_keep(fanout->detail || entry->has_crashed ? entry->snapshot : entry->info);
    }
    for (size_t i = 0; i < host_count; i++) {
        fanout->parts[i] =
            (struct fanout_part){{.detail = fanout->detail, .done = on_snapshot}, fanout};
        fetch_ask(selection->hosts.at[i], &fanout->parts[i].waiter);
    }
    count_down(fanout);
    return true;
}

void fanout_free(struct fanout *fanout)
{
    for (size_t i = 0; i < fanout->count; i++)
        blob_drop(fanout->snapshots[i]);
    free(fanout->snapshots);
    free(fanout->parts);
}
