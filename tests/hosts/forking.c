/* Servers of many processes. */
#include "host.h"

#include <sys/socket.h>
#include <sys/wait.h>

static void fork_for_a_query(bool runs_exit_handlers)
{
    pid_t child = fork();
    CHECK(child >= 0);
    if (child)
        return;
    call("query", 1);
    (runs_exit_handlers ? exit : _exit)(0);
}

static void reap_all(void)
{
    for (int status; wait(&status) > 0;)
        CHECK(status == 0);
}

/* COUNT ENDING A-SECOND: after each checkpoint, that many children, 16 at a time, each with one
 * call. They end by `exit` or `_exit`. A rate of 0 is flat out. */
SCENARIO(fork_burst)
{
    long rate = number_argument(2);
    while (checkpoint()) {
        uint64_t start_ns = now_ns();
        for (long i = 0; i < number_argument(0); i++) {
            while (rate && now_ns() < start_ns + (uint64_t)(i * 1000000000 / rate))
                usleep(200);
            fork_for_a_query(strcmp(text_argument(1), "exit") == 0);
            if (i >= 16)
                wait(NULL);
        }
        reap_all();
    }
}

static void pass_a_descriptor(void)
{
    int pair[2];
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control = {
        {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){(char[]){"x"}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0 && sendmsg(pair[0], &message, 0) > 0);
    close(pair[0]);
    close(pair[1]);
}

/* COUNT */
SCENARIO(passes_descriptors)
{
    checkpoint();
    for (long i = 0; i < number_argument(0); i++) {
        fork_for_a_query(true);
        reap_all();
        pass_a_descriptor();
    }
    checkpoint();
}

/* COUNT NAMES: workers that each call that many names three times, and stay until we end. */
SCENARIO(staying_workers)
{
    int done[2], stay[2];
    char name[32];
    CHECK(pipe(done) == 0 && pipe(stay) == 0);
    for (long worker = 0; worker < number_argument(0); worker++) {
        if (fork()) {
            CHECK(read(done[0], name, 1) == 1);
            continue;
        }
        close(stay[1]);
        for (long i = 0; i < number_argument(1); i++) {
            snprintf(name, sizeof name, "scope %ld", i);
            call(name, 3);
        }
        CHECK(write(done[1], "", 1) == 1 && read(stay[0], name, 1) == 0);
        exit(0);
    }
    checkpoint();
    close(stay[1]);
    reap_all();
}

/* A worker that is idle at first. At each checkpoint, both it and its parent make ten calls. */
SCENARIO(idle_worker)
{
    int order[2], done[2];
    char byte;
    CHECK(pipe(order) == 0 && pipe(done) == 0);
    call("request", 10);
    if (!fork()) {
        close(order[1]);
        while (read(order[0], &byte, 1) == 1) {
            call("request", 10);
            CHECK(write(done[1], "", 1) == 1);
        }
        exit(0);
    }
    while (checkpoint()) {
        call("request", 10);
        CHECK(write(order[1], "", 1) == 1 && read(done[0], &byte, 1) == 1);
    }
    close(order[1]);
    reap_all();
}

/* Ten children that each end inside a scope of 10 ms, by `_exit` or by an exec of a slow program.
 */
SCENARIO(leave_inside_scopes)
{
    for (int i = 0; i < 10; i++) {
        if (!fork()) {
            RINGPROF_SCOPE("last");
            usleep(10000);
            if (i == 9)
                execle("/bin/sleep", "sleep", "1", NULL, (char *[]){NULL});
            _exit(0);
        }
        reap_all();
    }
}
