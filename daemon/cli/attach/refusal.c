#include "cli/attach/refusal.h"

#include "core/util/proc.h"
#include "util/procfs.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define OR_RUN " `ringprof run --sample 99` needs no permission."

static bool explain_permission(struct failure *failure, pid_t pid, int error)
{
    char level[16] = "";
    struct stat status;
    long owner = procfs_status(pid, "Uid:", 0);
    bool may_look = procfs_holds(pid, "maps", "\n") >= 0;
    proc_read_text("/proc/sys/kernel/perf_event_paranoid", level, sizeof level);
    if (may_look && error != -EACCES)
        return fail(
            failure, "not_permitted", "perf events are refused here, %s" OR_RUN,
            procfs_status(getpid(), "Seccomp:", 0) > 0
                ? "by a seccomp filter. Allow perf_event_open: for Docker with --cap-add "
                  "PERFMON, on Debian and Ubuntu SYS_ADMIN, or attach from outside the container."
                : "by the kernel or its security module.");
    /* Only Debian's and Ubuntu's kernels have such levels. */
    if (!geteuid() && strtol(level, NULL, 10) > 2)
        return fail(
            failure, "not_permitted",
            "with kernel.perf_event_paranoid at %s, sampling pid %ld needs the capabilities "
            "CAP_SYS_ADMIN and CAP_SYS_PTRACE, one of which this root lacks. For Docker add "
            "them with --cap-add, or attach from outside the container.",
            level, (long)pid);
    if (!geteuid())
        return fail(failure, "not_permitted",
                    "sampling pid %ld needs the capabilities CAP_PERFMON and CAP_SYS_PTRACE, which "
                    "this root lacks. "
                    "For Docker add them with --cap-add, or attach from outside the container.",
                    (long)pid);
    if (owner != (long)getuid())
        return fail(failure, "not_permitted",
                    "pid %ld belongs to uid %ld. Run this as root, with sudo, or as that user.",
                    (long)pid, owner);
    if (!may_look || (stat(proc_path(pid, "maps").text, &status) == 0 && status.st_uid != getuid()))
        return fail(failure, "not_permitted",
                    "pid %ld has changed its user or group, has capabilities, or has made itself "
                    "undumpable, so its own user may not look inside. Run this as root, with sudo.",
                    (long)pid);
    if (strtol(level, NULL, 10) <= 2)
        return fail(failure, "not_permitted",
                    "a security module, such as SELinux, refuses you perf events for pid %ld. Run "
                    "this as root, with sudo." OR_RUN,
                    (long)pid);
    return fail(
        failure, "not_permitted",
        "kernel.perf_event_paranoid is %s, and an ordinary user needs 2 or less. Run this as root, "
        "with sudo, or lower that setting with sysctl." OR_RUN,
        level);
}

bool refusal_explain(struct failure *failure, pid_t pid, int error)
{
    switch (-error) {
    case ESRCH:
        return fail(failure, "no_such_target", "pid %ld has ended.", (long)pid);
    case EACCES:
    case EPERM:
    case ENOSYS:
        return explain_permission(failure, pid, error);
    case ENOMEM:
        return fail(failure, "cannot_attach",
                    "no more memory may be locked for the buffers of pid %ld. Raise `ulimit -l`, "
                    "or run this as root.",
                    (long)pid);
    case ENOSPC:
        return fail(
            failure, "cannot_attach",
            "there is no address space left for the samples of pid %ld. Raise `ulimit -v`, or "
            "lower RINGPROF_MEMORY.",
            (long)pid);
    case EMFILE:
        return fail(failure, "cannot_attach",
                    "no more files may be opened for pid %ld. Raise `ulimit -Hn`.", (long)pid);
    default:
        return fail(failure, "cannot_attach", "cannot sample pid %ld: %s.", (long)pid,
                    strerror(-error));
    }
}
