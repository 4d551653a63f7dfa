#include "cli/common/name_lookup.h"

#include "core/format/parse_value.h"
#include "core/util/print.h"
#include "core/util/proc.h"
#include "profile/profile.h"
#include "symbolize/symbolize.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOBODY 65534
#define PATIENCE_MS 60000

struct lookup {
    int (*open_module)(const char *identity);
    bool may_download;
};

static struct symbolizer symbolizer;

static bool may_download(void)
{
    const char *setting = getenv("RINGPROF_DEBUGINFOD");
    bool is_on = false;
    if (setting && setting[0] && !parse_switch(setting, &is_on))
        print_complaint("ringprof",
                        "RINGPROF_DEBUGINFOD must be on or off, so nothing is fetched.");
    const char *servers = getenv("DEBUGINFOD_URLS");
    if (is_on && !(servers && servers[0]))
        print_complaint("ringprof",
                        "RINGPROF_DEBUGINFOD is on, but DEBUGINFOD_URLS names no server.");
    return is_on;
}

/* elfutils' own client fetches the file, keeps it in its cache, and prints its path. */
static int download(struct lookup *lookup, const char *identity)
{
    char *arguments[] = {"debuginfod-find", "debuginfo", (char *)identity, NULL};
    posix_spawn_file_actions_t actions;
    struct blob *path = NULL;
    pid_t child;
    int ends[2];
    if (strchr(identity, '-') || pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    lookup->may_download =
        posix_spawnp(&child, arguments[0], &actions, NULL, arguments, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    blob_read(&path, PATH_BYTES, ends[0]);
    close(ends[0]);
    if (lookup->may_download)
        waitpid(child, NULL, 0);
    else
        print_complaint("ringprof",
                        "RINGPROF_DEBUGINFOD needs debuginfod-find. Install elfutils' debuginfod.");
    char *rest = path ? (char *)path->bytes : NULL;
    int fd = rest ? open(strsep(&rest, "\n"), O_RDONLY | O_CLOEXEC) : -1;
    blob_drop(path);
    return fd;
}

/* The kernel's addresses hold for one boot only. */
static int open_kernel_symbols(const char *identity)
{
    char boot[IDENTITY_BYTES];
    return proc_read_text("/proc/sys/kernel/random/boot_id", boot, sizeof boot) &&
                   strcmp(boot, identity) == 0
               ? open("/proc/kallsyms", O_RDONLY | O_CLOEXEC)
               : -1;
}

static int open_file(void *context, enum child_message what, const char *identity)
{
    struct lookup *lookup = context;
    if (what == CHILD_DEBUG_FILE)
        return lookup->may_download ? download(lookup, identity) : -1;
    if (what == CHILD_KERNEL)
        return open_kernel_symbols(identity);
    return lookup->open_module ? lookup->open_module(identity) : -1;
}

static int find_work(void *context, const struct item *item)
{
    const struct lookup *lookup = context;
    return symbolize_could_name(item) ||
                   (lookup->may_download && (item->type == ITEM_SAMPLE || item->type == ITEM_FRAME))
               ? -EALREADY
               : 0;
}

struct blob *name_lookup_apply(struct blob *snapshot, bool wants_lines,
                               int (*open_module)(const char *identity))
{
    static struct lookup lookup;
    if (!symbolizer.patience_ms) {
        bool is_root = geteuid() == 0;
        symbolizer =
            (struct symbolizer){is_root ? NOBODY : geteuid(), NOBODY,
                                is_root ? CHILD_READS_ALL : CHILD_READS_AS_USER, PATIENCE_MS};
        lookup.may_download = may_download();
    }
    lookup.open_module = open_module;
    enum lines_wanted lines = lookup.may_download ? LINES_OF_ALL
                              : wants_lines       ? LINES_OF_NAMELESS
                                                  : LINES_OF_NONE;
    struct blob *named = NULL;
    int file = blob_read_items(snapshot, find_work, &lookup) == -EALREADY
                   ? symbolizer_run(&symbolizer, snapshot,
                                    (struct module_source){open_file, &lookup, 0, lines})
                   : -1;
    if (file < 0)
        return snapshot;
    blob_read(&named, SNAPSHOT_LIMIT_BYTES, file);
    close(file);
    blob_drop(named ? snapshot : NULL);
    return named ? named : snapshot;
}

void name_lookup_stop(void)
{
    symbolizer_stop(&symbolizer);
}
