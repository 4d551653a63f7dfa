/* Reloads the processes that died under an earlier daemon. */
#include "server/hosts/exited_list.h"

#include "profile/merge.h"
#include "server/hosts/exited_list.h"
#include "server/store/snapshot_dir.h"
#include "util/log.h"

#include <stdio.h>
#include <unistd.h>

/* Of the caps on ended processes, the rest is left for those that are yet to end. */
#define SHARE(cap) ((cap) / 4 * 3)

static int compare_ages(const void *a, const void *b)
{
    return compare_u64(((const struct stored_snapshot *)a)->taken_unix_ns,
                       ((const struct stored_snapshot *)b)->taken_unix_ns);
}

static int compare_worth(const void *a, const void *b)
{
    int order = compare_u64(((const struct stored_snapshot *)a)->newer,
                            ((const struct stored_snapshot *)b)->newer);
    return order ? order : compare_ages(b, a);
}

static bool has_room(const struct stored_snapshot *chosen, uint32_t count,
                     const struct stored_snapshot *file)
{
    uint64_t bytes = file->bytes, own = 0, own_bytes = file->bytes;
    for (uint32_t i = 0; i < count; i++) {
        bytes += chosen[i].bytes;
        own += chosen[i].uid == file->uid;
        own_bytes += chosen[i].uid == file->uid ? chosen[i].bytes : 0;
    }
    return bytes <= SHARE(EXITED_MAX_BYTES) && own < SHARE(EXITED_WHOLE_PER_USER) &&
           (!own || own_bytes <= SHARE(EXITED_WHOLE_BYTES_PER_USER));
}

static void restore(const struct stored_snapshot *file)
{
    struct blob *snapshot = NULL, *only_info = NULL;
    struct process_info info;
    int fd = snapshot_dir_open_file(file);
    bool is_whole = fd >= 0 && blob_read(&snapshot, SNAPSHOT_LIMIT_BYTES, fd) == 0 &&
                    merge_first_info(snapshot, &info) == 0;
    if (fd >= 0)
        close(fd);
    if (is_whole) {
        snapshot->is_checked = true;
        info.dump_errno = 0;
        snprintf(info.dump_path, sizeof info.dump_path, "%.*s/%s",
                 (int)(sizeof info.dump_path - sizeof file->name - 1), snapshot_dir_path(),
                 file->name);
        if (save_info(&info, &only_info) == 0)
            exited_restore(&info, snapshot, only_info);
    } else {
        log_line("%s/%s cannot be read, so `ringprof ps` does without it.", snapshot_dir_path(),
                 file->name);
    }
    blob_drop(snapshot);
    blob_drop(only_info);
}

void restore_crashes(void)
{
    stored_snapshots files = snapshot_dir_list();
    uint32_t count = 0;
    if (!files.count)
        return;
    qsort(files.at, files.count, sizeof *files.at, compare_worth);
    for (uint32_t i = 0; i < files.count; i++) {
        if (files.at[i].state == PROCESS_DIED && has_room(files.at, count, &files.at[i]))
            files.at[count++] = files.at[i];
    }
    qsort(files.at, count, sizeof *files.at, compare_ages);
    for (uint32_t i = 0; i < count; i++)
        restore(&files.at[i]);
    free(files.at);
}
