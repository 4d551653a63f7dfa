/* For a build without libmicrohttpd. */
#include "server/http/server.h"
#include "util/log.h"

bool http_start(union port_address *address)
{
    (void)address;
    log_line("this ringprofd was built without libmicrohttpd-dev, so it cannot serve HTTP.");
    return false;
}

void http_stop(void)
{
}
