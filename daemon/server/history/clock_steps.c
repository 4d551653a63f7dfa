#include "server/history/clock_steps.h"

#include "core/util/atomic_file.h"
#include "core/util/clock.h"

#include <stdio.h>

static struct {
    pthread_mutex_t lock;
    uint64_t offset_ns, ahead_ms;
    uint64_t leap_ns;      /* how far the last step forward went beyond `ahead_ms` */
    char path[PATH_BYTES]; /* of a file with `ahead_ms`, once there has been a step */
} wall = {PTHREAD_MUTEX_INITIALIZER};

static int put_ahead(struct sink *sink, void *unused)
{
    (void)unused;
    sink_put_number(sink, wall.ahead_ms);
    sink_puts(sink, "\n");
    return 0;
}

/* A step back that undoes a leap shows that the history before the leap was dated rightly. */
static void take_step(int64_t back_ns)
{
    int64_t ahead_ns = (int64_t)(wall.ahead_ms * NS_PER_MS) + back_ns;
    int64_t leap_ns = (int64_t)wall.leap_ns;
    if (back_ns > 0 && leap_ns && back_ns >= leap_ns - leap_ns / 10)
        ahead_ns -= leap_ns;
    wall.leap_ns = back_ns < 0 && ahead_ns < 0 ? (uint64_t)-ahead_ns : 0;
    wall.ahead_ms = ahead_ns > 0 && clock_is_step((uint64_t)ahead_ns)
                        ? ((uint64_t)ahead_ns + NS_PER_MS / 2) / NS_PER_MS
                        : 0;
}

uint64_t clock_steps_ahead_ns(void)
{
    pthread_mutex_lock(&wall.lock);
    uint64_t offset_ns = clock_unix_offset_ns(), back_ns = wall.offset_ns - offset_ns;
    if (wall.path[0] && clock_is_step(back_ns)) {
        uint64_t before_ms = wall.ahead_ms;
        take_step((int64_t)back_ns);
        wall.offset_ns = offset_ns;
        if (wall.ahead_ms != before_ms)
            atomic_file_write(wall.path, put_ahead, NULL);
    }
    uint64_t result = wall.ahead_ms * NS_PER_MS;
    pthread_mutex_unlock(&wall.lock);
    return result;
}

/* If the last point lies in the future all the same, the clock was set back while no daemon ran. */
void clock_steps_start(const struct history *history)
{
    char text[32] = "";
    uint64_t now_ms = clock_ns(CLOCK_REALTIME) / NS_PER_MS;
    snprintf(wall.path, sizeof wall.path, "%s/ahead", history->folder);
    FILE *file = fopen(wall.path, "re");
    if (file && fgets(text, sizeof text, file))
        wall.ahead_ms = min_u64(strtoull(text, NULL, 10), now_ms);
    if (file)
        fclose(file);
    uint64_t stored_ms = wall.ahead_ms;
    for (uint32_t i = 0; i < history->series.count; i++)
        wall.ahead_ms =
            max_u64(wall.ahead_ms, excess_u64(history_last_ms(&history->series.at[i]), now_ms));
    if (!clock_is_step(wall.ahead_ms * NS_PER_MS))
        wall.ahead_ms = 0;
    if (wall.ahead_ms != stored_ms)
        atomic_file_write(wall.path, put_ahead, NULL);
    wall.offset_ns = clock_unix_offset_ns();
}
