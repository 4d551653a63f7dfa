/* The symbolizer's child, which is the only process that parses a program's symbols. Its standard
 * input is the socket to its parent. */
#include "symbolize/symbolizer.h"

#include "core/util/clock.h"
#include "profile/profile.h"
#include "symbolize/confine.h"
#include "symbolize/symbolize.h"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Not `exit`, since a sanitizer's last checks need calls that are forbidden. */
static _Noreturn void leave(int status)
{
    for (;;)
        syscall(SYS_exit_group, status);
}

/* False if it has been quiet for that long. */
static bool receive(struct protocol_message *message, int *fd, uint32_t wait_s)
{
    ppoll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, &(struct timespec){wait_s, 0}, NULL);
    int error = protocol_receive(STDIN_FILENO, message, fd, NULL);
    if (error && error != -EAGAIN)
        leave(0);
    return !error;
}

static int ask_parent(enum child_message what, const char *identity)
{
    struct protocol_message message = protocol_message((enum protocol_type)what, 0, 0);
    int fd;
    memcpy(message.text, identity, strnlen(identity, sizeof message.text - 1));
    protocol_send(STDIN_FILENO, &message, -1, NULL);
    while (!receive(&message, &fd, 1))
        continue;
    return fd;
}

static bool rewrite(int fd, const struct protocol_message *request, uint64_t patience_ms)
{
    struct blob *snapshot = NULL, *named = NULL;
    struct symbolize_options options = {{ask_parent, (pid_t)request->value},
                                        (enum lines_wanted)request->serial,
                                        clock_ns(CLOCK_MONOTONIC) + patience_ms * NS_PER_MS / 5};
    bool is_done =
        lseek(fd, 0, SEEK_SET) == 0 && blob_read(&snapshot, SNAPSHOT_LIMIT_BYTES, fd) == 0 &&
        symbolize_add(snapshot, options, &named) == 0 && named && ftruncate(fd, 0) == 0 &&
        lseek(fd, 0, SEEK_SET) == 0 && blob_write(named, fd) == 0;
    blob_drop(named);
    blob_drop(snapshot);
    return is_done;
}

void symbolizer_become_child(int count, char **arguments)
{
    unsigned long numbers[4];
    if (count != 2 + COUNT_OF(numbers) || strcmp(arguments[1], SYMBOLIZER_FLAG) != 0)
        return;
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        numbers[i] = strtoul(arguments[2 + i], NULL, 10);
    /* Away from the terminal and its signals. */
    setsid();
    if (!confine((uid_t)numbers[0], (gid_t)numbers[1], (enum child_rights)numbers[2]))
        leave(1);
    for (;;) {
        struct protocol_message request;
        int fd;
        if (!receive(&request, &fd, module_cache_trim()))
            continue;
        request.value = rewrite(fd, &request, numbers[3]);
        close(fd);
        protocol_send(STDIN_FILENO, &request, -1, NULL);
    }
}
