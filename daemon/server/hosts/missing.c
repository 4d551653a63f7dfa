#include "server/hosts/missing.h"

#include "server/hosts/exit_status.h"
#include "server/hosts/exited_list.h"
#include "server/hosts/history_recorder.h"

#include <stdlib.h>
#include <uv.h>

#define MOST_ABSENTEES 8192
#define SWEEP_MS 1000
#define SILENCE_MS 2500
#define MOST_AT_ONCE (UINT64_C(1) << 30)

absentees absent_hosts;
static uv_timer_t timer;

static struct blob *snapshot_of(const struct stamp *stamp, enum process_state state, uint64_t count,
                                struct facts *facts)
{
    struct blob *snapshot;
    *facts = capture_bare_facts(stamp);
    facts->state = state;
    facts->processes = facts->missing_processes = min_u64(count, MOST_AT_ONCE);
    capture_facts(facts, &snapshot);
    return snapshot;
}

struct blob *absent_snapshot(const struct stamp *stamp, struct facts *facts)
{
    return snapshot_of(stamp, PROCESS_STALE, 1, facts);
}

void absent_lose(const struct stamp *stamp, uint64_t count)
{
    struct facts facts;
    struct blob *snapshot = count ? snapshot_of(stamp, PROCESS_EXITED, count, &facts) : NULL;
    if (!snapshot)
        return;
    ended_add(stamp, &facts, snapshot, snapshot, false);
    recorder_add_lost(&facts);
    blob_drop(snapshot);
}

static void remove_at(uint32_t index)
{
    absent_hosts.at[index] = absent_hosts.at[--absent_hosts.count];
}

static void sweep(uv_timer_t *unused)
{
    (void)unused;
    for (uint32_t i = absent_hosts.count; i-- > 0;) {
        struct absentee absentee = absent_hosts.at[i];
        if (uv_now(timer.loop) - absentee.seen_ms < SILENCE_MS ||
            (absentee.stamp.pid && !fate_is_over(-1, absentee.stamp.pid)))
            continue;
        remove_at(i);
        absent_lose(&absentee.stamp, 1);
    }
    if (!absent_hosts.count)
        uv_timer_stop(&timer);
}

void absent_admit(const struct stamp *stamp)
{
    for (uint32_t i = absent_hosts.count; i-- > 0;) {
        if (capture_is_same_process(&absent_hosts.at[i].stamp, stamp))
            remove_at(i);
    }
}

void absent_turn_away(const struct stamp *stamp)
{
    absent_admit(stamp);
    struct absentee *absentee =
        absent_hosts.count < MOST_ABSENTEES ? array_add(&absent_hosts) : NULL;
    if (!absentee)
        return;
    *absentee = (struct absentee){*stamp, uv_now(uv_default_loop())};
    if (!timer.loop) {
        uv_timer_init(uv_default_loop(), &timer);
        uv_unref((uv_handle_t *)&timer);
    }
    if (!uv_is_active((uv_handle_t *)&timer))
        uv_timer_start(&timer, sweep, SWEEP_MS, SWEEP_MS);
}

void absent_stop(void)
{
    free(absent_hosts.at);
    absent_hosts = (absentees){0};
}
