#include "server/http/response.h"

#include "core/util/utf8.h"
#include "export/html.h"
#include "server/http/auth.h"

#include <stdio.h>

bool response_may_gzip(struct MHD_Connection *connection)
{
    const char *codings =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Accept-Encoding");
    const char *gzip = codings ? strcasestr(codings, "gzip") : NULL;
    const char *weight = gzip ? memchr(gzip, '=', strcspn(gzip, ",")) : NULL;
    return gzip && (!weight || strtod(weight + 1, NULL) > 0);
}

/* `headers` are names and values in turn, up to a NULL. */
static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status,
                               const struct blob *body, enum MHD_ResponseMemoryMode mode,
                               const char *const *headers)
{
    static const char *const always[] = {"Cache-Control",
                                         "no-store",
                                         "X-Content-Type-Options",
                                         "nosniff",
                                         "Referrer-Policy",
                                         "no-referrer",
                                         "X-Frame-Options",
                                         "DENY",
                                         NULL};
    struct MHD_Response *response =
        body ? MHD_create_response_from_buffer(body->length, body->bytes, mode) : NULL;
    if (!response)
        return MHD_NO;
    for (const char *const *at = always; *at; at += 2)
        MHD_add_response_header(response, at[0], at[1]);
    for (const char *const *at = headers; *at; at += 2)
        MHD_add_response_header(response, at[0], at[1]);
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result respond_with(struct MHD_Connection *connection, unsigned status,
                                    sink_filler fill, void *context, const char *const *headers)
{
    struct blob *body;
    blob_fill(&body, SIZE_MAX, fill, context);
    enum MHD_Result result = respond(connection, status, body, MHD_RESPMEM_MUST_COPY, headers);
    blob_drop(body);
    return result;
}

static int put_page(struct sink *sink, void *policy)
{
    return page_put_live(sink, policy);
}

enum MHD_Result response_send_page(struct MHD_Connection *connection, unsigned port)
{
    char policy[PAGE_POLICY_BYTES], cookie[96];
    snprintf(cookie, sizeof cookie, AUTH_COOKIE "=seen; Path=/; HttpOnly; SameSite=Lax", port);
    return respond_with(connection, MHD_HTTP_OK, put_page, policy,
                        (const char *[]){"Content-Type", "text/html; charset=utf-8",
                                         "Content-Security-Policy", policy, "Set-Cookie", cookie,
                                         NULL});
}

enum MHD_Result response_send_reply(struct MHD_Connection *connection, const struct route *route,
                                    const struct blob *reply)
{
    const struct format *format = route->format;
    char disposition[96] = "inline";
    if (format)
        snprintf(disposition, sizeof disposition, "attachment; filename=\"ringprof%.*s\"",
                 (int)strcspn(format->endings + 1, "|"), format->endings + 1);
    return respond(connection, MHD_HTTP_OK, reply, MHD_RESPMEM_PERSISTENT,
                   (const char *[]){"Content-Type", routes_media_type(route), "Content-Disposition",
                                    disposition, "Vary", "Accept-Encoding",
                                    route->is_gzipped ? "Content-Encoding" : NULL, "gzip", NULL});
}

static int put_plain(struct sink *sink, void *context)
{
    const struct failure *failure = context;
    utf8_put_escaped(sink, failure->message, strlen(failure->message));
    sink_puts(sink, "\n");
    return 0;
}

/* pprof shows an error's text only if it is plain, and has that header. */
enum MHD_Result response_send_failure(struct MHD_Connection *connection, const char *path,
                                      const struct failure *failure)
{
    bool is_json = strncmp(path, "/api/", strlen("/api/")) == 0;
    unsigned status = routes_status(failure);
    /* The page asks for the token itself, and a browser's own question would hold it up. */
    bool challenges = status == MHD_HTTP_UNAUTHORIZED &&
                      !MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "X-Requested-With");
    return respond_with(
        connection, status, is_json ? failure_put_json : put_plain, (void *)failure,
        (const char *[]){"Content-Type", is_json ? "application/json" : "text/plain; charset=utf-8",
                         "X-Go-Pprof", "1", "Allow", "GET, HEAD",
                         challenges ? "WWW-Authenticate" : NULL, "Basic realm=\"ringprof\"", NULL});
}
