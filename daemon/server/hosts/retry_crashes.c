/* Writes the last snapshots of the dead that the state folder did not take at the time. They wait
 * in the list of ended processes, whose caps bound them. */
#include "server/hosts/exited_list.h"

#include "profile/merge.h"
#include "server/store/snapshot_dir.h"
#include "util/log.h"

#include <uv.h>

#define RETRY_MS 1000

static uv_timer_t timer;

/* The one write that may be under way. */
static struct {
    uv_work_t work;
    struct blob *snapshot;
    struct process_info info;
    int error;
} retry;

static bool take(const struct exited *entry)
{
    if (!entry->lacks_file || merge_first_info(entry->info, &retry.info) != 0)
        return false;
    retry.snapshot = blob_keep(entry->snapshot);
    return true;
}

static void work(uv_work_t *unused)
{
    (void)unused;
    char path[PATH_BYTES];
    retry.error = snapshot_dir_put(retry.snapshot, &retry.info, path);
}

static void note_outcome(void)
{
    retry.info.dump_errno = 0;
    LIST_EACH (struct exited, entry, &exited_list) {
        if (entry->snapshot != retry.snapshot || retry.error)
            continue;
        entry->lacks_file = false;
        exited_replace_info(entry, &retry.info);
        log_line("the last snapshot of %s (pid %ld) is now in %s", retry.info.name,
                 (long)retry.info.pid, retry.info.dump_path);
    }
    blob_drop(retry.snapshot);
    retry.snapshot = NULL;
}

static void on_timer(uv_timer_t *unused);

static void after_work(uv_work_t *unused, int status)
{
    (void)unused;
    (void)status;
    note_outcome();
    uv_timer_start(&timer, on_timer, retry.error ? RETRY_MS : 0, 0);
}

/* They take turns, so that one that is too large holds up no other. */
static void on_timer(uv_timer_t *unused)
{
    (void)unused;
    static uint32_t turn;
    uint32_t waiting = 0;
    LIST_EACH (struct exited, entry, &exited_list)
        waiting += entry->lacks_file;
    uint32_t skipped = waiting ? turn++ % waiting : 0;
    LIST_EACH (struct exited, entry, &exited_list) {
        if (entry->lacks_file && !skipped-- && take(entry))
            uv_queue_work(uv_default_loop(), &retry.work, work, after_work);
    }
}

void retry_crashes_soon(void)
{
    if (!timer.loop) {
        uv_timer_init(uv_default_loop(), &timer);
        uv_unref((uv_handle_t *)&timer);
    }
    if (!retry.snapshot && !uv_is_active((uv_handle_t *)&timer))
        uv_timer_start(&timer, on_timer, RETRY_MS, 0);
}

void retry_crashes_now(void)
{
    LIST_EACH (struct exited, entry, &exited_list) {
        if (!take(entry))
            continue;
        work(NULL);
        note_outcome();
    }
}
