/* The HTTP server: libmicrohttpd, driven by the loop. Callers: main.c. */
#pragma once

#include "server/http/listen.h"

/* Past the first, the connection that has been idle longest is closed. Past the next two, further
 * requests are refused. */
#define HTTP_MOST_CONNECTIONS 128
#define HTTP_MOST_WAITING 16
#define HTTP_MOST_UNSENT_BYTES (256 * (uint64_t)MIB)
/* To send a whole request, and to take a whole reply. */
#define HTTP_REQUEST_MS 10000
#define HTTP_REPLY_MS 60000

/* Failures are logged, and so is the link that opens the page. */
bool http_start(union port_address *address);

/* It ends once the requests that are under way have their answers. */
void http_stop(void);
