#include "cli/run/spawn.h"

#include "core/format/host_protocol.h"
#include "core/format/parse_value.h"
#include "util/elf_inspect.h"
#include "util/procfs.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define LONGEST_WAIT_NS (500 * NS_PER_MS)

static bool find_command(const char *name, char path[PATH_BYTES], struct stat *status)
{
    const char *folders = strchr(name, '/') ? "" : getenv("PATH");
    for (folders = folders ? folders : "/usr/bin:/bin";; folders++) {
        int length = (int)strcspn(folders, ":");
        snprintf(path, PATH_BYTES, "%.*s%s%s", length, folders, length ? "/" : "", name);
        if (stat(path, status) == 0 && S_ISREG(status->st_mode) && access(path, X_OK) == 0)
            return true;
        folders += length;
        if (!*folders)
            return false;
    }
}

/* Beside us, as installed or as built. */
static bool find_library(const char *name, char library[PATH_BYTES], struct failure *failure)
{
    static const char *const folders[] = {RINGPROF_BIN_TO_LIB, "../lib"};
    char self[PATH_BYTES] = "", path[2 * PATH_BYTES];
    char *slash = realpath("/proc/self/exe", self) ? strrchr(self, '/') : NULL;
    for (size_t i = 0; slash && i < COUNT_OF(folders); i++) {
        *slash = '\0';
        snprintf(path, sizeof path, "%s/%s/%s", self, folders[i], name);
        if (!realpath(path, library))
            continue;
        return !strpbrk(library, ": ") ||
               fail(failure, "cannot_run",
                    "the loader cannot preload %.500s, which has a space or a colon in its path. "
                    "Install ringprof somewhere else.",
                    library);
    }
    return fail(failure, "cannot_run", "%s is not in %.500s/%s. Install ringprof again.", name,
                self, folders[0]);
}

/* Before any allocator that is preloaded too. */
static bool preload_heap(struct failure *failure)
{
    char library[PATH_BYTES], value[3 * PATH_BYTES];
    const char *others = getenv("LD_PRELOAD"), *setting = getenv("RINGPROF_HEAP");
    uint32_t bytes = 0;
    if (!find_library("libringprof-heap.so.0", library, failure))
        return false;
    snprintf(value, sizeof value, "%s%s%.4000s", library, others ? ":" : "", others ? others : "");
    setenv("LD_PRELOAD", value, true);
    if (!setting || !parse_heap(setting, &bytes) || !bytes)
        setenv("RINGPROF_HEAP", "on", true);
    return true;
}

static bool prepare(const struct request *request, const char *folder, char path[PATH_BYTES],
                    struct failure *failure)
{
    char library[PATH_BYTES], value[3 * PATH_BYTES];
    struct stat status;
    if (!find_command(request->run.command[0], path, &status))
        return fail(failure, "cannot_run",
                    "cannot run \"%.500s\": no such command, or no permission to run it. Check the "
                    "name and PATH.",
                    request->run.command[0]);
    if ((status.st_mode & S_ISUID && status.st_uid != getuid()) ||
        (status.st_mode & S_ISGID && status.st_gid != getgid()))
        return fail(failure, "cannot_run",
                    "%.500s is setuid or setgid, so the loader would not preload the library. Run "
                    "it as its owner, or run a copy without that bit.",
                    path);
    struct elf_file program = elf_inspect(path);
    if (program.is_static && !program.has_library)
        return fail(failure, "cannot_run",
                    "%.500s is statically linked, so nothing can be preloaded into it. Start it "
                    "yourself and use `ringprof attach`, or link it with libringprof.a.",
                    path);
    if (!program.has_library) {
        const char *others = getenv("LD_PRELOAD");
        if (!find_library("libringprof.so.0", library, failure))
            return false;
        snprintf(value, sizeof value, "%.4000s%s%s", others ? others : "", others ? ":" : "",
                 library);
        setenv("LD_PRELOAD", value, true);
        /* gcc's ASan wants to be loaded first, but works after a library that replaces none of its
         * functions. */
        others = getenv("ASAN_OPTIONS");
        snprintf(value, sizeof value, "verify_asan_link_order=0%s%.4000s", others ? ":" : "",
                 others ? others : "");
        setenv("ASAN_OPTIONS", value, true);
    }
    snprintf(value, sizeof value, "%s/%%p.ringprof", folder);
    setenv("RINGPROF_OUTPUT", value, true);
    setenv("RINGPROF", "on", true);
    if (request->run.sample)
        setenv("RINGPROF_SAMPLE", request->run.sample, true);
    return !request->run.heap || preload_heap(failure);
}

/* The descriptor is in the collector's own table. An exec brings a new one, so we keep looking. */
static void hold_segment(struct spawn *spawn)
{
    uint32_t collector = procfs_find_thread(spawn->pid, PROTOCOL_COLLECTOR_NAME);
    char pattern[64], target[32];
    glob_t found;
    snprintf(pattern, sizeof pattern, "/proc/%ld/task/%u/fd/*", (long)spawn->pid, collector);
    if (!collector || glob(pattern, GLOB_NOSORT, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        static const char wanted[] = "/memfd:ringprof (";
        bool is_it =
            readlink(found.gl_pathv[i], target, sizeof target) >= (ssize_t)strlen(wanted) &&
            memcmp(target, wanted, strlen(wanted)) == 0;
        int fd = is_it ? open(found.gl_pathv[i], O_RDONLY | O_CLOEXEC) : -1;
        if (fd >= 0 && spawn->segment >= 0)
            close(spawn->segment);
        spawn->segment = fd >= 0 ? fd : spawn->segment;
    }
    globfree(&found);
}

/* Orphans become our children, which is how a daemon is found. False once the command has ended. */
static bool reap(struct spawn *spawn)
{
    bool runs = true;
    int status;
    pid_t ended;
    while ((ended = waitpid(-1, &status, WNOHANG)) > 0) {
        runs &= ended != spawn->pid;
        spawn->wait_status = ended == spawn->pid ? status : spawn->wait_status;
    }
    spawn->survivor = !runs && !ended ? procfs_find_child(getpid()) : 0;
    return runs && !ended;
}

/* What the terminal sends reaches the command by itself; what is sent to us alone is passed on. */
static void await(struct spawn *spawn, const sigset_t *signals)
{
    for (uint64_t wait_ns = NS_PER_MS; reap(spawn);
         wait_ns = min_u64(wait_ns + wait_ns / 2, LONGEST_WAIT_NS)) {
        siginfo_t signal;
        int number = sigtimedwait(signals, &signal, &(struct timespec){0, (long)wait_ns});
        hold_segment(spawn);
        if (number > 0 && number != SIGCHLD && signal.si_code != SI_KERNEL)
            kill(spawn->pid, number);
    }
}

bool spawn_run(const struct request *request, const char *folder, struct spawn *spawn,
               struct failure *failure)
{
    static const int passed_on[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGCHLD};
    char path[PATH_BYTES];
    *spawn = (struct spawn){.segment = -1};
    if (!prepare(request, folder, path, failure))
        return false;
    sigset_t signals, before;
    posix_spawnattr_t attributes;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        sigaddset(&signals, passed_on[i]);
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &before);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &before);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    int error = posix_spawn(&spawn->pid, path, NULL, &attributes, request->run.command, environ);
    posix_spawnattr_destroy(&attributes);
    signal(SIGXFSZ, SIG_IGN);
    if (error)
        return fail(failure, "cannot_run", "cannot run %.500s: %s.", path, strerror(error));
    await(spawn, &signals);
    return true;
}
