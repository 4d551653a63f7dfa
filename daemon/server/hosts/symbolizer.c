#include "server/hosts/symbolizer.h"

#include "profile/profile.h"
#include "symbolize/symbolize.h"
#include "symbolize/symtab.h"

#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define TIMEOUT_MS 10000

static bool write_all(int fd, const struct blob *blob)
{
    struct sink sink;
    sink_open_fd(&sink, fd);
    return sink.deliver(&sink, blob->bytes, blob->length) == 0;
}

/* The host's user could stop the child, so the time limit is ours to keep. */
static bool await(pid_t child)
{
    int status = -1;
    for (int waited_ms = 0;; waited_ms++) {
        pid_t changed = waitpid(child, &status, WNOHANG | WUNTRACED);
        if (changed < 0 || (changed && !WIFSTOPPED(status)))
            return status == 0;
        if (changed || waited_ms == TIMEOUT_MS)
            kill(child, SIGKILL);
        usleep(1000);
    }
}

static bool run_child(const struct identity *identity, int input, int output)
{
    char uid[16], gid[16], pid[16];
    snprintf(uid, sizeof uid, "%lu", (unsigned long)identity->uid);
    snprintf(gid, sizeof gid, "%lu", (unsigned long)identity->gid);
    snprintf(pid, sizeof pid, "%ld", identity->state < PROCESS_EXITED ? (long)identity->pid : 0);
    char *arguments[] = {"ringprofd", SYMBOLIZER_FLAG, uid, gid, pid, NULL};
    posix_spawn_file_actions_t actions;
    pid_t child;
    if (posix_spawn_file_actions_init(&actions) != 0)
        return false;
    bool has_started =
        posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO) == 0 &&
        posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) == 0 &&
        posix_spawn(&child, "/proc/self/exe", &actions, NULL, arguments, (char *[]){NULL}) == 0;
    posix_spawn_file_actions_destroy(&actions);
    return has_started && await(child);
}

void symbolizer_apply(struct ingest *ingest)
{
    /* A service user cannot become the host's, so that is left to the command line. */
    if (!ingest->snapshot || !ingest->has_addresses || !symtab_is_possible() ||
        (geteuid() != 0 && geteuid() != ingest->identity.uid))
        return;
    struct ingest named = {ingest->identity};
    named.identity.state = (enum process_state)ingest->info.state;
    int input = memfd_create("unnamed", MFD_CLOEXEC);
    int output = memfd_create("named", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (input >= 0 && output >= 0 && write_all(input, ingest->snapshot) &&
        lseek(input, 0, SEEK_SET) == 0 && run_child(&ingest->identity, input, output) &&
        fcntl(output, F_ADD_SEALS, F_SEAL_SHRINK) == 0 && ingest_answer(&named, output) == 0) {
        blob_drop(ingest->snapshot);
        ingest->snapshot = named.snapshot;
    }
    if (input >= 0)
        close(input);
    if (output >= 0)
        close(output);
}

int symbolizer_main(char **arguments)
{
    uid_t uid = (uid_t)strtoul(arguments[0], NULL, 10);
    gid_t gid = (gid_t)strtoul(arguments[1], NULL, 10);
    struct blob *snapshot = NULL, *named = NULL;
    if (geteuid() != uid && (setgroups(0, NULL) != 0 || setgid(gid) != 0 || setuid(uid) != 0))
        return 1;
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    bool is_done = blob_read(&snapshot, SNAPSHOT_LIMIT_BYTES, STDIN_FILENO) == 0 &&
                   symbolize_add(snapshot, (pid_t)strtol(arguments[2], NULL, 10), &named) == 0 &&
                   named && write_all(STDOUT_FILENO, named);
    blob_drop(named);
    blob_drop(snapshot);
    return !is_done;
}
