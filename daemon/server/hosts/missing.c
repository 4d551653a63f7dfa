#include "server/hosts/missing.h"

#include "ingest/exit_status.h"
#include "profile/merge.h"
#include "server/hosts/exited_list.h"
#include "server/hosts/history_recorder.h"

#include <uv.h>

#define MOST_ABSENTEES 8192
#define SWEEP_MS 1000
#define SILENCE_MS 2500
#define MOST_AT_ONCE (UINT64_C(1) << 30)

missing_list missing_hosts;
static uv_timer_t timer;

static struct blob *snapshot_of(const struct identity *identity, enum process_state state,
                                uint64_t count, struct process_info *info)
{
    struct blob *snapshot;
    *info = ingest_bare_info(identity);
    info->state = state;
    info->processes = info->missing_processes = min_u64(count, MOST_AT_ONCE);
    save_info(info, &snapshot);
    return snapshot;
}

struct blob *missing_snapshot(const struct identity *identity, struct process_info *info)
{
    return snapshot_of(identity, PROCESS_STALE, 1, info);
}

void missing_add_ended(const struct identity *identity, uint64_t count)
{
    struct process_info info;
    struct blob *snapshot = count ? snapshot_of(identity, PROCESS_EXITED, count, &info) : NULL;
    if (!snapshot)
        return;
    exited_add(identity, &info, snapshot, snapshot, false);
    recorder_add_lost(&info);
    blob_drop(snapshot);
}

static void remove_at(uint32_t index)
{
    missing_hosts.at[index] = missing_hosts.at[--missing_hosts.count];
}

static void sweep(uv_timer_t *unused)
{
    (void)unused;
    for (uint32_t i = missing_hosts.count; i-- > 0;) {
        struct missing_host missing_host = missing_hosts.at[i];
        if (uv_now(timer.loop) - missing_host.seen_ms < SILENCE_MS ||
            (missing_host.identity.pid && !exit_status_is_over(-1, missing_host.identity.pid)))
            continue;
        remove_at(i);
        missing_add_ended(&missing_host.identity, 1);
    }
    if (!missing_hosts.count)
        uv_timer_stop(&timer);
}

void missing_admit(const struct identity *identity)
{
    for (uint32_t i = missing_hosts.count; i-- > 0;) {
        if (ingest_is_same_process(&missing_hosts.at[i].identity, identity))
            remove_at(i);
    }
}

void missing_turn_away(const struct identity *identity)
{
    missing_admit(identity);
    struct missing_host *missing_host =
        missing_hosts.count < MOST_ABSENTEES ? array_add(&missing_hosts) : NULL;
    if (!missing_host)
        return;
    *missing_host = (struct missing_host){*identity, uv_now(uv_default_loop())};
    recorder_note_running(identity);
    if (!timer.loop) {
        uv_timer_init(uv_default_loop(), &timer);
        uv_unref((uv_handle_t *)&timer);
    }
    if (!uv_is_active((uv_handle_t *)&timer))
        uv_timer_start(&timer, sweep, SWEEP_MS, SWEEP_MS);
}

void missing_stop(void)
{
    free(missing_hosts.at);
    missing_hosts = (missing_list){0};
}
