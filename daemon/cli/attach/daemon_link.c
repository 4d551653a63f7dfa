#include "cli/attach/daemon_link.h"

#include "cli/attach/module_file.h"
#include "core/format/host_protocol.h"
#include "core/format/parse_value.h"
#include "core/sampler/module_offer.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define QUESTIONS_AT_ONCE 64

static void hang_up(struct attached_process *process)
{
    close(process->socket);
    process->socket = -1;
}

static int greet(struct attached_process *process, const char *folder, int poller)
{
    const struct process_info *info = attached_info(process);
    uid_t owner;
    int socket =
        protocol_connect(folder, PROTOCOL_HOST_SOCKET, SOCK_SEQPACKET | SOCK_NONBLOCK, &owner);
    if (socket < 0)
        return socket;
    struct protocol_message hello =
        protocol_message(PROTOCOL_HELLO, ++process->greetings, (int64_t)clock_unix_offset_ns());
    hello.instance = info->instance;
    memcpy(hello.text, info->name, sizeof info->name);
    snprintf(hello.text + PROTOCOL_PID_AT, sizeof hello.text - PROTOCOL_PID_AT, "%ld",
             (long)info->pid);
    process->socket = socket;
    int error =
        epoll_ctl(poller, EPOLL_CTL_ADD, socket, &(struct epoll_event){EPOLLIN, {process}}) == 0
            ? protocol_send(socket, &hello, process->segment_file, NULL)
            : -errno;
    if (error)
        hang_up(process);
    module_offer_restart(&process->sampler.space);
    return error == -ETOOMANYREFS ? -EAGAIN : error;
}

int daemon_link_open(struct attached_process *process, int poller)
{
    char folder[PATH_BYTES];
    int error = -ENOENT;
    for (int i = 0; error && error != -EAGAIN && protocol_folder(getenv("RINGPROF_DIR"), i, folder);
         i++)
        error = greet(process, folder, poller);
    return error;
}

static int snapshot_file(struct attached_process *process, enum detail detail)
{
    struct blob *snapshot;
    attached_take(process, clock_ns(CLOCK_MONOTONIC));
    int error = attached_snapshot(process, detail, &snapshot);
    module_offer_announce(&process->sampler.space, process->socket, detail != DETAIL_INFO);
    int fd = error ? -1 : memfd_create("snapshot", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 && (blob_write(snapshot, fd) != 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) != 0))
        fd = close(fd) - 1;
    blob_drop(snapshot);
    return fd;
}

static int change_rate(struct attached_process *process, const char *settings)
{
    uint32_t hz;
    if (strncmp(settings, "sample=", strlen("sample=")) != 0 ||
        !parse_rate(settings + strlen("sample="), &hz))
        return -EOPNOTSUPP;
    attached_set_rate(process, hz);
    /* Nobody has heard of the children that came meanwhile. */
    process->lost_seen = UINT64_MAX;
    return 0;
}

static int answer(struct attached_process *process,
                  const struct protocol_message *untrusted_question)
{
    uint32_t type = untrusted_question->type;
    struct protocol_message reply = protocol_message(type, untrusted_question->serial, 0);
    int fd = -1;
    if (type == PROTOCOL_SNAPSHOT || type == PROTOCOL_TOTALS || type == PROTOCOL_INFO)
        fd = snapshot_file(process, type == PROTOCOL_INFO ? DETAIL_INFO
                                    : strcmp(untrusted_question->text, PROTOCOL_STACKS) == 0
                                        ? DETAIL_STACKS
                                        : DETAIL_TOTALS);
    else if (type == PROTOCOL_MODULE)
        module_offer_send(process->socket, untrusted_question->text,
                          module_file_open(&process->sampler.space, untrusted_question->text));
    else if (type == PROTOCOL_SET)
        reply.value = change_rate(process, untrusted_question->text);
    int error = protocol_send(process->socket, &reply, fd, NULL);
    if (fd >= 0)
        close(fd);
    return error;
}

void daemon_link_serve(struct attached_process *process)
{
    struct protocol_message question;
    for (int i = 0; i < QUESTIONS_AT_ONCE && process->socket >= 0; i++) {
        int error = protocol_receive(process->socket, &question, NULL, NULL);
        if (error == -EAGAIN)
            return;
        process->is_spoken_for |= !error && question.type == PROTOCOL_GOODBYE;
        if (error || process->is_spoken_for || answer(process, &question) != 0)
            hang_up(process);
    }
}

static void say_goodbye(struct attached_process *process, enum goodbye kind)
{
    if (process->socket < 0)
        return;
    struct protocol_message goodbye = protocol_message(PROTOCOL_GOODBYE, 0, kind);
    protocol_send(process->socket, &goodbye, -1, NULL);
    hang_up(process);
}

void daemon_link_leave(struct attached_process *process)
{
    say_goodbye(process, GOODBYE_MOVES);
}

void daemon_link_close(struct attached_process *process)
{
    daemon_link_serve(process);
    say_goodbye(process, GOODBYE_EXITS);
}
