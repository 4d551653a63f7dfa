#include "server/hosts/connection.h"

#include "core/util/proc.h"
#include "ingest/exit_status.h"
#include "server/hosts/control.h"
#include "server/hosts/fetch.h"
#include "server/hosts/history_recorder.h"
#include "server/hosts/missing.h"
#include "server/hosts/postmortem.h"
#include "server/hosts/worker_task.h"
#include "server/net/listener.h"
#include "util/log.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define GREETING_TIMEOUT_MS 10000
#define LOG_LINES_A_MINUTE 10
#define MESSAGES_AT_ONCE 16
#define DESCRIPTORS_KEPT_FOR_CLIENTS 8
/* With so many jobs under way, new hosts are left to wait, and so come without their segments. */
#define BUSY_TASKS 256

struct connection {
    uv_poll_t poll;
    uv_timer_t greeting_timer;
    int open_handles;
};

static struct listener listeners[2]; /* of hosts with their segments, and of the queue */
static bool is_stopping;

static void on_closed(uv_handle_t *handle)
{
    struct connection *connection = handle->data;
    if (!--connection->open_handles)
        free(connection);
}

/* A host that is dropped comes back every second, and must not fill the log. */
static void log_sparingly(const struct identity *identity, const char *reason)
{
    static uint64_t minute, lines;
    uint64_t now = uv_now(uv_default_loop()) / 60000;
    lines = now == minute ? lines + 1 : 1;
    minute = now;
    if (lines <= LOG_LINES_A_MINUTE)
        log_line("turned away pid %ld: %s.", (long)identity->pid, reason);
}

static void receive(struct host *host);

/* The connection may have been accepted before its greeting came. */
static void hear_successor(const struct host *host)
{
    struct host *silent = NULL;
    listener_catch_up(&listeners[0]);
    LIST_EACH (struct host, other, &hosts) {
        if (other->phase == HOST_CONNECTED && other->identity.pid == host->identity.pid)
            silent = other;
    }
    if (silent)
        receive(silent);
}

/* A host that has left the queue is on its new connection, which it made first. If it is not to be
 * found there, the reply says that it is missing. */
static void pass_waiters_on(struct host *host)
{
    struct host *successor = NULL;
    struct waiter *waiter = fetch_take_waiter(host);
    if (!waiter)
        return;
    if (host->is_superseded)
        hear_successor(host);
    LIST_EACH (struct host, other, &hosts) {
        if (!other->is_superseded && ingest_is_same_process(&other->identity, &host->identity))
            successor = other;
    }
    struct process_info info;
    struct blob *absent =
        !successor && host->is_lost ? missing_snapshot(&host->identity, &info) : NULL;
    for (; waiter; waiter = fetch_take_waiter(host)) {
        if (successor && host->is_superseded)
            fetch_ask(successor, waiter);
        else
            waiter->done(waiter, absent, absent ? &info : NULL);
    }
    blob_drop(absent);
}

/* Whether the process's last numbers are still to come: on another connection, or to the next
 * daemon. */
static bool goes_on(const struct host *host)
{
    if (!host->is_superseded)
        return is_stopping && host->phase == HOST_ATTACHED;
    LIST_EACH (struct host, other, &hosts) {
        if (!other->is_superseded && ingest_is_same_process(&other->identity, &host->identity))
            return true;
    }
    return false;
}

static void drop(struct host *host, const char *reason)
{
    struct connection *connection = host->connection;
    if (reason)
        log_sparingly(&host->identity, reason);
    if (!goes_on(host))
        recorder_note_gone(&host->identity);
    host->phase = HOST_DROPPED;
    list_remove(&hosts, &host->link);
    hosts_count--;
    connection->poll.data = connection->greeting_timer.data = connection;
    uv_close((uv_handle_t *)&connection->poll, on_closed);
    uv_close((uv_handle_t *)&connection->greeting_timer, on_closed);
    control_on_hang_up(host);
    fetch_pause(host);
    pass_waiters_on(host);
    fetch_close(host);
}

static void read_hello(struct identity *identity, const struct protocol_message *untrusted_hello)
{
    /* In another time namespace, the host's monotonic clock differs from ours by a constant. */
    uint64_t shift_ns = clock_unix_offset_ns() - (uint64_t)untrusted_hello->value;
    snprintf(identity->name, LABEL_BYTES, "%.*s", LABEL_BYTES - 1, untrusted_hello->text);
    identity->attached_unix_ns = clock_ns(CLOCK_REALTIME);
    if (untrusted_hello->version != PROTOCOL_VERSION)
        return;
    identity->instance = untrusted_hello->instance;
    identity->greeting = untrusted_hello->serial;
    identity->clock_shift_ns = clock_is_step(shift_ns) ? (int64_t)shift_ns : 0;
}

/* Greetings on two sockets may be heard in either order. */
static void supersede(struct host *host)
{
    struct identity *identity = &host->identity;
    LIST_EACH (struct host, other, &hosts) {
        if (other == host || !ingest_is_same_process(&other->identity, identity))
            continue;
        (other->identity.greeting <= identity->greeting ? other : host)->is_superseded = true;
        identity->attached_unix_ns =
            min_u64(identity->attached_unix_ns, other->identity.attached_unix_ns);
        host->was_read |= other->was_read;
    }
    host->is_superseded |= !exited_take_back(identity);
    missing_admit(identity);
    if (!host->is_superseded)
        recorder_note_running(identity);
}

/* `ringprof attach` speaks for other processes. Only root may do so for another user's. */
static void take_spoken_pid(struct host *host, const struct protocol_message *untrusted_hello)
{
    struct stat status;
    pid_t pid = (pid_t)strtol(untrusted_hello->text + PROTOCOL_PID_AT, NULL, 10);
    if (pid <= 0 || (host->identity.uid && stat(proc_path(pid, ".").text, &status) == 0 &&
                     status.st_uid != host->identity.uid))
        return;
    if (host->pidfd >= 0)
        close(host->pidfd);
    host->speaks_for_another = true;
    host->identity.pid = pid;
    host->pidfd = exit_status_open(-1, pid);
}

/* The samples of two `attach` on one process would count twice. */
static bool is_second_voice(const struct host *host)
{
    LIST_EACH (struct host, other, &hosts) {
        if (host->speaks_for_another && other->speaks_for_another && !other->is_superseded &&
            other->phase == HOST_ATTACHED && other->identity.pid == host->identity.pid &&
            other->identity.uid == host->identity.uid &&
            other->identity.instance != host->identity.instance)
            return true;
    }
    return false;
}

static void greet(struct host *host, const struct protocol_message *untrusted_hello, int fd)
{
    host->segment = fd;
    if (untrusted_hello->type != PROTOCOL_HELLO || (fd >= 0 && !ingest_may_read(fd))) {
        host->drop(host, "it did not begin with a greeting and a sealed segment");
        return;
    }
    uv_timer_stop(&((struct connection *)host->connection)->greeting_timer);
    host->phase = HOST_ATTACHED;
    memcpy(host->release, untrusted_hello->release, sizeof host->release);
    read_hello(&host->identity, untrusted_hello);
    /* The connection stays, so that the host does not try again and `ps` can say why. */
    host->is_refused = untrusted_hello->version != PROTOCOL_VERSION;
    if (host->is_refused) {
        log_line("cannot read pid %ld: its library is version %s, and this daemon is "
                 "version " RINGPROF_RELEASE ". Upgrade the older one.",
                 (long)host->identity.pid, host->release);
        return;
    }
    take_spoken_pid(host, untrusted_hello);
    if (is_second_voice(host)) {
        host->is_superseded = true;
        host_ask(host, PROTOCOL_GOODBYE, "", -1);
        return;
    }
    void *page =
        fd < 0 ? MAP_FAILED : mmap(NULL, sizeof(struct header), PROT_READ, MAP_SHARED, fd, 0);
    host->header_page = page == MAP_FAILED ? NULL : page;
    supersede(host);
}

static void hang_up(struct host *host, struct iovec untrusted_last)
{
    if (host->phase == HOST_CONNECTED || host->is_refused) {
        host->drop(host, NULL);
        return;
    }
    host->phase = HOST_ENDING;
    uv_poll_stop(&((struct connection *)host->connection)->poll);
    control_on_hang_up(host);
    fetch_pause(host);
    postmortem_start(host, untrusted_last);
}

static void take_message(struct host *host, const struct protocol_message *untrusted_message,
                         int fd, struct iovec untrusted_tail)
{
    uint32_t type = host->is_refused ? 0 : untrusted_message->type;
    if (host->phase == HOST_CONNECTED) {
        greet(host, untrusted_message, fd);
        return;
    }
    if (type == PROTOCOL_SNAPSHOT || type == PROTOCOL_TOTALS || type == PROTOCOL_INFO) {
        fetch_on_answer(host, untrusted_message->serial, fd);
        return;
    }
    if (type == PROTOCOL_MODULE && !untrusted_message->serial) {
        if (module_store_add(&host->modules, host->identity.uid, untrusted_message->text, fd))
            host_ask(host, PROTOCOL_MODULE, untrusted_message->text, -1);
        return;
    }
    if (type && type != PROTOCOL_GOODBYE && type != PROTOCOL_MISSED) {
        control_on_answer(host, untrusted_message, fd);
        return;
    }
    if (fd >= 0)
        close(fd);
    if (type == PROTOCOL_MISSED) {
        struct identity relatives = {.uid = host->identity.uid};
        memcpy(relatives.name, host->identity.name, sizeof relatives.name);
        missing_add_ended(&relatives, (uint64_t)untrusted_message->value);
    } else if (type == PROTOCOL_GOODBYE) {
        host->said_goodbye = true;
        host->only_stopped = untrusted_message->value != GOODBYE_EXITS;
        host->is_superseded |= untrusted_message->value == GOODBYE_MOVES;
        hang_up(host, untrusted_tail);
    }
}

static void receive(struct host *host)
{
    for (int i = 0; i < MESSAGES_AT_ONCE && host->phase <= HOST_ATTACHED; i++) {
        static unsigned char room[PROTOCOL_TAIL_BYTES];
        struct iovec tail = {room, sizeof room};
        struct protocol_message message;
        int fd;
        int error = protocol_receive(host->socket, &message, &fd, &tail);
        if (error == -EAGAIN)
            return;
        if (error == -EPROTO)
            host->drop(host, "it sent something that is not a message of libringprof");
        else if (error)
            hang_up(host, (struct iovec){0});
        else
            take_message(host, &message, fd, tail);
    }
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct host *host = poll->data;
    receive(host);
    if (status < 0 && host->phase <= HOST_ATTACHED)
        hang_up(host, (struct iovec){0});
}

static void on_no_greeting(uv_timer_t *timer)
{
    drop(timer->data, NULL);
}

/* No one user may take more than half of the places. */
static bool has_room(const struct peer *peer)
{
    uint64_t budget = excess_u64(listener_descriptor_budget(), DESCRIPTORS_KEPT_FOR_CLIENTS);
    uint64_t places = min_u64(MAX_HOSTS, budget / HOST_DESCRIPTORS), theirs = 0;
    LIST_EACH (struct host, host, &hosts)
        theirs += host->identity.uid == peer->uid;
    return hosts_count < places && (peer->is_administrator || theirs < places / 2);
}

static void turn_away(int socket, struct identity identity)
{
    struct protocol_message hello;
    log_sparingly(&identity, "too many hosts for the limit on open files, or for one user");
    if (protocol_receive(socket, &hello, NULL, NULL) == 0 && hello.type == PROTOCOL_HELLO) {
        read_hello(&identity, &hello);
        missing_turn_away(&identity);
    }
    close(socket);
}

static void admit(int socket, const struct peer *peer)
{
    struct identity identity = {.pid = peer->pid, .uid = peer->uid, .gid = peer->gid};
    struct host *host = has_room(peer) ? calloc(1, sizeof *host) : NULL;
    struct connection *connection = host ? calloc(1, sizeof *connection) : NULL;
    if (connection)
        *host = (struct host){.identity = identity,
                              .socket = socket,
                              .segment = -1,
                              .pidfd = -1,
                              .drop = drop,
                              connection};
    if (!connection || !fetch_open(host)) {
        free(connection);
        free(host);
        turn_away(socket, identity);
        return;
    }
    if (uv_poll_init(uv_default_loop(), &connection->poll, socket) != 0) {
        free(connection);
        host->socket = -1;
        fetch_close(host);
        turn_away(socket, identity);
        return;
    }
    list_append(&hosts, &host->link);
    hosts_count++;
    listeners[0].make_room(false);
    host->pidfd = exit_status_open(socket, peer->pid);
    uv_timer_init(uv_default_loop(), &connection->greeting_timer);
    connection->poll.data = connection->greeting_timer.data = host;
    connection->open_handles = 2;
    uv_poll_start(&connection->poll, UV_READABLE, on_readable);
    uv_timer_start(&connection->greeting_timer, on_no_greeting, GREETING_TIMEOUT_MS, 0);
    receive(host);
}

static bool is_busy(void)
{
    return task_count() >= BUSY_TASKS;
}

void connections_start(const struct runtime_dir *folder, bool (*make_room)(bool at_any_cost))
{
    listeners[0] = (struct listener){admit, make_room, folder->host_socket, is_busy};
    listeners[1] = (struct listener){admit, make_room, folder->queue_socket};
    for (size_t i = 0; i < COUNT_OF(listeners); i++)
        listener_start(&listeners[i]);
}

/* One without its segment has a single way to tell its last numbers, and may have done so. */
void connections_catch_up(void)
{
    for (size_t i = 0; i < COUNT_OF(listeners); i++)
        listener_catch_up(&listeners[i]);
    LIST_EACH (struct host, host, &hosts) {
        if (host->segment < 0)
            receive(host);
    }
    /* Those who have just said that they are moving. */
    listener_catch_up(&listeners[0]);
}

void connections_stop(void)
{
    connections_catch_up();
    is_stopping = true;
    for (size_t i = 0; i < COUNT_OF(listeners); i++)
        listener_close(&listeners[i]);
    LIST_EACH (struct host, host, &hosts) {
        receive(host);
        if (host->phase <= HOST_ATTACHED)
            host->drop(host, NULL);
    }
}
