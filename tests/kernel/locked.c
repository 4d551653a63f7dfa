#include "locked.h"

#include <err.h>
#include <errno.h>
#include <linux/io_uring.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { REGISTERED_BYTES = 4 << 20, SENT_BYTES = 16 << 10 };

static _Alignas(4096) char buffer[REGISTERED_BYTES];

static long report(const char *name, long result)
{
    printf("%s: %s\n", name, result < 0 ? strerror(errno) : "ok");
    return result;
}

static void send_without_copy(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0), sender = socket(AF_INET, SOCK_STREAM, 0);
    int on = 1;
    if (listener < 0 || sender < 0 || bind(listener, (struct sockaddr *)&address, length) ||
        listen(listener, 1) || getsockname(listener, (struct sockaddr *)&address, &length) ||
        connect(sender, (struct sockaddr *)&address, length) ||
        setsockopt(sender, SOL_SOCKET, SO_ZEROCOPY, &on, sizeof on))
        err(1, "connecting over loopback");
    report("MSG_ZEROCOPY", send(sender, buffer, SENT_BYTES, MSG_ZEROCOPY));
    close(sender);
    close(listener);
}

void locked_report(void)
{
    struct io_uring_params parameters = {0};
    struct iovec whole = {buffer, sizeof buffer};
    long ring = report("io_uring_setup", syscall(SYS_io_uring_setup, 8, &parameters));
    report("IORING_REGISTER_BUFFERS",
           syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS, &whole, 1));
    /* The buffers stay registered meanwhile, as a server's would. */
    send_without_copy();
    close((int)ring);
}
