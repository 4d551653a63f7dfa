#include "server/hosts/restore_crashes.h"

#include "profile/merge.h"
#include "server/hosts/exited_list.h"
#include "server/store/snapshot_dir.h"
#include "util/log.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Of the caps on ended processes, the rest is left for those that are yet to end. */
#define SHARE(cap) ((cap) / 4 * 3)

static int compare_ages(const void *a, const void *b)
{
    return compare_u64(((const struct shelved *)a)->taken_unix_ns,
                       ((const struct shelved *)b)->taken_unix_ns);
}

static int compare_worth(const void *a, const void *b)
{
    int order = compare_u64(((const struct shelved *)a)->newer, ((const struct shelved *)b)->newer);
    return order ? order : compare_ages(b, a);
}

static bool has_room(const struct shelved *chosen, uint32_t count, const struct shelved *file)
{
    uint64_t bytes = file->bytes, own = 0, own_bytes = file->bytes;
    for (uint32_t i = 0; i < count; i++) {
        bytes += chosen[i].bytes;
        own += chosen[i].uid == file->uid;
        own_bytes += chosen[i].uid == file->uid ? chosen[i].bytes : 0;
    }
    return bytes <= SHARE(ENDED_MAX_BYTES) && own < SHARE(ENDED_WHOLE_PER_USER) &&
           (!own || own_bytes <= SHARE(ENDED_WHOLE_BYTES_PER_USER));
}

static void restore(const struct shelved *file)
{
    struct blob *snapshot = NULL, *only_facts = NULL;
    struct facts facts;
    int fd = shelf_open_file(file);
    bool is_whole = fd >= 0 && blob_read(&snapshot, SNAPSHOT_LIMIT_BYTES, fd) == 0 &&
                    combine_first_facts(snapshot, &facts) == 0;
    if (fd >= 0)
        close(fd);
    if (is_whole) {
        snapshot->is_checked = true;
        facts.dump_errno = 0;
        snprintf(facts.dump_path, sizeof facts.dump_path, "%.*s/%s",
                 (int)(sizeof facts.dump_path - sizeof file->name - 1), shelf_folder(), file->name);
        if (capture_facts(&facts, &only_facts) == 0)
            ended_restore(&facts, snapshot, only_facts);
    } else {
        log_line("%s/%s cannot be read, so `ringprof ps` does without it.", shelf_folder(),
                 file->name);
    }
    blob_drop(snapshot);
    blob_drop(only_facts);
}

void crashes_restore(void)
{
    shelved_files files = shelf_list();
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
