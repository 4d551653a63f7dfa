#include "server/store/snapshot_dir.h"

#include "core/format/snapshot.h"
#include "core/util/glob.h"
#include "profile/merge.h"
#include "server/net/runtime_dir.h"
#include "util/log.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define SNAPSHOT_DIR_PATH_BYTES (PATH_BYTES + 4 * LABEL_BYTES)
#define TIME_PATTERN "-[0-9]*-[0-9]???????T??????.???Z.ringprof"
#define TIME_SUFFIX_BYTES (sizeof "20260101T000000.000Z.ringprof" - 1)

static char shelf[PATH_BYTES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void default_folder(char path[PATH_BYTES])
{
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    const struct passwd *user = home && home[0] ? NULL : getpwuid(geteuid());
    if (state && state[0] == '/')
        snprintf(path, PATH_BYTES, "%s/ringprof", state);
    else
        snprintf(path, PATH_BYTES, "%s/.local/state/ringprof",
                 user   ? user->pw_dir
                 : home ? home
                        : "");
}

bool snapshot_dir_open(const char *folder)
{
    char path[PATH_BYTES];
    if (!folder)
        default_folder(path);
    int error = runtime_dir_make_path(folder ? folder : path, 0700);
    if (!error && !realpath(folder ? folder : path, shelf))
        error = -errno;
    if (error)
        log_line("cannot use %s as the state folder: %s. Name a writable one with --state-dir.",
                 folder ? folder : path, strerror(-error));
    return !error;
}

const char *snapshot_dir_path(void)
{
    return shelf;
}

int snapshot_dir_check(void)
{
    struct statvfs disk;
    /* One that has been cleared away is made again. */
    if (access(shelf, W_OK) != 0 || statvfs(shelf, &disk) != 0)
        return errno == ENOENT ? 0 : -errno;
    bool is_full = (disk.f_blocks && !(geteuid() ? disk.f_bavail : disk.f_bfree)) ||
                   (disk.f_files && !disk.f_ffree);
    return is_full ? -ENOSPC : 0;
}

/* False for a file that we have not named, and so must leave alone. */
static bool describe(DIR *folder, const char *name, struct stored_snapshot *file)
{
    struct stat status;
    size_t length = strlen(name);
    if (length >= sizeof file->name || !glob_matches("*" TIME_PATTERN, name, length) ||
        fstatat(dirfd(folder), name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return false;
    const char *before_pid = memrchr(name, '-', length - TIME_SUFFIX_BYTES - 1);
    memcpy(file->name, name, length + 1);
    file->program_length = before_pid ? (size_t)(before_pid - name) : 0;
    file->bytes = (uint64_t)status.st_size;
    return true;
}

static stored_snapshots list_names(void)
{
    stored_snapshots files = {0};
    DIR *folder = opendir(shelf);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        struct stored_snapshot file = {0};
        if (describe(folder, entry->d_name, &file) && array_add(&files))
            files.at[files.count - 1] = file;
    }
    if (folder)
        closedir(folder);
    return files;
}

static void path_of(const struct stored_snapshot *file, char path[SNAPSHOT_DIR_PATH_BYTES])
{
    snprintf(path, SNAPSHOT_DIR_PATH_BYTES, "%s/%s", shelf, file->name);
}

int snapshot_dir_open_file(const struct stored_snapshot *file)
{
    char path[SNAPSHOT_DIR_PATH_BYTES];
    path_of(file, path);
    return open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
}

/* The process info come first, and the checksum is left to whoever reads the rest. */
static void read_info(struct stored_snapshot *file)
{
    unsigned char start[4 * KIB];
    struct process_info info;
    int fd = snapshot_dir_open_file(file);
    ssize_t length = fd < 0 ? -1 : read(fd, start, sizeof start);
    if (fd >= 0)
        close(fd);
    if (length <= SNAPSHOT_HEADER_BYTES ||
        merge_first_info(&(struct blob){start, (size_t)length, .is_checked = true}, &info) != 0)
        return;
    file->uid = info.uid;
    file->state = info.state;
    file->taken_unix_ns = info.taken_unix_ns;
}

static int compare_kinds(const struct stored_snapshot *a, const struct stored_snapshot *b)
{
    int order = compare_u64(a->uid, b->uid);
    order = order ? order : compare_u64(a->program_length, b->program_length);
    order = order ? order : memcmp(a->name, b->name, a->program_length);
    return order ? order : compare_u64(a->state, b->state);
}

static int compare_files(const void *first, const void *second)
{
    const struct stored_snapshot *a = first, *b = second;
    int order = compare_kinds(a, b);
    return order ? order
                 : strcmp(a->name + strlen(a->name) - TIME_SUFFIX_BYTES,
                          b->name + strlen(b->name) - TIME_SUFFIX_BYTES);
}

static void put_in_order(stored_snapshots files)
{
    for (uint32_t i = 0; i < files.count; i++)
        read_info(&files.at[i]);
    if (files.count)
        qsort(files.at, files.count, sizeof *files.at, compare_files);
    for (uint32_t i = files.count; i-- > 1;)
        files.at[i - 1].newer =
            compare_kinds(&files.at[i - 1], &files.at[i]) ? 0 : files.at[i].newer + 1;
}

stored_snapshots snapshot_dir_list(void)
{
    stored_snapshots files = list_names();
    put_in_order(files);
    return files;
}

static uint32_t choose_victim(stored_snapshots files, bool by_bytes)
{
    uint32_t victim = 0;
    uint64_t most = 0;
    for (uint32_t first = 0, end = 0; first < files.count; first = end) {
        uint64_t held = 0;
        uint32_t oldest = first;
        for (; end < files.count && files.at[end].uid == files.at[first].uid; end++) {
            held += by_bytes ? files.at[end].bytes : 1;
            oldest = files.at[end].newer > files.at[oldest].newer ? end : oldest;
        }
        victim = held > most ? oldest : victim;
        most = max_u64(most, held);
    }
    return victim;
}

static void make_room(uint64_t bytes)
{
    char path[SNAPSHOT_DIR_PATH_BYTES];
    stored_snapshots files = list_names();
    for (uint32_t i = 0; i < files.count; i++)
        bytes += files.at[i].bytes;
    if (files.count >= SNAPSHOT_DIR_MAX_FILES || bytes > SNAPSHOT_DIR_MAX_BYTES)
        put_in_order(files);
    while (files.count &&
           (files.count >= SNAPSHOT_DIR_MAX_FILES || bytes > SNAPSHOT_DIR_MAX_BYTES)) {
        uint32_t victim = choose_victim(files, bytes > SNAPSHOT_DIR_MAX_BYTES);
        path_of(&files.at[victim], path);
        unlink(path);
        bytes -= files.at[victim].bytes;
        memmove(&files.at[victim], &files.at[victim + 1],
                (--files.count - victim) * sizeof *files.at);
    }
    free(files.at);
}

int snapshot_dir_put(const struct blob *snapshot, const struct process_info *info,
                     char path[PATH_BYTES])
{
    int error = snapshot_default_path(shelf, info, path);
    if (error)
        return error;
    pthread_mutex_lock(&lock);
    runtime_dir_make_path(shelf, 0700); /* it may have been cleared away since we started */
    make_room(snapshot->length);
    error = blob_write_file(snapshot, path);
    pthread_mutex_unlock(&lock);
    return error;
}
