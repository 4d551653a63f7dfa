#include "cli/common/load_targets.h"

#include "cli/common/daemon_client.h"
#include "cli/common/name_lookup.h"
#include "core/format/snapshot.h"
#include "query/table.h"

#include <fcntl.h>
#include <unistd.h>

static bool fail_to_read(struct failure *failure, const char *path, const struct blob *snapshot,
                         int error)
{
    switch (-error) {
    case EILSEQ:
        return fail(failure, "bad_file",
                    "%.500s is not a ringprof snapshot. Name a .ringprof file, such as `ringprof "
                    "dump` writes.",
                    path);
    case EPROTONOSUPPORT:
        return fail(failure, "bad_file",
                    "%.500s is in snapshot format version %u, which is newer than the version %d "
                    "that ringprof " RINGPROF_RELEASE " reads. Upgrade ringprof.",
                    path, snapshot ? snapshot_version(snapshot->bytes) : 0, SNAPSHOT_VERSION);
    case ENODATA:
    case EBADMSG:
        return fail(failure, "bad_file", "%.500s is %s. Copy it again, or take a new snapshot.",
                    path, error == -ENODATA ? "truncated" : "damaged");
    case EFBIG:
        return fail(failure, "too_large",
                    "%.500s takes the profile past %zu MiB or %d items. Name fewer targets.", path,
                    SNAPSHOT_LIMIT_BYTES / MIB, PROFILE_MAX_ITEMS);
    default:
        return fail(failure, "bad_file", "cannot read %.500s: %s. Check the path.", path,
                    strerror(-error));
    }
}

/* Looks at the start first, so that a large file of something else is refused at once. */
static int read_file(const char *path, struct blob **snapshot)
{
    char start[SNAPSHOT_MAGIC_BYTES];
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return -errno;
    bool is_foreign = pread(fd, start, sizeof start, 0) == sizeof start &&
                      memcmp(start, SNAPSHOT_MAGIC, sizeof start) != 0;
    int error = is_foreign ? -EILSEQ : blob_read(snapshot, SNAPSHOT_LIMIT_BYTES, fd);
    close(fd);
    return error;
}

static bool is_repeat(const struct loaded_targets *sources, const struct blob *snapshot)
{
    for (uint32_t i = 0; i < sources->count; i++) {
        if (sources->snapshots[i]->length == snapshot->length &&
            memcmp(sources->snapshots[i]->bytes, snapshot->bytes, snapshot->length) == 0)
            return true;
    }
    return false;
}

static bool add(struct loaded_targets *sources, const char *origin, struct blob *snapshot,
                struct failure *failure)
{
    snapshot = name_lookup_apply(snapshot, true, NULL);
    if (is_repeat(sources, snapshot)) {
        blob_drop(snapshot);
        return true;
    }
    sources->snapshots[sources->count++] = snapshot;
    int error = profile_add(&sources->profile, snapshot);
    return !error || fail_to_read(failure, origin, snapshot, error);
}

bool targets_load(struct loaded_targets *sources, const struct request *request,
                  struct failure *failure)
{
    bool needs_daemon = !request->target_count;
    struct blob *snapshot = NULL;
    sources->count = 0;
    if (profile_start(&sources->profile) != 0)
        return fail_to_answer(failure, -ENOMEM);
    for (uint32_t i = 0; i < request->target_count; i++) {
        const char *target = request->targets[i];
        if (request_target_kind(target) != TARGET_FILE) {
            needs_daemon = true;
            continue;
        }
        if (request_has_window(request) && !request->query->takes_range_of_file)
            return fail(failure, "bad_request",
                        "%.500s is a file, which holds totals and no history. Leave out the range "
                        "of time, or compare two files with `ringprof diff`.",
                        target);
        int error = read_file(target, &snapshot);
        if (error || !snapshot)
            return fail_to_read(failure, target, NULL, error);
        if (!add(sources, target, snapshot, failure))
            return false;
    }
    if (request_has_window(request))
        slow_calls_narrow(&sources->profile.slows, request->window.from_unix_ns,
                          request->window.to_unix_ns);
    if (needs_daemon && (!(snapshot = daemon_client_snapshot(request, failure)) ||
                         !add(sources, "the daemon's snapshot", snapshot, failure)))
        return false;
    return profile_finish(&sources->profile) == 0 || fail_to_answer(failure, -ENOMEM);
}

void targets_free(struct loaded_targets *sources)
{
    profile_free(&sources->profile);
    for (uint32_t i = 0; i < sources->count; i++)
        blob_drop(sources->snapshots[i]);
}
