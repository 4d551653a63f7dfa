/* `ringprof now`. With --stacks it looks from outside at the processes that the daemon does not
 * have, or that could not look at themselves. */
#include "cli/attach/find_processes.h"
#include "cli/attach/refusal.h"
#include "cli/attach/results.h"
#include "cli/common/commands.h"
#include "cli/common/load_targets.h"
#include "profile/merge.h"
#include "util/procfs.h"

#include <unistd.h>

/* Adds it to the results. */
static int look_from_outside(pid_t pid, const char *name)
{
    struct attached_process *process;
    int error = attached_open(&process, pid, name, (struct attach_settings){0, ATTACHED_CAP_BYTES});
    if (error)
        return error;
    error = results_add(process, DETAIL_STACKS, false);
    attached_close(process);
    return error;
}

static bool fail_to_look(struct failure *failure, pid_t pid, int error)
{
    return error != -EACCES && error != -EPERM
               ? refusal_explain(failure, pid, error)
               : fail(failure, "not_permitted",
                      "you may not look at pid %ld. That takes root, CAP_SYS_PTRACE, or its own "
                      "user "
                      "if it has never changed that. Run this with sudo.",
                      (long)pid);
}

static bool load_from_outside(struct loaded_targets *sources, const struct request *request,
                              struct failure *failure)
{
    bool is_done = true;
    for (uint32_t i = 0; is_done && i < request->target_count; i++) {
        struct process_list list;
        char name[LABEL_BYTES];
        is_done = find_target(request->targets[i], &list, name, failure);
        for (uint32_t k = 0; is_done && k < list.found.count; k++) {
            int error = look_from_outside(list.found.at[k].pid, name);
            is_done = !error || (error == -ESRCH && list.found.count > 1) ||
                      fail_to_look(failure, list.found.at[k].pid, error);
        }
        free(list.found.at);
    }
    int error = results_finish(&sources->snapshots[0], true);
    sources->count = !error;
    error = error ? error : merge_load(&sources->profile, FOLD_NOTHING, sources->snapshots, 1);
    error = error ? error : profile_finish(&sources->profile);
    return is_done && (!error || fail_to_answer(failure, error));
}

static void add_missing_stacks(struct profile *profile)
{
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        struct process_info *info = &profile->processes.at[i], outside;
        struct blob *snapshot = NULL;
        if (info->state >= PROCESS_EXITED || !info->pid ||
            (!info->look_refusal && stacks_find(&profile->stacks, i, STACK_NOW)))
            continue;
        /* In another pid namespace than the daemon's, that pid is some other process. */
        if (!info->is_attached && procfs_holds((pid_t)info->pid, "maps", "/memfd:ringprof") <= 0)
            continue;
        int error = look_from_outside((pid_t)info->pid, info->name);
        if (results_finish(&snapshot, true) == 0 && !error &&
            merge_first_info(snapshot, &outside) == 0 && !outside.look_refusal) {
            stacks_drop(&profile->stacks, i, STACK_NOW);
            info->look_refusal =
                profile_add_stacks(profile, i, snapshot) ? info->look_refusal : LOOK_ALLOWED;
        }
        blob_drop(snapshot);
    }
}

bool command_now(const struct invocation *invocation, const struct screen *screen,
                 struct failure *failure)
{
    const struct request *request = &invocation->request;
    bool is_live = request->now.stacks;
    for (uint32_t i = 0; i < request->target_count; i++)
        is_live &= request_target_kind(request->targets[i]) != TARGET_FILE;
    if (!is_live)
        return command_view(invocation, screen, failure);
    struct loaded_targets sources = {0};
    bool is_done = targets_load(&sources, request, failure), has_live = false;
    for (uint32_t i = 0; is_done && i < sources.profile.processes.count; i++)
        has_live |= sources.profile.processes.at[i].state < PROCESS_EXITED;
    struct failure unused;
    struct loaded_targets outside = {0};
    struct profile *profile = &sources.profile;
    if (has_live) {
        add_missing_stacks(profile);
    } else if (request->target_count &&
               load_from_outside(&outside, request, is_done ? &unused : failure)) {
        /* The daemon may know only of an earlier `attach` to it. */
        profile = &outside.profile;
        is_done = true;
    }
    int error = !is_done                 ? 0
                : invocation->wants_json ? query_put_json(profile, request, screen->sink)
                                         : request->query->put_text(profile, request, screen);
    targets_free(&sources);
    targets_free(&outside);
    return is_done && (!error || screen->sink->error || fail_to_answer(failure, error));
}
