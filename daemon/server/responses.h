/* The headers of HTTP: the token in those that come, and all of those that go. */
#pragma once

#include "server/routes.h"

#include <microhttpd.h>

/* As a bearer token or a basic password. */
bool responses_has_token(struct MHD_Connection *connection);

/* The page holds no data. It takes the token out of its link, keeps it in the browser's storage and
 * sends it with each request. Browsers send a cookie to every port of a host, so ours says only
 * that the page has been here, and need not ask for a password. */
bool responses_may_have_page(struct MHD_Connection *connection, unsigned port);
enum MHD_Result responses_send_page(struct MHD_Connection *connection, unsigned port);

bool responses_may_gzip(struct MHD_Connection *connection);

/* The reply must last until the request is complete. */
enum MHD_Result responses_send_reply(struct MHD_Connection *connection, const struct route *route,
                                     const struct blob *reply);

enum MHD_Result responses_send_failure(struct MHD_Connection *connection, const char *path,
                                       const struct failure *failure);
