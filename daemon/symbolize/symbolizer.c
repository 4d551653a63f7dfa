#include "symbolize/symbolizer.h"

#include "core/format/limits.h"
#include "core/util/clock.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define WATCH_EVERY_MS 20

enum outcome { OUTCOME_SAME, OUTCOME_BETTER, OUTCOME_GONE, OUTCOME_LATE };

/* Of the environment it gets only what it may need to load. libdw would ask the servers that are
 * named there. */
static bool start_child(struct symbolizer *symbolizer)
{
    const unsigned long numbers[] = {symbolizer->uid, symbolizer->gid, symbolizer->rights,
                                     symbolizer->patience_ms};
    char texts[COUNT_OF(numbers)][24], *environment[2] = {NULL};
    char *arguments[] = {"ringprof", SYMBOLIZER_FLAG, texts[0], texts[1], texts[2], texts[3], NULL};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        snprintf(texts[i], sizeof texts[i], "%lu", numbers[i]);
    for (char **variable = environ; *variable; variable++) {
        if (strncmp(*variable, "LD_LIBRARY_PATH=", strlen("LD_LIBRARY_PATH=")) == 0)
            environment[0] = *variable;
    }
    int ends[2];
    posix_spawn_file_actions_t actions;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    int error = posix_spawn_file_actions_init(&actions);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && !error; fd++)
        error = posix_spawn_file_actions_adddup2(&actions, ends[1], fd);
    if (error || posix_spawn(&symbolizer->child, "/proc/self/exe", &actions, NULL, arguments,
                             environment) != 0) {
        symbolizer->child = 0;
        close(ends[0]);
    }
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    symbolizer->socket = ends[0];
    return symbolizer->child;
}

void symbolizer_stop(struct symbolizer *symbolizer)
{
    if (!symbolizer->child)
        return;
    close(symbolizer->socket);
    if (kill(symbolizer->child, SIGKILL) == 0)
        waitpid(symbolizer->child, NULL, 0);
    symbolizer->child = 0;
}

/* Every process of this kernel has the same, and its section headers come last. */
static int open_vdso(void)
{
    const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    int fd = image ? memfd_create("vdso", MFD_CLOEXEC) : -1;
    if (fd >= 0 && write(fd, image, image->e_shoff + image->e_shnum * sizeof(Elf64_Shdr)) < 0)
        fd = close(fd) - 1;
    return fd;
}

/* Only what every user may read, and through no link. */
static int open_shared_debug_file(const char *untrusted_path)
{
    char path[PATH_MAX];
    struct stat status;
    if (strncmp(untrusted_path, SHARED_DEBUG_FOLDER, strlen(SHARED_DEBUG_FOLDER)) != 0 ||
        !realpath(untrusted_path, path) || strcmp(path, untrusted_path) != 0 ||
        stat(path, &status) != 0 || !S_ISREG(status.st_mode) || !(status.st_mode & S_IROTH))
        return -1;
    for (char *slash; (slash = strrchr(path, '/')) != path;) {
        *slash = '\0';
        if (stat(path, &status) != 0 || !(status.st_mode & S_IXOTH))
            return -1;
    }
    return open(untrusted_path, O_RDONLY | O_CLOEXEC);
}

static int open_for_child(struct module_source source, const struct protocol_message *untrusted)
{
    const char *identity = untrusted->text;
    size_t length = strlen(identity);
    char path[128];
    if (untrusted->type == CHILD_SHARED_DEBUG_FILE)
        return open_shared_debug_file(untrusted->text);
    if (length < 3 || length >= IDENTITY_BYTES || strspn(identity, "0123456789abcdef-") != length)
        return -1;
    if (untrusted->type == CHILD_VDSO)
        return open_vdso();
    snprintf(path, sizeof path, "/usr/lib/debug/.build-id/%.2s/%.72s.debug", identity,
             identity + 2);
    int fd = untrusted->type == CHILD_DEBUG_FILE ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    return fd < 0 && source.open ? source.open(source.context, untrusted->type, identity) : fd;
}

static bool is_stopped(pid_t child)
{
    siginfo_t news = {0};
    return waitid(P_PID, (id_t)child, &news, WSTOPPED | WNOHANG) == 0 && news.si_pid;
}

/* The user that the child runs as could stop it, so the time limit is ours to keep. */
static enum outcome converse(const struct symbolizer *symbolizer, int file,
                             struct module_source source)
{
    struct protocol_message message =
        protocol_message((enum protocol_type)CHILD_SNAPSHOT, source.lines, source.pid);
    uint64_t due_ns = clock_ns(CLOCK_MONOTONIC) + symbolizer->patience_ms * NS_PER_MS;
    int error = protocol_send(symbolizer->socket, &message, file, NULL);
    while (!error || (error == -EAGAIN && !is_stopped(symbolizer->child))) {
        if (clock_ns(CLOCK_MONOTONIC) > due_ns)
            return OUTCOME_LATE;
        poll(&(struct pollfd){symbolizer->socket, POLLIN}, 1, WATCH_EVERY_MS);
        if ((error = protocol_receive(symbolizer->socket, &message, NULL, NULL)))
            continue;
        if (message.type == CHILD_SNAPSHOT)
            return message.value ? OUTCOME_BETTER : OUTCOME_SAME;
        uint64_t asked_ns = clock_ns(CLOCK_MONOTONIC);
        int fd = open_for_child(source, &message);
        /* A download may take any time. */
        due_ns += source.lines == LINES_OF_ALL ? clock_ns(CLOCK_MONOTONIC) - asked_ns : 0;
        error = protocol_send(symbolizer->socket, &message, fd, NULL) ? -EPIPE : 0;
        if (fd >= 0)
            close(fd);
    }
    return OUTCOME_GONE;
}

int symbolizer_run(struct symbolizer *symbolizer, const struct blob *snapshot,
                   struct module_source source)
{
    /* One that has been waiting may have been ended meanwhile, so a new one gets a second try. */
    for (bool may_retry = symbolizer->child;; may_retry = false) {
        int file = memfd_create("snapshot", MFD_CLOEXEC | MFD_ALLOW_SEALING);
        if (file < 0)
            return -1;
        enum outcome outcome =
            blob_write(snapshot, file) == 0 && (symbolizer->child || start_child(symbolizer))
                ? converse(symbolizer, file, source)
                : OUTCOME_SAME;
        if (outcome == OUTCOME_BETTER && lseek(file, 0, SEEK_SET) == 0 &&
            fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK) == 0)
            return file;
        close(file);
        if (outcome >= OUTCOME_GONE)
            symbolizer_stop(symbolizer);
        if (outcome != OUTCOME_GONE || !may_retry)
            return -1;
    }
}
