/* A server whose sessions are not always closed. It runs until it is stopped. */
#include <ringprof/ringprof.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct session {
    char *token;
};

static struct session *volatile current;

static __attribute__((noinline)) struct session *open_session(void)
{
    struct session *session = malloc(sizeof *session);
    if (!session || !(session->token = malloc(2000)))
        abort();
    memset(session->token, 't', 2000);
    return session;
}

static __attribute__((noinline)) void handle(long request)
{
    RINGPROF_SCOPE("request");
    struct session *session = current = open_session();
    if (request % 10 != 0)
        free(session->token);
    free(session); /* NOLINT(clang-analyzer-unix.Malloc): the leak is meant */
}

int main(void)
{
    for (long request = 0;; request++) {
        handle(request);
        if (request % 10 == 0)
            usleep(1000);
    }
}
