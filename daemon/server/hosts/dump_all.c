#include "server/hosts/dump_all.h"

#include "server/hosts/connection.h"
#include "server/hosts/fetch.h"
#include "server/store/snapshot_dir.h"
#include "util/log.h"

#include <stdlib.h>
#include <string.h>
#include <uv.h>

struct errand {
    struct waiter waiter; /* first, so that its address is the errand's */
    uv_work_t work;
    struct blob *snapshot;
    struct facts facts;
    char path[PATH_BYTES];
    int error;
};

static uint32_t errand_count;
static bool is_wanted_again;

static void finish(struct errand *errand)
{
    blob_drop(errand->snapshot);
    free(errand);
    if (!--errand_count && is_wanted_again)
        roundup_start();
}

static void write_file(uv_work_t *work)
{
    struct errand *errand = work->data;
    if (errand->snapshot)
        errand->error = shelf_put(errand->snapshot, &errand->facts, errand->path);
}

static void after_writing(uv_work_t *work, int status)
{
    (void)status;
    struct errand *errand = work->data;
    if (errand->error)
        log_line("cannot write %s: %s. Use `ringprof dump -o FILE`.", errand->path,
                 strerror(-errand->error));
    else if (errand->snapshot)
        log_line("wrote %s", errand->path);
    finish(errand);
}

static void on_snapshot(struct waiter *waiter, struct blob *snapshot, const struct facts *facts)
{
    struct errand *errand = (struct errand *)waiter;
    errand->work.data = errand;
    errand->snapshot = blob_keep(snapshot);
    if (snapshot)
        errand->facts = *facts;
    uv_queue_work(uv_default_loop(), &errand->work, write_file, after_writing);
}

void roundup_start(void)
{
    is_wanted_again = errand_count != 0;
    if (is_wanted_again)
        return;
    connections_catch_up();
    LIST_EACH(struct host, host, &hosts)
    {
        bool is_readable = host->phase == HOST_ATTACHED && !host->is_refused;
        struct errand *errand = is_readable ? calloc(1, sizeof *errand) : NULL;
        if (!errand)
            continue;
        errand_count++;
        errand->waiter = (struct waiter){.detail = DETAIL_ALL, .done = on_snapshot};
        reading_ask(host, &errand->waiter);
    }
    if (!errand_count)
        log_line("no host is attached, so there is no snapshot to write.");
}
