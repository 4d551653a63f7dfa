#include "cli/run/segments.h"

#include "cli/attach/host_segment.h"
#include "cli/attach/results.h"
#include "core/format/host_protocol.h"
#include "ingest/exit_status.h"
#include "ingest/ingest.h"
#include "util/array.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define COLLECTED_AFTER 32
/* Each has three descriptors, and together they get half of those that we may open. */
#define DESCRIPTORS_PART 6

struct held_segment {
    pid_t pid;
    uint64_t instance;
    int pidfd;
    int socket, segment; /* the second is -1 until it has come */
    bool has_ended;
    uint64_t hung_up_ns; /* at its exit or exec; or 0 */
};

static struct {
    int listener;
    struct sockaddr_un address;
    ARRAY(struct held_segment) held;
    uint32_t new_count;
    int hang_ups; /* polls the sockets of those whose segment has come */
} own = {-1, .hang_ups = -1};

static bool raise_for_news(int fd)
{
    return fcntl(fd, F_SETOWN, getpid()) == 0 && fcntl(fd, F_SETSIG, SIGCHLD) == 0 &&
           fcntl(fd, F_SETFL, O_ASYNC | O_NONBLOCK) == 0;
}

bool segments_listen(const char *folder)
{
    if (protocol_address(folder, PROTOCOL_HOST_SOCKET, &own.address) != 0) {
        memset(&own.address, 0, sizeof own.address);
        errno = ENAMETOOLONG;
        return false;
    }
    int fd = own.listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    return fd >= 0 && bind(fd, (const struct sockaddr *)&own.address, sizeof own.address) == 0 &&
           chmod(own.address.sun_path, 0666) == 0 && listen(fd, PROTOCOL_WAITING_SEGMENTS) == 0 &&
           raise_for_news(fd) && (own.hang_ups = epoll_create1(EPOLL_CLOEXEC)) >= 0;
}

static void close_held(const struct held_segment *held)
{
    const int fds[] = {held->pidfd, held->socket, held->segment};
    for (size_t i = 0; i < COUNT_OF(fds); i++) {
        if (fds[i] >= 0)
            close(fds[i]);
    }
}

/* The last one takes its place. */
static void drop(uint32_t index)
{
    close_held(&own.held.at[index]);
    own.held.at[index] = own.held.at[--own.held.count];
}

static void add(struct held_segment held)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 ||
        own.held.count >= files.rlim_cur / DESCRIPTORS_PART || !array_push(&own.held, held))
        close_held(&held);
}

/* An exec brings a new segment, and so does a restart of profiling. */
static void hold(struct held_segment newest)
{
    struct process_info untrusted;
    if (!ingest_may_read(newest.segment) || !host_segment_read_info(newest.segment, &untrusted)) {
        close_held(&newest);
        return;
    }
    newest.instance = untrusted.instance;
    /* One that was found through /proc may have come by itself, with its socket. */
    for (uint32_t i = 0; newest.socket < 0 && i < own.held.count; i++) {
        if (own.held.at[i].instance == newest.instance) {
            close_held(&newest);
            return;
        }
    }
    for (uint32_t i = own.held.count; i-- > 0;) {
        if (own.held.at[i].pid == newest.pid && own.held.at[i].segment >= 0 &&
            !own.held.at[i].has_ended)
            drop(i);
    }
    add(newest);
}

static void read_greeting(struct held_segment held)
{
    struct protocol_message hello;
    if (protocol_receive(held.socket, &hello, &held.segment, NULL) == -EAGAIN) {
        add(held);
        return;
    }
    raise_for_news(held.socket);
    epoll_ctl(own.hang_ups, EPOLL_CTL_ADD, held.socket,
              &(struct epoll_event){EPOLLRDHUP | EPOLLONESHOT, {.fd = held.socket}});
    hold(held);
}

static void note_hang_ups(void)
{
    for (struct epoll_event event; epoll_wait(own.hang_ups, &event, 1, 0) == 1;) {
        for (struct held_segment *at = own.held.at; at && at < own.held.at + own.held.count; at++)
            at->hung_up_ns =
                at->socket == event.data.fd ? clock_ns(CLOCK_MONOTONIC) : at->hung_up_ns;
    }
}

/* Those that had connected before their greeting was sent. Each may move others in the list. */
static void read_late_greetings(void)
{
    for (uint32_t i = own.held.count; i-- > 0;) {
        if (i >= own.held.count || own.held.at[i].segment >= 0)
            continue;
        struct held_segment held = own.held.at[i];
        own.held.at[i] = own.held.at[--own.held.count];
        read_greeting(held);
    }
}

bool segments_receive(void)
{
    read_late_greetings();
    for (int i = 0, socket; i <= PROTOCOL_WAITING_SEGMENTS &&
                            (socket = accept4(own.listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;
         i++) {
        struct ucred peer = {0, 0, 0};
        getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
        /* Its earlier program's greeting must not come after this one. */
        read_late_greetings();
        read_greeting(
            (struct held_segment){peer.pid, 0, exit_status_open(socket, peer.pid), socket, -1});
        own.new_count++;
    }
    note_hang_ups();
    return own.new_count >= COLLECTED_AFTER;
}

void segments_find(pid_t command)
{
    int segment = host_segment_open(command);
    if (segment >= 0)
        hold((struct held_segment){command, 0, -1, -1, segment});
}

void segments_forget(uint64_t instance)
{
    segments_receive();
    for (uint32_t i = own.held.count; i-- > 0;) {
        if (own.held.at[i].segment >= 0 && own.held.at[i].instance == instance)
            drop(i);
    }
}

void segments_keep_back(uint64_t instance)
{
    for (uint32_t i = 0; i < own.held.count; i++)
        own.held.at[i].has_ended &= own.held.at[i].instance != instance;
}

void segments_note_ended(pid_t command)
{
    for (struct held_segment *at = own.held.at; at && at < own.held.at + own.held.count; at++)
        at->has_ended =
            at->segment >= 0 && at->pid != command && exit_status_is_over(at->pidfd, at->pid);
    own.new_count = 0;
}

/* One that cannot be read is left to the remainder. */
static int replay(struct held_segment held, struct exit_status status, bool may_fold)
{
    struct process_info untrusted;
    if (!host_segment_read_info(held.segment, &untrusted))
        return 0;
    struct ingest ingest = {{held.pid, (uid_t)untrusted.uid, .instance = held.instance},
                            DETAIL_ALL,
                            .ended_ns = held.hung_up_ns};
    memcpy(ingest.identity.name, untrusted.name, LABEL_BYTES - 1);
    ingest.identity.exit_signal = status.signal;
    ingest.identity.state = status.kind == EXIT_STATUS_KILLED    ? PROCESS_DIED
                            : status.kind == EXIT_STATUS_RUNS_ON ? PROCESS_LIVE
                                                                 : PROCESS_EXITED;
    int error =
        ingest_segment(&ingest, ingest_read_fd, &held.segment) == 0 && !ingest_is_hidden(&ingest)
            ? results_add_snapshot(ingest.snapshot, may_fold)
            : 0;
    blob_drop(ingest.snapshot);
    return error;
}

/* The socket has little room, so it is served after each. */
int segments_collect_ended(void)
{
    int error = 0;
    for (uint32_t i = 0; i < own.held.count; i++) {
        struct held_segment held = own.held.at[i];
        if (!held.has_ended)
            continue;
        int its_error = replay(held, exit_status_read(held.pidfd, held.pid), true);
        error = error ? error : its_error;
        drop(i--);
        segments_receive();
    }
    return error;
}

int segments_collect_all(pid_t command, int wait_status)
{
    int error = 0;
    for (; own.held.count; drop(own.held.count - 1)) {
        struct held_segment held = own.held.at[own.held.count - 1];
        int its_error = held.pid == command
                            ? replay(held, exit_status_from_wait(wait_status), false)
                            : replay(held, exit_status_read(held.pidfd, held.pid), true);
        error = error ? error : its_error;
    }
    return error;
}

void segments_close(void)
{
    while (own.held.count)
        drop(0);
    free(own.held.at);
    if (own.hang_ups >= 0)
        close(own.hang_ups);
    if (own.listener >= 0) {
        close(own.listener);
        unlink(own.address.sun_path);
    }
    memset(&own, 0, sizeof own);
    own.listener = own.hang_ups = -1;
}
