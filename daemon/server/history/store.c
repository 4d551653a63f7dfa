#include "server/history/store.h"

#include "profile/merge.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define DISK_BLOCK_BYTES 4096

static const char *const endings[POINT_FILES] = {".ringprof", ".slow.ringprof"};

static uint64_t on_disk(uint64_t bytes)
{
    return (bytes + DISK_BLOCK_BYTES - 1) / DISK_BLOCK_BYTES * DISK_BLOCK_BYTES;
}

/* UID-PID-INSTANCE-STARTED-NAME, with the name's bytes in hex. */
static size_t series_path(const struct history *history, const struct series *series,
                          char path[PATH_BYTES])
{
    int length =
        snprintf(path, PATH_BYTES, "%s/%" PRIu64 "-%" PRIu64 "-%" PRIu64 "-%" PRIu64 "-",
                 history->folder, series->uid, series->pid, series->instance, series->started_ms);
    for (const char *at = series->name; *at; at++)
        length += snprintf(path + length, 3, "%02x", (unsigned char)*at);
    return (size_t)length;
}

static void point_path(const struct history *history, const struct series *series,
                       const struct point *point, enum point_file file, char path[PATH_BYTES])
{
    size_t length = series_path(history, series, path);
    snprintf(path + length, PATH_BYTES - length, "/%" PRIu64 "%s", point->unix_ms, endings[file]);
}

static bool read_series_name(const struct history *history, const char *name, struct series *series)
{
    uint64_t *const numbers[] = {&series->uid, &series->pid, &series->instance,
                                 &series->started_ms};
    char *at = (char *)name, path[PATH_BYTES];
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        *numbers[i] = strtoull(at, &at, 10);
        if (*at++ != '-')
            return false;
    }
    for (size_t i = 0; i < LABEL_BYTES - 1 && at[0] && at[1]; i++, at += 2)
        series->name[i] = (char)strtoul((char[]){at[0], at[1], 0}, NULL, 16);
    series_path(history, series, path);
    return strcmp(path + strlen(history->folder) + 1, name) == 0;
}

static bool note_file(struct series *series, DIR *folder, const char *name)
{
    char *ending;
    struct stat status;
    uint64_t unix_ms = strtoull(name, &ending, 10);
    /* What a daemon was writing when it was killed. */
    if (strncmp(name, ".ringprof-", strlen(".ringprof-")) == 0)
        unlinkat(dirfd(folder), name, 0);
    for (int file = 0; file < POINT_FILES; file++) {
        if (name[0] < '1' || name[0] > '9' || strcmp(ending, endings[file]) != 0 ||
            fstatat(dirfd(folder), name, &status, 0) != 0 || !S_ISREG(status.st_mode))
            continue;
        uint32_t at = 0;
        while (at < series->points.count && series->points.at[at].unix_ms != unix_ms)
            at++;
        if (at == series->points.count && !array_add(&series->points))
            return false;
        series->points.at[at].unix_ms = unix_ms;
        series->points.at[at].bytes[file] =
            (uint32_t)min_u64(max_u64((uint64_t)status.st_size, 1), UINT32_MAX);
        series->bytes += on_disk(series->points.at[at].bytes[file]);
    }
    return true;
}

static int compare_points(const void *a, const void *b)
{
    return compare_u64(((const struct point *)a)->unix_ms, ((const struct point *)b)->unix_ms);
}

static bool load_series(struct history *history, const char *name)
{
    struct series series = {.bytes = DISK_BLOCK_BYTES};
    char path[PATH_BYTES];
    if (!read_series_name(history, name, &series))
        return true;
    series_path(history, &series, path);
    DIR *folder = opendir(path);
    if (!folder)
        return true;
    bool has_memory = true;
    for (const struct dirent *entry; has_memory && (entry = readdir(folder));)
        has_memory = note_file(&series, folder, entry->d_name);
    closedir(folder);
    if (series.points.count)
        qsort(series.points.at, series.points.count, sizeof(struct point), compare_points);
    if (!has_memory || !array_push(&history->series, series)) {
        free(series.points.at);
        return false;
    }
    return true;
}

int history_open(struct history *history, const char *state_folder,
                 void (*report)(const char *path, const char *problem))
{
    *history = (struct history){PTHREAD_MUTEX_INITIALIZER, .lock_file = -1, .report = report,
                                .most_held_bytes = HISTORY_HELD_BYTES};
    if (snprintf(history->folder, sizeof history->folder, "%s/" HISTORY_FOLDER, state_folder) >=
        (int)sizeof history->folder)
        return -ENAMETOOLONG;
    if (mkdir(history->folder, 0700) != 0 && errno != EEXIST)
        return -errno;
    history->lock_file = open(history->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (history->lock_file < 0 || flock(history->lock_file, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK ? -EBUSY : -errno;
    DIR *folder = opendir(history->folder);
    if (!folder)
        return -errno;
    bool has_memory = true;
    for (const struct dirent *entry; has_memory && (entry = readdir(folder));)
        has_memory = load_series(history, entry->d_name);
    closedir(folder);
    history_sweep(history);
    return has_memory ? 0 : -ENOMEM;
}

static void release_held(struct history *history, struct point *point, enum point_file file)
{
    history->held_bytes -= point->held[file] ? on_disk(point->bytes[file]) : 0;
    free(point->held[file]);
    point->held[file] = NULL;
}

void history_close(struct history *history)
{
    for (uint32_t i = 0; i < history->series.count; i++) {
        struct series *series = &history->series.at[i];
        for (uint32_t at = 0; at < series->points.count * POINT_FILES; at++)
            release_held(history, &series->points.at[at / POINT_FILES], at % POINT_FILES);
        free(series->points.at);
    }
    free(history->series.at);
    if (history->lock_file >= 0)
        close(history->lock_file);
}

struct series *history_find(const struct history *history, const struct process_info *info)
{
    for (uint32_t i = 0; i < history->series.count; i++) {
        struct series *series = &history->series.at[i];
        if (series->instance == info->instance && series->pid == info->pid &&
            series->uid == info->uid)
            return series;
    }
    return NULL;
}

struct series *history_add(struct history *history, const struct process_info *info)
{
    struct series *series = history_find(history, info);
    char old[PATH_BYTES], new[PATH_BYTES];
    if (series && strcmp(series->name, info->name) != 0) {
        struct series renamed = *series;
        memcpy(renamed.name, info->name, LABEL_BYTES);
        series_path(history, series, old);
        series_path(history, &renamed, new);
        /* There is no folder yet if the disk was too full for one. */
        *series = rename(old, new) == 0 || errno == ENOENT ? renamed : *series;
    }
    if (series || !(series = array_add(&history->series)))
        return series;
    *series = (struct series){info->uid,
                              info->pid,
                              info->instance,
                              info->started_unix_ns / NS_PER_MS,
                              .bytes = DISK_BLOCK_BYTES,
                              .is_checked = true};
    memcpy(series->name, info->name, LABEL_BYTES);
    return series;
}

static int copy_held(struct sink *sink, void *context)
{
    const struct blob *held = context;
    sink_put(sink, held->bytes, held->length);
    return 0;
}

struct blob *history_read(const struct history *history, const struct series *series,
                          struct point *point, enum point_file file)
{
    char path[PATH_BYTES];
    struct blob *snapshot = NULL;
    struct process_info info;
    if (!point->bytes[file] || point->is_damaged[file])
        return NULL;
    point_path(history, series, point, file, path);
    struct blob held = {point->held[file], point->bytes[file]};
    int fd = held.bytes ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    int error = held.bytes ? blob_fill(&snapshot, SNAPSHOT_LIMIT_BYTES, copy_held, &held)
                : fd < 0   ? -errno
                           : blob_read(&snapshot, SNAPSHOT_LIMIT_BYTES, fd);
    if (fd >= 0)
        close(fd);
    error = error ? error : merge_first_info(snapshot, &info);
    if (!error && snapshot && info.instance == series->instance) {
        snapshot->is_checked = true;
        return snapshot;
    }
    blob_drop(snapshot);
    point->is_damaged[file] = error != -ENOMEM && error != -EMFILE && error != -ENFILE;
    if (point->is_damaged[file])
        history->report(path, error == -ENOENT ? "is missing" : "is damaged");
    return NULL;
}

struct blob *history_read_last(const struct history *history, struct series *series)
{
    struct blob *totals = NULL;
    for (uint32_t at = series ? series->points.count : 0; at-- > 0 && !totals;)
        totals = history_read(history, series, &series->points.at[at], POINT_TOTALS);
    return totals;
}

static int write_file(struct history *history, const struct series *series,
                      const struct point *point, enum point_file file, const struct blob *snapshot)
{
    char path[PATH_BYTES];
    series_path(history, series, path);
    /* Both may have been cleared away since we started. */
    if (mkdir(path, 0700) != 0 && errno == ENOENT && mkdir(history->folder, 0700) == 0)
        mkdir(path, 0700);
    point_path(history, series, point, file, path);
    int error = blob_write_file(snapshot, path);
    history->refusals += error != 0;
    history->write_error = error || !history->held_bytes ? error : history->write_error;
    return error;
}

int history_write(struct history *history, struct series *series, struct point *point,
                  enum point_file file, const struct blob *snapshot, uint64_t held_limit_bytes)
{
    unsigned char *held = NULL;
    int error = write_file(history, series, point, file, snapshot);
    if (error && (history->held_bytes + on_disk(snapshot->length) > held_limit_bytes ||
                  !(held = malloc(snapshot->length))))
        return error;
    release_held(history, point, file);
    if (held) {
        point->held[file] = memcpy(held, snapshot->bytes, snapshot->length);
        history->held_bytes += on_disk(snapshot->length);
    }
    series->bytes += on_disk(snapshot->length) - on_disk(point->bytes[file]);
    point->bytes[file] = (uint32_t)snapshot->length;
    return 0;
}

void history_flush(struct history *history)
{
    for (uint32_t i = 0; i < history->series.count && history->held_bytes; i++) {
        struct series *series = &history->series.at[i];
        int error = 0;
        for (uint32_t at = 0; at < series->points.count * POINT_FILES && !error; at++) {
            struct point *point = &series->points.at[at / POINT_FILES];
            enum point_file file = at % POINT_FILES;
            if (point->held[file] &&
                !(error = write_file(history, series, point, file,
                                     &(struct blob){point->held[file], point->bytes[file]})))
                release_held(history, point, file);
        }
        /* Any other error may be of this series alone. */
        if (error == -ENOSPC || error == -EDQUOT || error == -EROFS)
            return;
        history->write_error = history->held_bytes ? history->write_error : 0;
    }
}

void history_drop_point(struct history *history, struct series *series, uint32_t index)
{
    struct point *point = &series->points.at[index];
    char path[PATH_BYTES];
    for (int file = POINT_FILES; file-- > 0;) {
        point_path(history, series, point, (enum point_file)file, path);
        if (point->bytes[file])
            unlink(path);
        release_held(history, point, (enum point_file)file);
        series->bytes -= on_disk(point->bytes[file]);
    }
    memmove(point, point + 1, (--series->points.count - index) * sizeof *point);
}

void history_sweep(struct history *history)
{
    char path[PATH_BYTES];
    uint32_t kept = 0;
    for (uint32_t i = 0; i < history->series.count; i++) {
        struct series *series = &history->series.at[i];
        if (series->points.count) {
            history->series.at[kept++] = *series;
            continue;
        }
        series_path(history, series, path);
        rmdir(path);
        free(series->points.at);
    }
    history->series.count = kept;
}
