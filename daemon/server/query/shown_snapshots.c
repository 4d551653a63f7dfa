#include "server/query/shown_snapshots.h"

#include "profile/merge.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Oldest first. */
static struct shown {
    struct page_load load;
    struct blob *snapshot;
} kept[SHOWN_MOST_VIEWERS];
static size_t kept_count, kept_bytes;

static size_t place_of(uint64_t viewer)
{
    size_t at = 0;
    while (at < kept_count && kept[at].load.viewer != viewer)
        at++;
    return at;
}

static void drop(size_t at)
{
    kept_bytes -= kept[at].snapshot->length;
    blob_drop(kept[at].snapshot);
    memmove(&kept[at], &kept[at + 1], (--kept_count - at) * sizeof *kept);
}

/* Takes the snapshot over. */
static void add(struct shown shown)
{
    size_t at = place_of(shown.load.viewer);
    /* A load that the page has given up may end after the one that it shows. */
    if (shown.snapshot->length > SHOWN_MOST_BYTES ||
        (at < kept_count && kept[at].load.serial > shown.load.serial)) {
        blob_drop(shown.snapshot);
        return;
    }
    if (at < kept_count)
        drop(at);
    while (kept_count == SHOWN_MOST_VIEWERS ||
           kept_bytes + shown.snapshot->length > SHOWN_MOST_BYTES)
        drop(0);
    kept[kept_count++] = shown;
    kept_bytes += shown.snapshot->length;
}

void shown_snapshots_keep(struct page_load load, struct blob *const *snapshots, size_t count)
{
    struct blob *snapshot;
    if (merge_side_by_side(snapshots, count, &snapshot) != 0)
        return;
    pthread_mutex_lock(&lock);
    add((struct shown){load, snapshot});
    pthread_mutex_unlock(&lock);
}

struct blob *shown_snapshots_find(struct page_load load)
{
    struct blob *copy = NULL;
    pthread_mutex_lock(&lock);
    size_t at = place_of(load.viewer);
    bool is_found = at < kept_count && kept[at].load.serial == load.serial &&
                    merge_side_by_side(&kept[at].snapshot, 1, &copy) == 0;
    pthread_mutex_unlock(&lock);
    return is_found ? copy : NULL;
}
