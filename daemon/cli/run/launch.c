#include "cli/run/launch.h"

#include "core/format/parse_value.h"
#include "core/sampler/sample_buffer.h"
#include "core/util/print.h"
#include "util/elf_inspect.h"

#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static bool find_command(const char *name, char path[PATH_BYTES], struct stat *status,
                         struct failure *failure)
{
    bool is_path = strchr(name, '/'), exists = false;
    const char *folders = is_path ? "" : getenv("PATH");
    for (folders = folders ? folders : "/usr/bin:/bin";; folders++) {
        int length = (int)strcspn(folders, ":");
        snprintf(path, PATH_BYTES, "%.*s%s%s", length, folders, length ? "/" : "", name);
        bool is_there = stat(path, status) == 0, is_file = is_there && S_ISREG(status->st_mode);
        if (is_file && access(path, X_OK) == 0)
            return true;
        exists |= is_file || (is_path && (is_there || errno == EACCES));
        folders += length;
        if (!*folders)
            break;
    }
    failure->status = exists ? LAUNCH_NOT_EXECUTABLE : LAUNCH_NOT_FOUND;
    return fail(failure, "cannot_run", "cannot run \"%.500s\": %s.", name,
                exists ? "it is not a file that you may execute. Check its permissions"
                       : "no such command. Check the name and PATH");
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

static bool samples_heap(void)
{
    const char *setting = getenv("RINGPROF_HEAP");
    uint32_t bytes = 0;
    return setting && parse_heap(setting, &bytes) && bytes;
}

/* A plain --heap keeps a size that the environment gives. */
static void set_heap(const char *option)
{
    bool is_on = false;
    if (option && !(parse_switch(option, &is_on) && is_on && samples_heap()))
        setenv("RINGPROF_HEAP", is_on ? "on" : option, true);
}

/* Before any allocator that is preloaded too. */
static bool preload_heap(struct failure *failure)
{
    char library[PATH_BYTES], value[3 * PATH_BYTES];
    const char *others = getenv("LD_PRELOAD");
    if (!find_library("libringprof-heap.so.0", library, failure))
        return false;
    snprintf(value, sizeof value, "%s%s%.4000s", library, others ? ":" : "", others ? others : "");
    setenv("LD_PRELOAD", value, true);
    return true;
}

static bool preload(struct failure *failure)
{
    char library[PATH_BYTES], value[3 * PATH_BYTES];
    const char *others = getenv("LD_PRELOAD");
    if (!find_library("libringprof.so.0", library, failure))
        return false;
    snprintf(value, sizeof value, "%.4000s%s%s", others ? others : "", others ? ":" : "", library);
    setenv("LD_PRELOAD", value, true);
    /* gcc's ASan wants to be loaded first, but works after a library that passes its calls on. */
    others = getenv("ASAN_OPTIONS");
    snprintf(value, sizeof value, "verify_asan_link_order=0%s%.4000s", others ? ":" : "",
             others ? others : "");
    setenv("ASAN_OPTIONS", value, true);
    return true;
}

/* In a child, since a seccomp filter may kill for the try. */
static bool may_use_perf(void)
{
    int status = -1;
    pid_t child = fork();
    if (child == 0) {
        struct sample_buffer buffer = {.data_bytes = (uint32_t)sample_buffer_bytes(0)};
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
        _exit(sample_buffer_open_perf(&buffer, (struct perf_choice){0, 1}) != 0);
    }
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

/* Why the library must be inside the command's processes, or NULL. */
static const char *need_of(const struct request *request, const struct launch *launch,
                           struct elf_file program)
{
    const char *setting = getenv("RINGPROF_CRASH");
    bool catches_crashes = false;
    return samples_heap()         ? (request->run.heap ? "--heap" : "RINGPROF_HEAP")
           : request->run.preload ? "--preload"
           : setting && parse_switch(setting, &catches_crashes) && catches_crashes
               ? "RINGPROF_CRASH"
           : launch->hz && !launch->may_use_perf       ? "sampling without perf events"
           : program.calls_hooks && !program.is_static ? "-finstrument-functions"
                                                       : NULL;
}

static void direct_output(const char *folder)
{
    const char *output = getenv("RINGPROF_OUTPUT"), *setting = getenv("RINGPROF");
    char value[2 * PATH_BYTES + 16], *end = value;
    bool is_on = true;
    if (output && output[0])
        print_complaint("ringprof",
                        "`run` overrides RINGPROF_OUTPUT. Use -o to keep the snapshot.");
    if (setting && parse_switch(setting, &is_on) && !is_on)
        print_complaint("ringprof", "`run` overrides RINGPROF=off, and profiles the command.");
    setenv("RINGPROF_RUN_DIR", folder, true);
    for (; *folder; folder++) {
        if (*folder == '%')
            *end++ = '%';
        *end++ = *folder;
    }
    memcpy(end, "/%p.ringprof", sizeof "/%p.ringprof");
    setenv("RINGPROF_OUTPUT", value, true);
    setenv("RINGPROF", "on", true);
}

bool launch_prepare(const struct request *request, const char *folder, struct launch *launch,
                    struct failure *failure)
{
    const char *rate = request->run.sample ? request->run.sample : getenv("RINGPROF_SAMPLE");
    struct stat status;
    *launch = (struct launch){0};
    if (!find_command(request->run.command[0], launch->path, &status, failure))
        return false;
    if ((status.st_mode & S_ISUID && status.st_uid != getuid()) ||
        (status.st_mode & S_ISGID && status.st_gid != getgid()))
        return fail(
            failure, "cannot_run",
            "%.500s is setuid or setgid, which shuts a profiler out at its start. Run it as "
            "its owner, or run a copy without that bit.",
            launch->path);
    launch->may_use_perf = rate && parse_rate(rate, &launch->hz) && launch->hz && may_use_perf();
    set_heap(request->run.heap);
    struct elf_file program = elf_inspect(launch->path);
    const char *need = need_of(request, launch, program);
    if (need && program.is_static && !program.has_library)
        return fail(
            failure, "cannot_run",
            "%.500s is statically linked, so the library cannot be preloaded into it for %s. "
            "Link it with libringprof.a, or start it yourself and use `ringprof attach`.",
            launch->path, need);
    launch->is_preloaded = need;
    direct_output(folder);
    if (request->run.sample)
        setenv("RINGPROF_SAMPLE", request->run.sample, true);
    return (!need || program.has_library || preload(failure)) &&
           (!samples_heap() || preload_heap(failure));
}
