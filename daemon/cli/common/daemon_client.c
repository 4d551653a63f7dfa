#include "cli/common/daemon_client.h"

#include "core/util/print.h"
#include "query/table.h"

#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#define TIMEOUT_S 30

static bool fail_to_connect(struct failure *failure, const char *folder, const char *tried,
                            int error, uid_t owner)
{
    if (error == -ENAMETOOLONG)
        return fail(failure, "no_daemon",
                    "the socket path %.200s/" PROTOCOL_QUERY_SOCKET
                    " is too long; the limit is %zu "
                    "bytes. Set RINGPROF_DIR to a shorter folder.",
                    folder, sizeof((struct sockaddr_un){0}).sun_path - 1);
    if (error == -EPERM)
        return fail(failure, "no_daemon",
                    "the daemon in %.200s is run by uid %lu, in a folder that neither root nor "
                    "you set up, so it is not trusted. Set RINGPROF_DIR to a folder of your own.",
                    folder, (unsigned long)owner);
    if (error == -ENOENT || error == -ECONNREFUSED || error == -ENOTDIR)
        return fail(failure, "no_daemon",
                    "no daemon at %s. Start one with `ringprofd`, or name a snapshot file.", tried);
    return fail(failure, "no_daemon",
                "cannot reach the daemon at %.200s/" PROTOCOL_QUERY_SOCKET
                ": %s. Check the folder's "
                "permissions, or set RINGPROF_DIR.",
                folder, strerror(-error));
}

bool daemon_client_open(struct daemon_client *client, struct failure *failure)
{
    char tried[512] = "";
    bool has_telling_failure = false;
    for (int i = 0; protocol_folder(getenv("RINGPROF_DIR"), i, client->folder); i++) {
        uid_t owner = 0;
        client->socket =
            protocol_connect(client->folder, PROTOCOL_QUERY_SOCKET, SOCK_STREAM, &owner);
        if (client->socket >= 0) {
            struct ucred peer = {0};
            getsockopt(client->socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
            client->pid = peer.pid;
            setsockopt(client->socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){TIMEOUT_S},
                       sizeof(struct timeval));
            return true;
        }
        size_t used = strlen(tried);
        snprintf(tried + used, sizeof tried - used, "%s%.200s/" PROTOCOL_QUERY_SOCKET,
                 i ? " or " : "", client->folder);
        if (!has_telling_failure)
            fail_to_connect(failure, client->folder, tried, client->socket, owner);
        has_telling_failure |= client->socket != -ENOENT && client->socket != -ECONNREFUSED;
    }
    return false;
}

static bool add_time(cJSON *object, const char *key, uint64_t unix_ns)
{
    char text[PRINT_TIME_BYTES] = "now";
    if (unix_ns != UINT64_MAX)
        print_time(unix_ns, text);
    return !unix_ns || cJSON_AddStringToObject(object, key, text);
}

/* Through cJSON, which passes a name's bytes on as they are. */
static char *spell(const struct request *request, bool is_dump)
{
    cJSON *object = cJSON_CreateObject();
    bool is_whole =
        cJSON_AddStringToObject(object, "query", is_dump ? "dump" : request->query->name);
    cJSON *targets = cJSON_AddArrayToObject(object, "target");
    for (uint32_t i = 0; i < request->target_count && is_whole; i++) {
        if (request_target_kind(request->targets[i]) != TARGET_FILE)
            is_whole = cJSON_AddItemToArray(targets, cJSON_CreateString(request->targets[i]));
    }
    if (is_dump)
        is_whole = is_whole &&
                   cJSON_AddStringToObject(object, "detail", option_details[request->detail]) &&
                   (!request->ended || cJSON_AddTrueToObject(object, "ended")) &&
                   (!request->match || cJSON_AddStringToObject(object, "match", request->match)) &&
                   (!request->tag || cJSON_AddStringToObject(object, "tag", request->tag)) &&
                   add_time(object, "from", request->window.from_unix_ns) &&
                   add_time(object, "to", request->window.to_unix_ns);
    else if (!request->query->control)
        is_whole = is_whole &&
                   (!request->trend.name ||
                    cJSON_AddStringToObject(object, "name", request->trend.name)) &&
                   (!request->trend.span || cJSON_AddTrueToObject(object, "span")) &&
                   add_time(object, "from", request->window.from_unix_ns) &&
                   add_time(object, "to", request->window.to_unix_ns);
    else
        is_whole = is_whole &&
                   (!request->control.pattern ||
                    cJSON_AddStringToObject(object, "pattern", request->control.pattern)) &&
                   (!request->control.sample ||
                    cJSON_AddStringToObject(object, "sample", request->control.sample)) &&
                   (!request->control.heap ||
                    cJSON_AddStringToObject(object, "heap", request->control.heap)) &&
                   (!request->control.budget ||
                    cJSON_AddStringToObject(object, "budget", request->control.budget));
    char *line = is_whole ? cJSON_PrintUnformatted(object) : NULL;
    cJSON_Delete(object);
    return line;
}

static bool send_request(struct daemon_client *client, const struct request *request, bool is_dump,
                         struct failure *failure)
{
    char *line = spell(request, is_dump);
    if (!line) {
        fail_to_answer(failure, -ENOMEM);
        return false;
    }
    bool is_open = daemon_client_open(client, failure);
    /* If this fails, there will be no whole answer either. */
    for (size_t sent = 0, length = is_open ? strlen(line) : 0; sent < length;) {
        ssize_t more = send(client->socket, line + sent, length - sent, MSG_NOSIGNAL);
        sent = more < 0 ? length : sent + (size_t)more;
    }
    if (is_open)
        shutdown(client->socket, SHUT_WR);
    cJSON_free(line);
    return is_open;
}

static cJSON *receive_reply(struct daemon_client *client, struct failure *failure)
{
    struct blob *text = NULL;
    int error = blob_read(&text, SNAPSHOT_LIMIT_BYTES, client->socket);
    cJSON *reply = text ? cJSON_ParseWithLength((const char *)text->bytes, text->length) : NULL;
    close(client->socket);
    client->socket = -1;
    blob_drop(text);
    if (!reply) {
        fail(failure, "no_daemon",
             "the daemon in %.200s (pid %ld) %s. Check that it runs, and try again.",
             client->folder, (long)client->pid,
             error == -EAGAIN ? "did not answer in time" : "hung up without a whole answer");
        return NULL;
    }
    const cJSON *problem = cJSON_GetObjectItemCaseSensitive(reply, "error");
    if (!problem)
        return reply;
    const char *code = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(problem, "code"));
    const char *why = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(problem, "message"));
    fail(failure, code ? code : "failed", "%s", why ? why : "the daemon gave no reason.");
    cJSON_Delete(reply);
    return NULL;
}

static int put_decoded(struct sink *sink, void *base64)
{
    return sink->deliver(sink, base64, json_decode_base64(base64));
}

cJSON *daemon_client_ask(const struct request *request, struct failure *failure)
{
    struct daemon_client client;
    return send_request(&client, request, false, failure) ? receive_reply(&client, failure) : NULL;
}

bool daemon_client_ask_snapshot(struct daemon_client *client, const struct request *request,
                                struct failure *failure)
{
    return send_request(client, request, true, failure);
}

struct blob *daemon_client_take_snapshot(struct daemon_client *client, struct failure *failure)
{
    cJSON *reply = receive_reply(client, failure);
    if (!reply)
        return NULL;
    struct blob *snapshot = NULL;
    char *base64 = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(reply, "snapshot"));
    int error = base64 ? blob_fill(&snapshot, SNAPSHOT_LIMIT_BYTES, put_decoded, base64) : -EPROTO;
    cJSON_Delete(reply);
    if (error)
        fail_to_answer(failure, error);
    return snapshot;
}

struct blob *daemon_client_snapshot(const struct request *request, struct failure *failure)
{
    struct daemon_client client;
    return daemon_client_ask_snapshot(&client, request, failure)
               ? daemon_client_take_snapshot(&client, failure)
               : NULL;
}
