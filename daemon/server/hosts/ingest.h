/* Turns what a host hands over into a snapshot that has been checked and says whose it is. These
 * block, so they run on worker threads. */
#pragma once

#include "core/aggregate/replay.h"
#include "util/blob.h"

#include <sys/types.h>

/* What the daemon knows better than the host. */
struct stamp {
    pid_t pid;
    uid_t uid;
    gid_t gid;
    uint64_t instance;
    char name[LABEL_BYTES];
    enum process_state state;
    int exit_signal;
    int64_t clock_shift_ns;
    uint32_t greeting; /* how many the process had sent, with this one; 0 from version 0.1 */
    uint64_t attached_unix_ns;
};

static inline bool capture_is_same_process(const struct stamp *a, const struct stamp *b)
{
    return a->instance == b->instance && a->pid == b->pid && a->uid == b->uid;
}

struct capture {
    struct stamp stamp;
    enum detail detail;      /* for capture_segment */
    bool must_be_consistent; /* or else capture_segment gives -EAGAIN */

    struct blob *snapshot; /* NULL after an error */
    struct facts facts;
    bool is_consistent, has_addresses;
};

/* Whether reading `fd` can never block, nor find it shorter than it was. */
bool capture_may_read(int fd);

/* These give -EPROTO if the host is at fault, -EPROTONOSUPPORT if it is of a later version, and
 * another negative errno if we are short of something. */
int capture_answer(struct capture *capture, int untrusted_fd);
int capture_bytes(struct capture *capture, const unsigned char *untrusted_bytes, size_t length);
int capture_segment(struct capture *capture, replay_reader read, void *context);

/* A replay_reader whose context points to a descriptor. */
bool capture_read_fd(void *fd, void *to, uint32_t offset, uint32_t length);

/* A snapshot that holds these facts and nothing else. */
int capture_facts(const struct facts *facts, struct blob **snapshot);

/* Facts for a host of which only the stamp is known. */
struct facts capture_bare_facts(const struct stamp *stamp);

/* The child of a fork shows up only once it has recorded something. */
static inline bool capture_is_hidden(const struct capture *capture)
{
    return capture->facts.forked && !capture->facts.threads_seen && !capture->facts.samples;
}
