#include "server/http/listen.h"

#include "core/format/parse_value.h"
#include "util/log.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bool read_address(char *word, union port_address *address)
{
    word += strncmp(word, "http://", strlen("http://")) == 0 ? strlen("http://") : 0;
    if (word[0] && word[strlen(word) - 1] == '/')
        word[strlen(word) - 1] = '\0';
    char *colon = strrchr(word, ':'), *digits = colon ? colon + 1 : word;
    unsigned long port = strtoul(digits, NULL, 10);
    if (!digits[0] || digits[strspn(digits, "0123456789")] || port > UINT16_MAX)
        return false;
    *(colon ? colon : word) = '\0';
    *address = (union port_address){.v6 = {AF_INET6, htons((uint16_t)port)}};
    if (word[0] == '[' && word[strlen(word) - 1] == ']') {
        word[strlen(word) - 1] = '\0';
        return inet_pton(AF_INET6, word + 1, &address->v6.sin6_addr) == 1;
    }
    address->v4.sin_family = AF_INET;
    return inet_pton(AF_INET, !word[0] || strcmp(word, "localhost") == 0 ? "127.0.0.1" : word,
                     &address->v4.sin_addr) == 1;
}

bool port_read(const char *text, union port_address *address)
{
    char word[WORD_BYTES];
    if (parse_word(text, word) && read_address(word, address))
        return true;
    log_line("cannot read the address \"%s\". Give --http a port, for loopback, or ADDRESS:PORT in "
             "numbers, as in 9464, 10.0.0.5:9464 or [::1]:9464.",
             text);
    return false;
}

int port_listen(union port_address *address)
{
    socklen_t bytes = address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, &address->any, bytes) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, &address->any, &bytes) == 0)
        return fd;
    int error = errno;
    log_line("cannot listen on port %u: %s. Give --http %s.", ntohs(address->v4.sin_port),
             strerror(error),
             error == EADDRNOTAVAIL || error == EAFNOSUPPORT ? "an address of this machine"
                                                             : "another port");
    if (fd >= 0)
        close(fd);
    return -1;
}

void port_spell(const union port_address *address, char text[PORT_TEXT_BYTES])
{
    char host[INET6_ADDRSTRLEN] = "127.0.0.1";
    bool is_v6 = address->any.sa_family == AF_INET6;
    if (is_v6)
        inet_ntop(AF_INET6,
                  IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr) ? &in6addr_loopback
                                                                  : &address->v6.sin6_addr,
                  host, sizeof host);
    else if (address->v4.sin_addr.s_addr != INADDR_ANY)
        inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host);
    snprintf(text, PORT_TEXT_BYTES, is_v6 ? "[%s]:%u" : "%s:%u", host, ntohs(address->v4.sin_port));
}
