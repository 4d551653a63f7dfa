/* Works out why a running process is not attached. */
#include "cli/doctor/findings.h"

#include "core/format/host_protocol.h"
#include "core/format/parse_value.h"
#include "util/elf_inspect.h"
#include "util/procfs.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define PROBLEM(code, ...) findings_add(findings, VERDICT_PROBLEM, code, __VA_ARGS__)
#define FOR_SCOPES "For scopes, build it with `pkg-config --cflags --libs ringprof`."

struct process_ids {
    pid_t pid;
    uid_t uid;
    gid_t gid;
};

static bool lacks_library(pid_t pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/exe", (long)pid);
    return procfs_holds(pid, "maps", "/libringprof.so") == 0 && !elf_inspect(path).has_library;
}

void not_attached_note_library(struct findings *findings, pid_t pid)
{
    if (lacks_library(pid))
        findings_add(
            findings, VERDICT_NOTE, "not_linked",
            "%ld: It is not linked with libringprof, so it has samples and waits only. " FOR_SCOPES,
            (long)pid);
}

static bool is_switched_off(pid_t pid, const char *variable)
{
    char value[PATH_BYTES];
    bool on = true;
    return procfs_variable(pid, variable, value) && parse_switch(value, &on) && !on;
}

static void explain_no_collector(struct findings *findings, pid_t pid)
{
    if (lacks_library(pid))
        PROBLEM("not_linked",
                "It is not linked with libringprof. `ringprof attach %ld` samples it as it "
                "is. " FOR_SCOPES,
                (long)pid);
    else if (is_switched_off(pid, "RINGPROF"))
        PROBLEM("switched_off", "It was started with RINGPROF=off. Restart it without that.");
    else if (procfs_holds(pid, "maps", "memfd:ringprof") == 1)
        PROBLEM("stopped", "It has stopped profiling. It must call ringprof_start.");
    else if (is_switched_off(pid, "RINGPROF_FORK"))
        PROBLEM("fork_off", "It has RINGPROF_FORK=off, so it is not profiled if it came from a "
                            "fork. Restart the server without that.");
    else
        PROBLEM("not_started",
                "It links libringprof, but no collector runs. A setuid program must call "
                "ringprof_start; a child of a raw clone is never profiled; and limits on threads, "
                "address space or file size%s can keep the collector from starting.",
                procfs_status(pid, "Seccomp:", 0) > 0 ? ", or its seccomp filter," : "");
}

static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* Judges by owner, primary group and mode; further groups and ACLs may allow more. */
static bool may_enter(const struct process_ids *process_ids, const char *folder,
                      char barrier[PATH_BYTES])
{
    char ours[2 * PATH_BYTES];
    snprintf(barrier, PATH_BYTES, "%.*s", PATH_BYTES - 1, folder);
    for (char *slash = barrier + strlen(barrier); slash && process_ids->uid;
         slash = strrchr(barrier, '/')) {
        struct stat status;
        *slash = '\0';
        procfs_path(process_ids->pid, barrier[0] ? barrier : "/", ours);
        if (stat(ours, &status) != 0)
            continue;
        mode_t bit = status.st_uid == process_ids->uid   ? S_IXUSR
                     : status.st_gid == process_ids->gid ? S_IXGRP
                                                         : S_IXOTH;
        if (!(status.st_mode & bit))
            return false;
    }
    return true;
}

static void explain_unseen(struct findings *findings, const struct process_ids *process_ids,
                           const char *folder, const struct daemon_client *daemon)
{
    char barrier[PATH_BYTES];
    uid_t daemon_uid = (uid_t)procfs_status(daemon->pid, "Uid:", 1);
    if (!may_enter(process_ids, folder, barrier))
        PROBLEM("permissions",
                "It runs as uid %lu, which has no permission to enter %s. Let it, or run the "
                "daemon as root in " PROTOCOL_SYSTEM_FOLDER ".",
                (unsigned long)process_ids->uid, barrier);
    else if (daemon->pid && !protocol_trusts(daemon->folder, daemon_uid, process_ids->uid))
        PROBLEM("untrusted_daemon",
                "It runs as uid %lu, and does not trust a daemon of uid %lu in that folder. Run "
                "the daemon as root, as the same user, or in a folder that root made for it.",
                (unsigned long)process_ids->uid, (unsigned long)daemon_uid);
    else
        findings_add(findings, VERDICT_NOTE, "not_yet",
                     "It can reach the daemon. A process attaches within two seconds, unless it "
                     "is stopped; the child of a fork shows only once it has entered a scope; and "
                     "the daemon's log names any that it turned away.");
}

static void explain_no_link(struct findings *findings, const struct process_ids *process_ids,
                            const struct daemon_client *daemon)
{
    char chosen[PATH_BYTES], folders[2][PATH_BYTES], ours[2 * PATH_BYTES];
    struct sockaddr_un address;
    bool has_chosen = procfs_variable(process_ids->pid, "RINGPROF_DIR", chosen);
    protocol_folder(chosen, 0, folders[0]);
    snprintf(folders[1], PATH_BYTES, PROTOCOL_USER_FOLDER, (unsigned long)process_ids->uid);
    bool has_same_name = false;
    for (int i = 0; i < (has_chosen ? 1 : 2); i++) {
        procfs_path(process_ids->pid, folders[i], ours);
        if (is_same_file(ours, daemon->folder) &&
            protocol_address(folders[i], PROTOCOL_HOST_SOCKET, &address) == 0) {
            explain_unseen(findings, process_ids, folders[i], daemon);
            return;
        }
        has_same_name |= strcmp(folders[i], daemon->folder) == 0;
    }
    if (has_same_name && strncmp(daemon->folder, "/tmp/", strlen("/tmp/")) == 0)
        PROBLEM("private_tmp",
                "It has a private /tmp (a container, or systemd's PrivateTmp), so its %s is not "
                "the daemon's. Run the daemon as root in " PROTOCOL_SYSTEM_FOLDER ", or set "
                "RINGPROF_DIR for both to a folder outside /tmp.",
                daemon->folder);
    else if (has_same_name)
        PROBLEM("other_mounts",
                "It has mounts of its own (a container or a chroot), so its %s is not the "
                "daemon's. Mount that folder into it.",
                daemon->folder);
    else
        PROBLEM("other_folder",
                "It looks for a daemon in another folder: %s%s%s. Start both with the same "
                "RINGPROF_DIR, such as %s.",
                folders[0], has_chosen ? "" : " and ", has_chosen ? "" : folders[1],
                daemon->folder);
}

void not_attached_explain(struct findings *findings, pid_t pid, const struct daemon_client *daemon)
{
    struct process_ids process_ids = {pid, (uid_t)procfs_status(pid, "Uid:", 1),
                                      (gid_t)procfs_status(pid, "Gid:", 1)};
    long process = procfs_status(pid, "Tgid:", 0);
    if (process != pid) {
        PROBLEM("is_a_thread", "%ld is a thread of pid %ld. Ask about that.", (long)pid, process);
    } else if (procfs_holds(pid, "maps", "\n") < 0) {
        PROBLEM("permissions",
                "It runs as uid %lu, and you have no permission to look inside it. Users see only "
                "their own processes: run this as root, or join the group that ringprofd was "
                "given with --group.",
                (unsigned long)process_ids.uid);
    } else if (daemon && daemon->pid == pid) {
        PROBLEM("is_the_daemon", "That is the daemon. Ask about the program that is missing.");
    } else if (!procfs_find_thread(pid, PROTOCOL_COLLECTOR_NAME)) {
        explain_no_collector(findings, pid);
    } else {
        findings_add(findings, VERDICT_OK, "collector", "It links libringprof, and is profiling.");
        if (daemon)
            explain_no_link(findings, &process_ids, daemon);
    }
}
