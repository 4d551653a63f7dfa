/* Sends HTTP responses, with their headers. Callers: server.c. */
#pragma once

#include "server/http/routes.h"

#include <microhttpd.h>

enum MHD_Result response_send_page(struct MHD_Connection *connection, unsigned port);

bool response_may_gzip(struct MHD_Connection *connection);

/* The reply must last until the request is complete. */
enum MHD_Result response_send_reply(struct MHD_Connection *connection, const struct route *route,
                                    const struct blob *reply);

enum MHD_Result response_send_failure(struct MHD_Connection *connection, const char *path,
                                      const struct failure *failure);
