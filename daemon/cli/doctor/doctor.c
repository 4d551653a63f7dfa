/* `ringprof doctor`: the daemon, then what it knows of the process, then what /proc does. */
#include "cli/common/commands.h"
#include "cli/common/load_targets.h"
#include "cli/doctor/findings.h"
#include "core/format/parse_value.h"
#include "query/table.h"
#include "util/procfs.h"
#include "views/health.h"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* Judges by owner, primary group and mode, so that nothing has to be written to find out. */
static const char *dump_obstacle(pid_t pid, const char *folder)
{
    char ours[2 * PATH_BYTES];
    struct stat status;
    struct statvfs system;
    procfs_path(pid, folder, ours);
    if (stat(ours, &status) != 0)
        return errno == ENOENT ? "does not exist" : NULL;
    if (statvfs(ours, &system) == 0 &&
        (system.f_flag & ST_RDONLY || (system.f_blocks && !system.f_bfree)))
        return system.f_flag & ST_RDONLY ? "is read-only" : "is on a full disk";
    long uid = procfs_status(pid, "Uid:", 1), gid = procfs_status(pid, "Gid:", 1);
    mode_t bits = status.st_uid == uid ? S_IWUSR : status.st_gid == gid ? S_IWGRP : S_IWOTH;
    return uid <= 0 || status.st_mode & bits ? NULL : "gives it no permission to write";
}

static void check_dumping(struct findings *findings, const struct process_info *info)
{
    char signal[WORD_BYTES];
    long pid = (long)info->pid;
    const char *obstacle = dump_obstacle((pid_t)pid, info->dump_dir);
    signal_name((int)min_u64(info->signal, 128), signal);
    if (info->signal_state == SIGNAL_NONE)
        findings_add(findings, VERDICT_NOTE, "no_signal",
                     "%ld: It has no dump signal. Use `ringprof dump`.", pid);
    else if (obstacle)
        findings_add(findings, VERDICT_PROBLEM, "dump_folder",
                     "%ld: Its dump folder, %s, %s. Mend that, set RINGPROF_DUMP_DIR, or use "
                     "`ringprof dump`.",
                     pid, info->dump_dir, obstacle);
    else if (info->signal_state == SIGNAL_ARMED)
        findings_add(findings, VERDICT_OK, "dump", "%ld: `kill -%s %ld` writes a dump into %s", pid,
                     signal, pid, info->dump_dir);
}

static void check_attached(struct findings *findings, const struct profile *profile,
                           const struct process_info *info)
{
    struct health health;
    long pid = (long)info->pid;
    if (info->is_attached)
        findings_add(findings, VERDICT_OK, "attached",
                     "%ld: %s is sampled from outside, by `ringprof attach` or `ringprof run`.",
                     pid, info->name);
    else if (!info->refused)
        findings_add(findings, VERDICT_OK, "attached", "%ld: %s is attached, with libringprof %s.",
                     pid, info->name, info->version);
    health_check(profile, info, &health);
    for (uint32_t i = 0; i < health.count; i++)
        findings_add(findings, health.warnings[i].is_grave ? VERDICT_PROBLEM : VERDICT_NOTE,
                     health.warnings[i].code, "%ld: %s", pid, health.warnings[i].text);
    if (info->is_attached)
        not_attached_note_library(findings, (pid_t)pid);
    if (!info->heap_setting && !info->refused && health_heap_obstacle(info->heap_hooks))
        findings_add(findings, VERDICT_NOTE, "no_heap_hooks", "%ld: %s", pid,
                     health_heap_obstacle(info->heap_hooks));
    if (info->state == PROCESS_LIVE)
        check_dumping(findings, info);
}

/* An older daemon does not know the question. */
static void check_storage(struct findings *findings)
{
    struct failure failure;
    const struct query *query = queries;
    while (strcmp(query->name, "storage") != 0)
        query++;
    cJSON *reply = daemon_client_ask(&(struct request){query}, &failure);
    const char *folder = cJSON_GetStringValue(cJSON_GetObjectItem(reply, "state_dir"));
    const char *error = cJSON_GetStringValue(cJSON_GetObjectItem(reply, "write_error"));
    if (folder && error)
        findings_add(findings, VERDICT_PROBLEM, "state_folder",
                     "The daemon cannot write to its state folder, %s: %s. Make room or mend that. "
                     "Until then new history and crashes wait in its memory, and what does not fit "
                     "counts as missing.",
                     folder, error);
    cJSON_Delete(reply);
}

/* Gives how many of those that were asked about are attached. `pid` is 0 for all. */
static uint32_t check_hosts(struct findings *findings, uint64_t pid, const struct request *request,
                            bool *has_ended)
{
    struct loaded_targets sources;
    struct failure failure;
    uint32_t attached = 0;
    if (!targets_load(&sources, &(struct request){request->query}, &failure))
        findings_add(findings, VERDICT_PROBLEM, failure.code, "%s", failure.message);
    else
        check_storage(findings);
    for (uint32_t i = 0; i < sources.profile.processes.count; i++) {
        const struct process_info *info = &sources.profile.processes.at[i];
        if (request->target_count && info->pid != pid)
            continue;
        *has_ended |= info->state >= PROCESS_EXITED;
        if (info->state < PROCESS_EXITED) {
            check_attached(findings, &sources.profile, info);
            attached++;
        }
    }
    targets_free(&sources);
    return attached;
}

bool command_doctor(const struct invocation *invocation, const struct screen *screen,
                    struct failure *failure)
{
    const struct request *request = &invocation->request;
    struct findings findings = findings_start(screen, invocation->wants_json);
    uint64_t pid = request->target_count ? strtoull(request->targets[0], NULL, 10) : 0;
    struct daemon_client daemon;
    bool has_daemon = daemon_client_open(&daemon, failure), has_ended = false;
    uint32_t attached = 0;
    if (has_daemon) {
        close(daemon.socket);
        findings_add(&findings, VERDICT_OK, "daemon", "A daemon (pid %ld) listens in %s",
                     (long)daemon.pid, daemon.folder);
        attached = check_hosts(&findings, pid, request, &has_ended);
    } else {
        findings_add(&findings, VERDICT_PROBLEM, failure->code, "%s", failure->message);
    }

    bool runs = pid <= INT32_MAX && procfs_status((pid_t)pid, "Tgid:", 0) > 0 &&
                procfs_holds((pid_t)pid, "status", "Z (zombie)") != 1;
    if (!attached && runs)
        not_attached_explain(&findings, (pid_t)pid, has_daemon ? &daemon : NULL);
    else if (!attached && request->target_count)
        findings_add(&findings, VERDICT_PROBLEM, "no_such_process",
                     "No process with pid %.30s is running. %s", request->targets[0],
                     has_ended ? "It has ended; `ringprof report` still has its numbers."
                               : "For one in a container, give the pid that it has outside.");
    else if (!attached && has_daemon)
        findings_add(&findings, VERDICT_NOTE, "no_hosts",
                     "No process is attached. `ringprof doctor PID` says why one is missing.");
    *failure = (struct failure){0};
    return findings_finish(&findings);
}
