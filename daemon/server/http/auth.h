/* Checks whether an HTTP request carries the token. Callers: server.c. */
#pragma once

#include "core/util/base.h"

#include <microhttpd.h>

/* Cookies do not tell ports apart, so their names do. */
#define AUTH_COOKIE "ringprof-%u"

/* As a bearer token or a basic password. */
bool auth_has_token(struct MHD_Connection *connection);

/* The page holds no data. It takes the token out of its link, keeps it in the browser's storage and
 * sends it with each request. Browsers send a cookie to every port of a host, so ours says only
 * that the page has been here, and need not ask for a password. */
bool auth_may_have_page(struct MHD_Connection *connection, unsigned port);
