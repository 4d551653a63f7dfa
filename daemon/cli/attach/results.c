#include "cli/attach/results.h"

#include "cli/common/name_lookup.h"
#include "profile/merge.h"

#include <fcntl.h>
#include <unistd.h>

#define KEPT_APART 32
#define MOST_FILES 512

struct module_file {
    char identity[IDENTITY_BYTES];
    int fd;
};

static ARRAY(struct blob *) snapshots;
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
    const struct address_space *space = &process->sampler.space;
    for (uint32_t i = 0; i < space->count && files.count < MOST_FILES; i++) {
        const struct module *module = &space->modules[i];
        bool is_due = module->kind == MODULE_IS_ANONYMOUS
                          ? is_thorough
                          : module->kind == MODULE_IS_FILE && i >= process->kept_modules;
        struct module_file file = {.fd = is_due && !find_file(module->identity)
                                             ? address_space_open_names(space, module->identity)
                                             : -1};
        memcpy(file.identity, module->identity, sizeof file.identity);
        if (file.fd >= 0 && !array_push(&files, file))
            close(file.fd);
    }
    process->kept_modules = space->count;
}

static int fold(const struct blob *snapshot, const char *name)
{
    for (uint32_t i = 0; i < folds.count; i++) {
        if (folds.at[i].processes.count && strcmp(folds.at[i].processes.at->name, name) == 0)
            return profile_add(&folds.at[i], snapshot);
    }
    struct profile *profile = array_add(&folds);
    if (!profile || profile_start(profile) != 0)
        return -ENOMEM;
    profile->folding = FOLD_ENDED;
    return profile_add(profile, snapshot);
}

int results_add(struct attached_process *process, enum detail detail, bool may_fold)
{
    const struct process_info *info = attached_info(process);
    struct blob *snapshot;
    if (info->forked && !info->samples)
        return 0;
    int error = attached_snapshot(process, detail, &snapshot);
    results_keep_modules(process, true);
    if (error)
        return error;
    if (may_fold && snapshots.count >= KEPT_APART)
        error = fold(snapshot, info->name);
    else if (!array_push(&snapshots, blob_keep(snapshot)))
        error = -ENOMEM;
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
    for (uint32_t i = 0; i < folds.count; i++) {
        struct blob **saved = error ? NULL : array_add(&snapshots);
        error = saved ? save_profile(&folds.at[i], SAVE_TOTALS, saved) : -ENOMEM;
        profile_free(&folds.at[i]);
    }
    *snapshot = NULL;
    error = error ? error : merge_side_by_side(snapshots.at, snapshots.count, snapshot);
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
