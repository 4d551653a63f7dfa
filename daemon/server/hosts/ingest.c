#include "server/hosts/ingest.h"

#include "core/aggregate/serialize.h"
#include "core/format/snapshot.h"
#include "profile/profile.h"
#include "profile/validate.h"
#include "symbolize/symbolize.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Half of what a profile takes, so that no one host can make every merged answer too large. */
#define HOST_MAX_ITEMS (PROFILE_MAX_ITEMS / 2)
#define HOST_MAX_BYTES (SNAPSHOT_LIMIT_BYTES / 4)

struct copying {
    struct capture *capture;
    struct sequence sequence;
    struct snapshot_writer writer;
    uint64_t items;
    const unsigned char *untrusted_bytes;
    size_t length;
    struct replay *replay;
};

bool capture_may_read(int fd)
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

bool capture_read_fd(void *fd, void *to, uint32_t offset, uint32_t length)
{
    return read_at(*(const int *)fd, to, offset, length);
}

static void apply_stamp(struct facts *facts, const struct stamp *stamp)
{
    /* A host that has run its exit handlers says so itself. */
    bool said_exit = facts->state == PROCESS_EXITED && !stamp->exit_signal;
    facts->state = stamp->state == PROCESS_DIED && said_exit ? PROCESS_EXITED : stamp->state;
    facts->exit_signal = (uint64_t)stamp->exit_signal;
    facts->pid = (uint64_t)stamp->pid;
    facts->uid = stamp->uid;
    facts->instance = stamp->instance;
    facts->processes = 1;
    facts->refused = facts->missing_processes = 0;
    facts->attached_unix_ns = stamp->attached_unix_ns;
    memcpy(facts->name, stamp->name, sizeof facts->name);
    facts->version[sizeof facts->version - 1] = '\0';
    facts->dump_dir[FACT_PATH_BYTES - 1] = facts->dump_path[FACT_PATH_BYTES - 1] = '\0';
}

struct facts capture_bare_facts(const struct stamp *stamp)
{
    struct facts facts = {.taken_unix_ns = clock_ns(CLOCK_REALTIME)};
    facts.started_unix_ns = facts.taken_unix_ns;
    apply_stamp(&facts, stamp);
    return facts;
}

/* A segment's items are encoded here. An answer's are only checked, but for the process. */
static int copy_item(void *context, const struct item *untrusted_item)
{
    struct copying *copying = context;
    struct item item = *untrusted_item;
    if (item.type == ITEM_PROCESS) {
        if (copying->items)
            return -EPROTO;
        copying->capture->facts = *item.facts;
        item.facts = &copying->capture->facts;
        apply_stamp(&copying->capture->facts, &copying->capture->stamp);
    }
    if (sequence_check(&copying->sequence, &item) != 0)
        return -EPROTO;
    copying->capture->has_addresses |= symbols_could_name(&item);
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

int capture_bytes(struct capture *capture, const unsigned char *untrusted_bytes, size_t length)
{
    struct copying copying = {capture, .untrusted_bytes = untrusted_bytes, .length = length};
    int error = blob_fill(&capture->snapshot, HOST_MAX_BYTES, copy_answer, &copying);
    if (!error)
        capture->snapshot->is_checked = true;
    return error;
}

int capture_answer(struct capture *capture, int untrusted_fd)
{
    struct stat status;
    capture->is_consistent = true;
    if (!capture_may_read(untrusted_fd) || fstat(untrusted_fd, &status) != 0)
        return -EPROTO;
    size_t length = (size_t)status.st_size;
    if (length > HOST_MAX_BYTES)
        return -EFBIG;
    unsigned char *bytes = malloc(length + 1);
    if (!bytes)
        return -ENOMEM;
    int error =
        read_at(untrusted_fd, bytes, 0, length) ? capture_bytes(capture, bytes, length) : -EPROTO;
    free(bytes);
    return error;
}

static int copy_segment(struct sink *sink, void *context)
{
    struct copying *copying = context;
    struct segment *segment = &copying->replay->segment;
    uint64_t now_ns = copying->replay->now.ns;
    struct facts facts;
    walk_facts(segment, now_ns, &facts);
    snapshot_begin(&copying->writer, sink);
    int error = walk_segment(segment, &facts, now_ns, copying->capture->detail, copy_item, copying);
    return error ? error : snapshot_finish(&copying->writer);
}

int capture_segment(struct capture *capture, replay_reader read, void *context)
{
    struct replay replay;
    capture->is_consistent = true;
    int error = replay_open(&replay, read, context, capture->stamp.clock_shift_ns);
    if (error)
        return error;
    capture->is_consistent = replay.consistent;
    if (!replay.consistent && capture->stamp.state == PROCESS_LIVE)
        capture->stamp.state = PROCESS_STALE;
    error = !replay.consistent && capture->must_be_consistent
                ? -EAGAIN
                : blob_fill(&capture->snapshot, HOST_MAX_BYTES, copy_segment,
                            &(struct copying){capture, .replay = &replay});
    replay_close(&replay);
    return error;
}

static int put_facts(struct sink *sink, void *facts)
{
    struct snapshot_writer writer;
    snapshot_begin(&writer, sink);
    snapshot_put(&writer, &(struct item){ITEM_PROCESS, .facts = facts});
    return snapshot_finish(&writer);
}

int capture_facts(const struct facts *facts, struct blob **snapshot)
{
    return blob_fill(snapshot, HOST_MAX_BYTES, put_facts, (void *)facts);
}
