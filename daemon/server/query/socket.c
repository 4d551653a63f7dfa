#include "server/query/socket.h"

#include "server/net/listener.h"
#include "server/query/json_request.h"
#include "server/query/scheduler.h"

#include <unistd.h>

#define READ_BYTES (4 * (size_t)KIB)

struct client {
    struct list_link link; /* the one that has been quiet longest comes first */
    /* Not a libuv stream, which would close the socket where ThreadSanitizer cannot see it. */
    uv_poll_t poll;
    int socket;
    struct peer peer;
    char *input;
    size_t length;
    struct blob *reply; /* while it is being written */
    size_t sent_bytes;
    bool is_answering;
    bool is_skipping; /* the rest of a line that was too long */
    bool has_ended, is_closing, is_closed;
};

static struct list clients;
static struct listener listener;
static uint64_t client_count, unsent_bytes;

static void on_ready(uv_poll_t *poll, int status, int events);

static void free_if_unused(struct client *client)
{
    if (!client->is_closed || client->is_answering)
        return;
    free(client->input);
    free(client);
}

static void drop_reply(struct client *client)
{
    unsent_bytes -= client->reply ? client->reply->capacity : 0;
    blob_drop(client->reply);
    client->reply = NULL;
}

static void on_closed(uv_handle_t *poll)
{
    struct client *client = poll->data;
    client->is_closed = true;
    free_if_unused(client);
}

static void close_client(struct client *client)
{
    if (client->is_closing)
        return;
    client->is_closing = true;
    list_remove(&clients, &client->link);
    client_count--;
    drop_reply(client);
    uv_close((uv_handle_t *)&client->poll, on_closed);
    close(client->socket);
}

static void note_activity(struct client *client)
{
    list_remove(&clients, &client->link);
    list_append(&clients, &client->link);
}

static void on_reply(void *context, struct blob *reply, const struct failure *failure)
{
    (void)failure;
    struct client *client = context;
    client->is_answering = false;
    if (!reply || client->is_closing) {
        blob_drop(reply);
        close_client(client);
        free_if_unused(client);
        return;
    }
    client->reply = reply;
    client->sent_bytes = 0;
    uv_poll_start(&client->poll, UV_WRITABLE, on_ready);
    unsent_bytes += reply->capacity;
    note_activity(client);
    LIST_EACH (struct client, other, &clients) {
        if (unsent_bytes <= CLIENTS_MAX_UNSENT_BYTES)
            break;
        if (other != client && other->reply)
            close_client(other);
    }
}

/* These two give false if the connection has failed. */
static bool send_more(struct client *client)
{
    ssize_t length = write(client->socket, client->reply->bytes + client->sent_bytes,
                           client->reply->length - client->sent_bytes);
    if (length < 0)
        return errno == EAGAIN || errno == EINTR;
    client->sent_bytes += (size_t)length;
    if (client->sent_bytes == client->reply->length)
        drop_reply(client);
    return true;
}

static bool receive_more(struct client *client)
{
    char *larger = realloc(client->input, client->length + READ_BYTES);
    if (!larger)
        return false;
    client->input = larger;
    ssize_t length = read(client->socket, larger + client->length, READ_BYTES);
    if (length < 0)
        return errno == EAGAIN || errno == EINTR;
    client->has_ended = length == 0;
    client->length += (size_t)length;
    return true;
}

/* Starts on the next line, if a whole one has come or one is too long already. */
static bool take_line(struct client *client)
{
    const char *newline = client->length ? memchr(client->input, '\n', client->length) : NULL;
    size_t length = newline ? (size_t)(newline - client->input) : client->length;
    bool must_answer = client->has_ended || client->is_skipping || length > REQUEST_MAX_BYTES;
    if (!newline && !(length && must_answer))
        return false;
    if (!client->is_skipping && !json_request_is_blank(client->input, length)) {
        note_activity(client);
        client->is_answering =
            scheduler_ask_line(client->input, length, &client->peer, on_reply, client);
        if (!client->is_answering)
            close_client(client);
    }
    client->is_skipping = !newline;
    length += newline != NULL;
    memmove(client->input, client->input + length, client->length -= length);
    return true;
}

static void serve(struct client *client)
{
    while (!client->is_closing && !client->is_answering && !client->reply && take_line(client))
        continue;
    if (client->is_closing || client->reply)
        return;
    if (client->is_answering)
        uv_poll_stop(&client->poll);
    else if (client->has_ended)
        close_client(client);
    else
        uv_poll_start(&client->poll, UV_READABLE, on_ready);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct client *client = poll->data;
    if (status == 0 && (client->reply ? send_more(client) : receive_more(client)))
        serve(client);
    else
        close_client(client);
}

/* Where one user holds over half of the connections, this finds that user. */
static uid_t leading_user(void)
{
    uid_t leader = 0;
    uint64_t lead = 0;
    LIST_EACH (struct client, client, &clients) {
        leader = lead ? leader : client->peer.uid;
        lead = client->peer.uid == leader ? lead + 1 : lead - 1;
    }
    return leader;
}

/* The leader's idle ones go first, and those that wait for a reply only if no others are left. */
static bool close_idlest(void)
{
    uid_t leader = leading_user();
    struct client *victim = NULL;
    int best = 0;
    LIST_EACH (struct client, client, &clients) {
        bool leads = client->peer.uid == leader;
        int rank = client->is_answering ? leads && !client->peer.is_administrator : 2 + leads;
        victim = rank > best ? client : victim;
        best = rank > best ? rank : best;
    }
    if (victim)
        close_client(victim);
    return victim;
}

static uint64_t places(void)
{
    uint64_t for_hosts = hosts_count * (uint64_t)HOST_DESCRIPTORS;
    return min_u64(MAX_CLIENTS, max_u64(excess_u64(listener_descriptor_budget(), for_hosts), 2));
}

bool clients_make_room(bool at_any_cost)
{
    bool has_room = !at_any_cost || close_idlest();
    while (has_room && client_count > places())
        has_room = close_idlest();
    return has_room;
}

static void admit(int socket, const struct peer *peer)
{
    struct client *client = calloc(1, sizeof *client);
    if (!client || (client_count >= places() && !clients_make_room(true)) ||
        uv_poll_init(uv_default_loop(), &client->poll, socket) != 0) {
        free(client);
        close(socket);
        return;
    }
    client->peer = *peer;
    client->socket = socket;
    client->poll.data = client;
    list_append(&clients, &client->link);
    client_count++;
    serve(client);
}

void clients_start(int socket)
{
    listener = (struct listener){admit, clients_make_room, socket};
    listener_start(&listener);
}

void clients_stop(void)
{
    listener_close(&listener);
    LIST_EACH (struct client, client, &clients)
        close_client(client);
}
