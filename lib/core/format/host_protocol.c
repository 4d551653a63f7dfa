#include "core/format/host_protocol.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

union private_fd_room {
    struct cmsghdr header;
    unsigned char bytes[CMSG_SPACE(sizeof(int))];
};

struct protocol_message protocol_message(enum protocol_type type, uint32_t serial, int64_t value)
{
    return (struct protocol_message){
        PROTOCOL_MAGIC, PROTOCOL_VERSION, RINGPROF_RELEASE, type, serial, value, 0, ""};
}

int protocol_send(int socket, const struct protocol_message *message, int fd,
                  const struct iovec *tail)
{
    struct protocol_message copy = *message;
    struct iovec parts[] = {{&copy, sizeof copy}, tail ? *tail : (struct iovec){0}};
    struct msghdr envelope = {.msg_iov = parts, .msg_iovlen = 2};
    union private_fd_room room;
    if (fd >= 0) {
        memset(&room, 0, sizeof room);
        envelope.msg_control = &room;
        envelope.msg_controllen = sizeof room;
        room.header.cmsg_level = SOL_SOCKET;
        room.header.cmsg_type = SCM_RIGHTS;
        room.header.cmsg_len = CMSG_LEN(sizeof fd);
        memcpy(room.bytes + CMSG_LEN(0), &fd, sizeof fd);
    }
    return sendmsg(socket, &envelope, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

/* The kernel closes the descriptors that do not fit, but padding leaves room for a second. */
static int take_descriptor(const struct msghdr *envelope, const union private_fd_room *room)
{
    int fds[2] = {-1, -1};
    if (envelope->msg_controllen >= CMSG_LEN(sizeof(int)) &&
        room->header.cmsg_level == SOL_SOCKET && room->header.cmsg_type == SCM_RIGHTS)
        memcpy(fds, room->bytes + CMSG_LEN(0),
               min_u64(room->header.cmsg_len - CMSG_LEN(0), sizeof fds));
    if (fds[1] >= 0)
        close(fds[1]);
    return fds[0];
}

int protocol_receive(int socket, struct protocol_message *untrusted_message, int *fd,
                     struct iovec *tail)
{
    union private_fd_room room;
    struct iovec parts[] = {{untrusted_message, sizeof *untrusted_message},
                            tail ? *tail : (struct iovec){0}};
    struct msghdr envelope = {.msg_iov = parts, .msg_iovlen = 2};
    if (fd) {
        *fd = -1;
        envelope.msg_control = &room;
        envelope.msg_controllen = sizeof room;
    }
    memset(untrusted_message, 0, sizeof *untrusted_message);
    ssize_t length = recvmsg(socket, &envelope, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    /* A peer that left our question unread is reported first, and what it sent comes after. */
    if (length < 0 && errno == ECONNRESET)
        length = recvmsg(socket, &envelope, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (length < 0)
        return errno == EINTR ? -EAGAIN : -errno;
    int received = fd ? take_descriptor(&envelope, &room) : -1;
    if (tail)
        tail->iov_len = excess_u64((uint64_t)length, sizeof *untrusted_message);

    untrusted_message->release[sizeof untrusted_message->release - 1] = '\0';
    untrusted_message->text[PROTOCOL_TEXT_BYTES - 1] = '\0';
    if (length >= (ssize_t)offsetof(struct protocol_message, value) &&
        untrusted_message->magic == PROTOCOL_MAGIC) {
        if (fd)
            *fd = received;
        return 0;
    }
    if (received >= 0)
        close(received);
    return length ? -EPROTO : -ECONNRESET;
}

bool protocol_folder(const char *chosen, int index, char folder[PATH_BYTES])
{
    bool is_chosen = chosen && chosen[0];
    if (index >= (is_chosen ? 1 : PROTOCOL_FOLDERS))
        return false;
    if (is_chosen || index == 0)
        snprintf(folder, PATH_BYTES, "%s", is_chosen ? chosen : PROTOCOL_SYSTEM_FOLDER);
    else
        snprintf(folder, PATH_BYTES, PROTOCOL_USER_FOLDER, (unsigned long)geteuid());
    return true;
}

int protocol_address(const char *folder, const char *socket_name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length =
        snprintf(address->sun_path, sizeof address->sun_path, "%s/%s", folder, socket_name);
    return length < (int)sizeof address->sun_path ? 0 : -ENAMETOOLONG;
}

bool protocol_trusts(const char *folder, uid_t owner, uid_t user)
{
    char path[PATH_BYTES + 2];
    struct stat status;
    if (owner == 0 || owner == user)
        return true;
    size_t length = strlen(folder);
    while (length > 1 && folder[length - 1] == '/')
        length--;
    snprintf(path, sizeof path, "%.*s", (int)length, folder);
    if (lstat(path, &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != owner)
        return false;
    snprintf(path, sizeof path, "%s/..", folder);
    return stat(path, &status) == 0 && (status.st_uid == 0 || status.st_uid == user) &&
           !(status.st_mode & (S_IWGRP | S_IWOTH));
}

int protocol_connect(const char *folder, const char *socket_name, int type, uid_t *owner)
{
    struct sockaddr_un address;
    int error = protocol_address(folder, socket_name, &address);
    if (error)
        return error;
    int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    struct ucred peer = {0, 0, 0};
    socklen_t length = sizeof peer;
    if (connect(fd, (const struct sockaddr *)&address, sizeof address) != 0 ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0)
        error = -errno;
    else if (!protocol_trusts(folder, peer.uid, geteuid()))
        error = -EPERM;
    *owner = peer.uid;
    if (error)
        close(fd);
    return error ? error : fd;
}
