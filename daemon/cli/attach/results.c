#include "cli/attach/results.h"

#include "cli/attach/module_file.h"
#include "cli/common/name_lookup.h"
#include "profile/books.h"
#include "profile/merge.h"

#include <fcntl.h>
#include <unistd.h>

#define KEPT_APART 32
#define MOST_FILES 512
/* Less than this is the start and the end of processes, before and after the library. */
#define LEAST_MISSING_PERCENT 3
#define LEAST_MISSING_NS (20 * NS_PER_MS)

struct module_file {
    char identity[IDENTITY_BYTES];
    int fd;
};

static ARRAY(struct blob *) snapshots;
/* Of those that may be folded, the latest. */
static struct blob *latest[KEPT_APART];
static uint64_t latest_count, explained_ns;
static ARRAY(struct profile) folds;
static ARRAY(struct module_file) files;

static const struct module_file *find_file(const char *identity)
{
    for (uint32_t i = 0; i < files.count; i++) {
        if (strcmp(files.at[i].identity, identity) == 0)
            return &files.at[i];
    }
    return NULL;
}

void results_keep_modules(struct attached_process *process, bool is_thorough)
{
    struct address_space *space = &process->sampler.space;
    for (uint32_t i = 0; i < space->count && files.count < MOST_FILES; i++) {
        const struct module *module = &space->modules[i];
        bool is_due = module->kind == MODULE_IS_ANONYMOUS
                          ? is_thorough
                          : module->kind == MODULE_IS_FILE && i >= process->kept_modules;
        struct module_file file = {.fd = is_due && !find_file(module->identity)
                                             ? module_file_open(space, module->identity)
                                             : -1};
        memcpy(file.identity, module->identity, sizeof file.identity);
        if (file.fd >= 0 && !array_push(&files, file))
            close(file.fd);
    }
    process->kept_modules = space->count;
}

static int fold(const struct blob *snapshot)
{
    struct process_info info;
    struct profile *profile = folds.at;
    int error = merge_first_info(snapshot, &info);
    if (error)
        return error;
    while (profile && profile < folds.at + folds.count &&
           !(profile->processes.count && strcmp(profile->processes.at->name, info.name) == 0))
        profile++;
    if (!profile || profile == folds.at + folds.count) {
        if (!(profile = array_add(&folds)) || profile_start(profile) != 0)
            return -ENOMEM;
        profile->folding = FOLD_ENDED;
    }
    error = profile_add(profile, snapshot);
    merge_thin_slow_calls(profile);
    return error;
}

int results_add_snapshot(struct blob *snapshot, bool may_fold)
{
    struct process_info info;
    /* The kernel's count for children lacks those that run on. */
    if (merge_first_info(snapshot, &info) == 0 && info.state >= PROCESS_EXITED)
        explained_ns += info.cpu_ns + info.collector_cpu_ns;
    if (!may_fold)
        return array_push(&snapshots, blob_keep(snapshot)) ? 0 : -ENOMEM;
    struct blob **place = &latest[latest_count++ % KEPT_APART];
    int error = *place ? fold(*place) : 0;
    blob_drop(*place);
    *place = blob_keep(snapshot);
    return error;
}

int results_add(struct attached_process *process, enum detail detail, bool may_fold)
{
    struct blob *snapshot;
    int error = attached_snapshot(process, detail, &snapshot);
    results_keep_modules(process, true);
    if (error)
        return error;
    error = results_add_snapshot(snapshot, may_fold);
    blob_drop(snapshot);
    return error;
}

int results_add_missing(uint64_t all_cpu_ns)
{
    uint64_t now_ns = clock_ns(CLOCK_REALTIME);
    struct process_info info = {.uid = geteuid(),
                                .state = PROCESS_EXITED,
                                .processes = 1,
                                .started_unix_ns = now_ns,
                                .taken_unix_ns = now_ns,
                                .cpu_ns = excess_u64(all_cpu_ns, explained_ns),
                                .name = NOT_SAMPLED,
                                .version = RINGPROF_RELEASE};
    struct blob *snapshot;
    if (info.cpu_ns < max_u64(all_cpu_ns / 100 * LEAST_MISSING_PERCENT, LEAST_MISSING_NS) ||
        !explained_ns)
        return 0;
    int error = save_info(&info, &snapshot);
    if (error)
        return error;
    error = results_add_snapshot(snapshot, false);
    blob_drop(snapshot);
    return error;
}

static int open_module(const char *identity)
{
    const struct module_file *file = find_file(identity);
    return file ? fcntl(file->fd, F_DUPFD_CLOEXEC, 0) : -1;
}

int results_finish(struct blob **snapshot, bool wants_lines)
{
    int error = 0;
    for (uint64_t i = excess_u64(latest_count, KEPT_APART); i < latest_count; i++) {
        error = error ? error : results_add_snapshot(latest[i % KEPT_APART], false);
        blob_drop(latest[i % KEPT_APART]);
        latest[i % KEPT_APART] = NULL;
    }
    latest_count = 0;
    for (uint32_t i = 0; i < folds.count; i++) {
        struct blob **saved = error ? NULL : array_add(&snapshots);
        error = saved ? save_profile(&folds.at[i], SAVE_TOTALS | SAVE_SLOW_CALLS, saved) : -ENOMEM;
        profile_free(&folds.at[i]);
    }
    *snapshot = NULL;
    error = error              ? error
            : !snapshots.count ? -ENODATA
                               : merge_side_by_side(snapshots.at, snapshots.count, snapshot);
    if (!error)
        *snapshot = name_lookup_apply(*snapshot, wants_lines, open_module);
    while (snapshots.count)
        blob_drop(snapshots.at[--snapshots.count]);
    while (files.count)
        close(files.at[--files.count].fd);
    free(snapshots.at);
    free(folds.at);
    free(files.at);
    memset(&snapshots, 0, sizeof snapshots);
    memset(&folds, 0, sizeof folds);
    memset(&files, 0, sizeof files);
    return error;
}
