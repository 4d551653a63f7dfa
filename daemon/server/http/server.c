#include "server/http/server.h"

#include "server/http/auth.h"
#include "server/http/response.h"
#include "server/http/token.h"
#include "server/query/scheduler.h"
#include "util/gzip.h"
#include "util/log.h"

#include <poll.h>
#include <unistd.h>
#include <uv.h>

#define SWEEP_MS 1000
/* A scrape waits until the hosts have found a new daemon, or their counters would be missing. An
 * idle one looks every 1.8 s. */
#define ATTACH_MS 2300

enum phase {
    PHASE_READING,
    PHASE_WAITING, /* this and the next are suspended */
    PHASE_ASKING,
    PHASE_ANSWERED,
    PHASE_SENDING,
    PHASE_CLOSING,
};

struct client {
    struct list_link link;
    struct MHD_Connection *connection;
    int socket;
    enum phase phase;
    uint64_t due_ms; /* when the phase must be over */
    struct route route;
    struct blob *earlier, *reply;
    struct failure failure;
};

static struct list clients;

static struct {
    struct MHD_Daemon *daemon;
    uv_poll_t poll;
    uv_timer_t timer;
    uint64_t started_ms;
    unsigned port;
    bool is_stopping;
} server;

static void on_timer(uv_timer_t *timer);

static uint64_t now_ms(void)
{
    return uv_now(uv_default_loop());
}

static void enter(struct client *client, enum phase phase, uint64_t timeout_ms)
{
    client->phase = phase;
    client->due_ms = timeout_ms == UINT64_MAX ? UINT64_MAX : now_ms() + timeout_ms;
}

struct load {
    uint64_t open, waiting, asking, unsent_bytes;
    struct client *idlest;
};

static struct load measure_load(void)
{
    struct load load = {0};
    LIST_EACH (struct client, client, &clients) {
        load.open += client->phase != PHASE_CLOSING;
        load.waiting += client->route.seconds &&
                        (client->phase == PHASE_WAITING || client->phase == PHASE_ASKING);
        load.asking += client->phase == PHASE_ASKING;
        load.unsent_bytes += client->reply ? client->reply->capacity : 0;
        if (client->phase == PHASE_READING &&
            (!load.idlest || client->due_ms < load.idlest->due_ms))
            load.idlest = client;
    }
    return load;
}

static void hang_up(struct client *client)
{
    shutdown(client->socket, SHUT_RDWR);
    enter(client, PHASE_CLOSING, UINT64_MAX);
}

static void resume(struct client *client)
{
    enter(client, PHASE_ANSWERED, UINT64_MAX);
    MHD_resume_connection(client->connection);
    uv_timer_start(&server.timer, on_timer, 0, 0);
}

static void on_answer(void *context, struct blob *reply, const struct failure *failure)
{
    struct client *client = context;
    client->failure = *failure;
    if (!failure->code[0] && client->route.seconds && !client->earlier) {
        client->earlier = reply;
        enter(client, PHASE_WAITING, client->route.seconds * 1000);
        uv_timer_start(&server.timer, on_timer, 0, 0);
        return;
    }
    if (reply && measure_load().unsent_bytes > HTTP_MOST_UNSENT_BYTES)
        fail(&client->failure, "busy",
             "too many replies have not been read. Try again in a minute.");
    if (client->failure.code[0])
        blob_drop(reply);
    else
        client->reply = reply;
    resume(client);
}

static void ask(struct client *client)
{
    struct question question = {client->route.request,
                                {.uid = geteuid(), .is_administrator = true},
                                on_answer,
                                client,
                                client->route.seconds && !client->earlier,
                                client->earlier,
                                client->route.is_gzipped ? gzip_fill : NULL};
    enter(client, PHASE_ASKING, UINT64_MAX);
    if (!scheduler_ask(&question)) {
        fail_to_answer(&client->failure, -ENOMEM);
        resume(client);
    }
}

static enum MHD_Result take_argument(void *context, enum MHD_ValueKind kind, const char *key,
                                     size_t key_length, const char *value, size_t value_length)
{
    (void)kind;
    struct client *client = context;
    if (strlen(key) != key_length || (value && strlen(value) != value_length))
        fail(&client->failure, "bad_request", "the request holds a zero byte. Leave it out.");
    else
        routes_take(&client->route, key, (char *)value, &client->failure);
    return client->failure.code[0] ? MHD_NO : MHD_YES;
}

static bool read_request(struct client *client, const char *path)
{
    struct failure *failure = &client->failure;
    if (!routes_start(&client->route, path, failure))
        return false;
    MHD_get_connection_values_n(client->connection, MHD_GET_ARGUMENT_KIND, take_argument, client);
    if (failure->code[0] || !routes_finish(&client->route, failure))
        return false;
    return (!server.is_stopping &&
            (!client->route.seconds || measure_load().waiting < HTTP_MOST_WAITING)) ||
           fail(failure, "busy",
                "%d profiles are being waited for already. Try again when one is done.",
                HTTP_MOST_WAITING);
}

static enum MHD_Result on_request(void *unused, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *body,
                                  size_t *body_bytes, /* NOLINT(readability-non-const-parameter) */
                                  void **has_begun)
{
    (void)unused, (void)version, (void)body;
    struct client *client =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (!client || client->phase == PHASE_CLOSING || *body_bytes)
        return MHD_NO;
    bool is_read = strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;
    /* A reply to the first call would close the connection. */
    if (!*has_begun && is_read) {
        *has_begun = client;
        return MHD_YES;
    }
    bool is_page = strcmp(path, "/") == 0, is_new = client->phase == PHASE_READING;
    enter(client, PHASE_SENDING, HTTP_REPLY_MS);
    if (is_new && is_read && is_page && auth_may_have_page(connection, server.port))
        return response_send_page(connection, server.port);
    if (is_new && !auth_has_token(connection))
        fail(&client->failure, "no_token",
             "the token is missing or wrong. Send the text of http.token, from the daemon's state "
             "folder, as a bearer token or as the password of any user name.");
    else if (is_new && !is_read)
        fail(&client->failure, "read_only",
             "only GET is served. Changes go through the query socket.");
    else if (is_new && is_page)
        return response_send_page(connection, server.port);
    else if (is_new && read_request(client, path)) {
        bool is_scrape = client->route.is_scrape;
        client->route.is_gzipped = is_scrape && response_may_gzip(connection);
        MHD_suspend_connection(connection);
        enter(client, PHASE_WAITING,
              is_scrape ? excess_u64(server.started_ms + ATTACH_MS, now_ms()) : 0);
        return MHD_YES;
    }
    return client->reply ? response_send_reply(connection, &client->route, client->reply)
                         : response_send_failure(connection, path, &client->failure);
}

static void clear(struct client *client)
{
    blob_drop(client->reply);
    blob_drop(client->earlier);
    client->reply = client->earlier = NULL;
    client->failure.code[0] = '\0';
    client->route.seconds = 0;
}

static void on_completed(void *unused, struct MHD_Connection *connection, void **has_begun,
                         enum MHD_RequestTerminationCode why)
{
    (void)unused, (void)has_begun, (void)why;
    struct client *client =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (!client)
        return;
    clear(client);
    if (client->phase != PHASE_CLOSING)
        enter(client, PHASE_READING, HTTP_REQUEST_MS);
}

static void on_connection(void *unused, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode code)
{
    (void)unused;
    struct client *client = *context;
    if (code == MHD_CONNECTION_NOTIFY_CLOSED && client) {
        list_remove(&clients, &client->link);
        clear(client);
        free(client);
    }
    if (code == MHD_CONNECTION_NOTIFY_CLOSED)
        return;
    int socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    struct load load = measure_load();
    if (load.open >= HTTP_MOST_CONNECTIONS && load.idlest)
        hang_up(load.idlest);
    if (!(*context = client = calloc(1, sizeof *client))) {
        shutdown(socket, SHUT_RDWR);
        return;
    }
    client->connection = connection;
    client->socket = socket;
    enter(client, PHASE_READING, HTTP_REQUEST_MS);
    list_append(&clients, &client->link);
}

/* Nobody watches a suspended connection but we. */
static bool has_left(const struct client *client)
{
    return client->earlier && poll(&(struct pollfd){client->socket, POLLRDHUP}, 1, 0) == 1;
}

/* Gives the time by which it must be called again. */
static uint64_t sweep(void)
{
    uint64_t due_ms = UINT64_MAX;
    LIST_EACH (struct client, client, &clients) {
        if (client->phase == PHASE_WAITING && (server.is_stopping || has_left(client))) {
            fail(&client->failure, "busy", "the wait was cut short, since one side is closing.");
            resume(client);
        } else if (now_ms() >= client->due_ms) {
            (client->phase == PHASE_WAITING ? ask : hang_up)(client);
        }
        due_ms = min_u64(due_ms, client->phase == PHASE_ANSWERED
                                     ? 0
                                     : min_u64(client->due_ms, now_ms() + SWEEP_MS));
    }
    return due_ms;
}

static void run(void)
{
    MHD_UNSIGNED_LONG_LONG timeout_ms;
    MHD_run(server.daemon);
    uint64_t due_ms = sweep();
    if (server.is_stopping && due_ms && !measure_load().asking) {
        uv_close((uv_handle_t *)&server.poll, NULL);
        uv_close((uv_handle_t *)&server.timer, NULL);
        MHD_stop_daemon(server.daemon);
        return;
    }
    if (MHD_get_timeout(server.daemon, &timeout_ms) == MHD_YES)
        due_ms = min_u64(due_ms, now_ms() + min_u64(timeout_ms, SWEEP_MS));
    /* A timer of 0 that starts itself again would keep the loop from all else. */
    if (due_ms != UINT64_MAX)
        uv_timer_start(&server.timer, on_timer, max_u64(excess_u64(due_ms, now_ms()), 1), 0);
}

static void on_timer(uv_timer_t *timer)
{
    (void)timer;
    run();
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)poll, (void)status, (void)events;
    run();
}

bool http_start(union port_address *address)
{
    char place[PORT_TEXT_BYTES];
    int socket = port_listen(address);
    if (socket < 0 || !token_open())
        return false;
    server.daemon =
        MHD_start_daemon(MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, on_request, NULL,
                         MHD_OPTION_LISTEN_SOCKET, socket, MHD_OPTION_CONNECTION_LIMIT,
                         2U * HTTP_MOST_CONNECTIONS, MHD_OPTION_NOTIFY_CONNECTION, on_connection,
                         NULL, MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL, MHD_OPTION_END);
    if (!server.daemon ||
        uv_poll_init(uv_default_loop(), &server.poll,
                     MHD_get_daemon_info(server.daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd) != 0) {
        log_line("cannot start the HTTP server. Raise the limit on open files.");
        return false;
    }
    uv_timer_init(uv_default_loop(), &server.timer);
    uv_poll_start(&server.poll, UV_READABLE, on_readable);
    uv_update_time(uv_default_loop());
    server.started_ms = now_ms();
    server.port = ntohs(address->v4.sin_port);
    port_spell(address, place);
    /* Many can read the journal. */
    if (getenv("JOURNAL_STREAM"))
        log_line("the page is at http://%s/ and its password in %s", place, token_path());
    else
        log_line("the page is at http://%s/?token=%s", place, token_text());
    return true;
}

void http_stop(void)
{
    server.is_stopping = true;
    if (server.daemon)
        uv_timer_start(&server.timer, on_timer, 0, 0);
}
