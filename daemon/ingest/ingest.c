#include "ingest/ingest.h"

#include "core/aggregate/serialize.h"
#include "core/format/snapshot.h"
#include "profile/profile.h"
#include "profile/validate.h"
#include "symbolize/symbolize.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Half of what a profile takes, so that no one host can make every merged answer too large. */
#define HOST_MAX_ITEMS (PROFILE_MAX_ITEMS / 2)
#define HOST_MAX_BYTES (SNAPSHOT_LIMIT_BYTES / 4)

struct copying {
    struct ingest *ingest;
    struct validator sequence;
    struct snapshot_writer writer;
    uint64_t items;
    const unsigned char *untrusted_bytes;
    size_t length;
    struct replay *replay;
};

bool ingest_may_read(int fd)
{
    struct statfs system;
    int seals = fcntl(fd, F_GET_SEALS);
    return seals >= 0 && seals & F_SEAL_SHRINK && fstatfs(fd, &system) == 0 &&
           system.f_type == TMPFS_MAGIC;
}

static bool read_at(int fd, unsigned char *to, size_t offset, size_t length)
{
    for (ssize_t got; length; length -= (size_t)got, offset += (size_t)got, to += got) {
        got = pread(fd, to, length, (off_t)offset);
        if (got <= 0)
            return false;
    }
    return true;
}

bool ingest_read_fd(void *fd, void *to, uint32_t offset, uint32_t length)
{
    return read_at(*(const int *)fd, to, offset, length);
}

static void apply_identity(struct process_info *info, const struct identity *identity)
{
    /* A host that has run its exit handlers says so itself. */
    bool said_exit = info->state == PROCESS_EXITED && !identity->exit_signal;
    info->state = identity->state == PROCESS_DIED && said_exit ? PROCESS_EXITED : identity->state;
    info->exit_signal = (uint64_t)identity->exit_signal;
    info->pid = (uint64_t)identity->pid;
    info->uid = identity->uid;
    info->instance = identity->instance;
    info->processes = 1;
    info->refused = info->missing_processes = 0;
    info->attached_unix_ns = identity->attached_unix_ns;
    memcpy(info->name, identity->name, sizeof info->name);
    info->version[sizeof info->version - 1] = '\0';
    info->dump_dir[INFO_PATH_BYTES - 1] = info->dump_path[INFO_PATH_BYTES - 1] = '\0';
}

struct process_info ingest_bare_info(const struct identity *identity)
{
    struct process_info info = {.taken_unix_ns = clock_ns(CLOCK_REALTIME)};
    info.started_unix_ns = info.taken_unix_ns;
    apply_identity(&info, identity);
    return info;
}

/* A segment's items are encoded here. An answer's are only checked, but for the process. */
static int copy_item(void *context, const struct item *untrusted_item)
{
    struct copying *copying = context;
    struct item item = *untrusted_item;
    if (item.type == ITEM_PROCESS) {
        if (copying->items)
            return -EPROTO;
        copying->ingest->info = *item.info;
        item.info = &copying->ingest->info;
        apply_identity(&copying->ingest->info, &copying->ingest->identity);
    }
    if (validate_item(&copying->sequence, &item) != 0)
        return -EPROTO;
    copying->ingest->has_addresses |= symbolize_could_name(&item);
    if (++copying->items > HOST_MAX_ITEMS)
        return -EFBIG;
    return copying->replay || item.type == ITEM_PROCESS ? snapshot_put(&copying->writer, &item) : 0;
}

static int copy_answer(struct sink *sink, void *context)
{
    struct copying *copying = context;
    snapshot_begin(&copying->writer, sink);
    int error = snapshot_read(copying->untrusted_bytes, copying->length, copy_item, copying);
    error =
        error ? error
              : snapshot_splice(&copying->writer, copying->untrusted_bytes, copying->length, true);
    if (error == -EILSEQ || error == -ENODATA || error == -EBADMSG)
        return -EPROTO;
    return error ? error : snapshot_finish(&copying->writer);
}

int ingest_bytes(struct ingest *ingest, const unsigned char *untrusted_bytes, size_t length)
{
    struct copying copying = {ingest, .untrusted_bytes = untrusted_bytes, .length = length};
    int error = blob_fill(&ingest->snapshot, HOST_MAX_BYTES, copy_answer, &copying);
    if (!error)
        ingest->snapshot->is_checked = true;
    return error;
}

int ingest_answer(struct ingest *ingest, int untrusted_fd)
{
    struct stat status;
    ingest->is_consistent = true;
    if (!ingest_may_read(untrusted_fd) || fstat(untrusted_fd, &status) != 0)
        return -EPROTO;
    size_t length = (size_t)status.st_size;
    if (length > HOST_MAX_BYTES)
        return -EFBIG;
    unsigned char *bytes = malloc(length + 1);
    if (!bytes)
        return -ENOMEM;
    int error =
        read_at(untrusted_fd, bytes, 0, length) ? ingest_bytes(ingest, bytes, length) : -EPROTO;
    free(bytes);
    return error;
}

static int copy_segment(struct sink *sink, void *context)
{
    struct copying *copying = context;
    struct segment *segment = &copying->replay->segment;
    uint64_t now_ns =
        copying->ingest->ended_ns ? copying->ingest->ended_ns : copying->replay->now.ns;
    struct process_info info;
    serialize_info(segment, now_ns, &info);
    snapshot_begin(&copying->writer, sink);
    int error =
        serialize_segment(segment, &info, now_ns, copying->ingest->detail, copy_item, copying);
    return error ? error : snapshot_finish(&copying->writer);
}

int ingest_segment(struct ingest *ingest, replay_reader read, void *context)
{
    struct replay replay;
    ingest->is_consistent = true;
    int error = replay_open(&replay, read, context, ingest->identity.clock_shift_ns);
    if (error)
        return error;
    ingest->is_consistent = replay.consistent;
    if (!replay.consistent && ingest->identity.state == PROCESS_LIVE)
        ingest->identity.state = PROCESS_STALE;
    error = !replay.consistent && ingest->must_be_consistent
                ? -EAGAIN
                : blob_fill(&ingest->snapshot, HOST_MAX_BYTES, copy_segment,
                            &(struct copying){ingest, .replay = &replay});
    replay_close(&replay);
    return error;
}
