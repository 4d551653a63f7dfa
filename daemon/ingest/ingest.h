/* Validates what a host hands over, and marks it with who the host really is. Callers: the
 * daemon's workers, and `run`. */
#pragma once

#include "core/aggregate/replay.h"
#include "util/blob.h"

#include <sys/types.h>

/* What the daemon knows better than the host. */
struct identity {
    pid_t pid;
    uid_t uid;
    gid_t gid;
    uint64_t instance;
    char name[LABEL_BYTES];
    enum process_state state;
    int exit_signal;
    int64_t clock_shift_ns;
    uint32_t greeting; /* how many the process had sent, with this one */
    uint64_t attached_unix_ns;
};

static inline bool ingest_is_same_process(const struct identity *a, const struct identity *b)
{
    return a->instance == b->instance && a->pid == b->pid && a->uid == b->uid;
}

struct ingest {
    struct identity identity;
    enum detail detail;      /* for ingest_segment */
    bool must_be_consistent; /* or else ingest_segment gives -EAGAIN */
    uint64_t ended_ns;       /* if it is known, open calls end there and not now */

    struct blob *snapshot; /* NULL after an error */
    struct process_info info;
    bool is_consistent, has_addresses;
};

/* Whether reading `fd` can never block, nor find it shorter than it was. */
bool ingest_may_read(int fd);

/* These give -EPROTO if the host is at fault, -EPROTONOSUPPORT if it is of a later version, and
 * another negative errno if we are short of something. */
int ingest_answer(struct ingest *ingest, int untrusted_fd);
int ingest_bytes(struct ingest *ingest, const unsigned char *untrusted_bytes, size_t length);
int ingest_segment(struct ingest *ingest, replay_reader read, void *context);

/* A replay_reader whose context points to a descriptor. */
bool ingest_read_fd(void *fd, void *to, uint32_t offset, uint32_t length);

/* Process info for a host of which only the identity is known. */
struct process_info ingest_bare_info(const struct identity *identity);

/* The child of a fork shows up only once it has recorded something, or is sampled. */
static inline bool ingest_is_hidden(const struct ingest *ingest)
{
    return ingest->info.forked && !ingest->info.threads_seen && !ingest->info.sample_hz &&
           !ingest->info.heap_samples;
}
