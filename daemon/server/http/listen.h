/* Parses the address of --http, and listens on it. Failures are logged. Callers: the loop. */
#pragma once

#include "core/util/base.h"

#include <netinet/in.h>

union port_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* ADDRESS:PORT, or a port alone for loopback. */
bool port_read(const char *text, union port_address *address);

/* Gives a listening socket, or -1. A port of 0 becomes the one that the system chose. */
int port_listen(union port_address *address);

#define PORT_TEXT_BYTES 64

/* As it stands in a URL that opens on this machine. */
void port_spell(const union port_address *address, char text[PORT_TEXT_BYTES]);
