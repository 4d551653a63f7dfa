/* drive SOCKET BATCHES [http]: loads memcached over four connections with pipelined batches of 100
 * requests: 85 gets of one key, 10 sets and 5 deletes. A web server is asked for /, and then for
 * /end. With 0 it runs until its input is closed. Prints how many requests it made. */
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define CONNECTIONS 4
#define REQUESTS 100
#define KINDS 1024
#define KEYS 20000

static struct batch {
    char text[4096];
    size_t length;
} batches[KINDS];

static void fill(struct batch *batch, unsigned *seed)
{
    for (int i = 0; i < REQUESTS; i++) {
        static const char *const formats[] = {
            "get key:%d\r\n", "set key:%d 0 0 32\r\n0123456789abcdef0123456789abcdef\r\n",
            "delete key:%d\r\n"};
        const char *format = formats[i % 10 == 3 ? 1 : i % 20 == 7 ? 2 : 0];
        batch->length +=
            (size_t)snprintf(batch->text + batch->length, sizeof batch->text - batch->length,
                             format, rand_r(seed) % KEYS);
    }
    /* The answer to this marks the end of the batch. */
    memcpy(batch->text + batch->length, "mn\r\n", sizeof "mn\r\n");
    batch->length += strlen("mn\r\n");
}

static void fill_with_http(struct batch *batch)
{
    for (int i = 1; i <= REQUESTS; i++)
        batch->length +=
            (size_t)snprintf(batch->text + batch->length, sizeof batch->text - batch->length,
                             "GET /%s HTTP/1.1\r\nHost: a\r\n\r\n", i == REQUESTS ? "end" : "");
}

static bool await_replies(int connection)
{
    char replies[32768];
    for (size_t length = 0; length < 4 || memcmp(replies + length - 4, "MN\r\n", 4) != 0;) {
        ssize_t more = read(connection, replies + length, sizeof replies - length);
        if (more <= 0)
            return false;
        length += (size_t)more;
    }
    return true;
}

static bool goes_on(long sent, long wanted)
{
    return wanted ? sent < wanted : poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 0) == 0;
}

int main(int count, char **arguments)
{
    struct sockaddr_un address = {AF_UNIX};
    int connections[CONNECTIONS];
    unsigned seed = 1;
    long sent = 0;
    if (count < 3)
        return 2;
    snprintf(address.sun_path, sizeof address.sun_path, "%s", arguments[1]);
    for (int i = 0; i < KINDS; i++) {
        if (count > 3)
            fill_with_http(&batches[i]);
        else
            fill(&batches[i], &seed);
    }
    for (int i = 0; i < CONNECTIONS; i++) {
        connections[i] = socket(AF_UNIX, SOCK_STREAM, 0);
        if (connect(connections[i], (struct sockaddr *)&address, sizeof address) != 0) {
            perror(arguments[1]);
            return 1;
        }
    }
    while (goes_on(sent, strtol(arguments[2], NULL, 10))) {
        for (int i = 0; i < CONNECTIONS; i++) {
            const struct batch *batch = &batches[sent++ % KINDS];
            if (write(connections[i], batch->text, batch->length) != (ssize_t)batch->length)
                return 1;
        }
        for (int i = 0; i < CONNECTIONS; i++) {
            if (!await_replies(connections[i]))
                return 1;
        }
    }
    printf("%ld\n", sent * REQUESTS);
    return 0;
}
