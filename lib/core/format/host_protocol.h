/* What hosts, the daemon and clients agree on: where the sockets are, whom to talk to, and the
 * messages on a host's connection. */
#pragma once

#include "core/util/base.h"

#include <sys/types.h>
#include <sys/uio.h>
#include <sys/un.h>

/* A descriptor on its way counts against its sender's user, so few hosts may wait at the first
 * socket with their segments. The others wait at the second, without. */
#define LINK_HOST_SOCKET "hosts.sock"
#define LINK_QUEUE_SOCKET "queue.sock"
#define LINK_QUERY_SOCKET "query.sock"
#define LINK_SYSTEM_FOLDER "/run/ringprof"
#define LINK_USER_FOLDER "/tmp/ringprof-%lu"
#define LINK_COLLECTOR_NAME "ringprof:drain"
/* An ELF note of this name marks a file that has the library in it. */
#define LINK_NOTE_NAME "ringprof"
#define LINK_MAGIC UINT32_C(0x6b6e6c72) /* "rlnk" */
#define LINK_VERSION 1
#define LINK_TEXT_BYTES 256
#define LINK_TAIL_BYTES (64 * KIB)

enum link_type {
    /* host: `text` is its name, `value` its real-time clock less its monotonic one, and `serial`
     * counts its greetings; carries the segment unless that is lost or must not wait */
    LINK_HELLO = 1,
    LINK_SNAPSHOT, /* daemon asks; the answer carries a sealed file */
    LINK_FACTS,    /* the same, but the snapshot holds the process item alone */
    /* daemon: `text` is a pattern, and a file may have a bit for each function that matches; the
     * answer's value is how many names and functions do */
    LINK_ENABLE,
    LINK_DISABLE,
    LINK_SET,       /* daemon: `text` is lines of NAME=VALUE */
    LINK_GOODBYE,   /* host: an enum goodbye; its last snapshot is the tail if no segment came */
    LINK_FUNCTIONS, /* as LINK_FACTS, with a name for each function that can be switched */
    LINK_TOTALS,    /* as LINK_SNAPSHOT, without single calls */
    LINK_MISSED,    /* host: `value` of its relatives have ended while both sockets were full */
};

enum goodbye { GOODBYE_EXITS, GOODBYE_STOPS, GOODBYE_MOVES };

/* The first five fields stay where they are in every version. An answer repeats the question's
 * type and serial, and a negative value is an errno. */
struct link_message {
    uint32_t magic;
    uint32_t version;
    char release[16];
    uint32_t type;
    uint32_t serial;
    int64_t value;
    uint64_t instance;
    char text[LINK_TEXT_BYTES];
};
_Static_assert(sizeof(struct link_message) == 304, "the message is a format");

struct link_message link_message(enum link_type type, uint32_t serial, int64_t value);

/* Neither waits. `fd` is -1 for none. link_receive gives -EAGAIN if nothing has come, -ECONNRESET
 * at the end, and -EPROTO for anything but a message; a version is for the caller to judge.
 * `tail`, unless it is NULL, is the bytes after the message, or room for them that is cut to fit.
 */
int link_send(int socket, const struct link_message *message, int fd, const struct iovec *tail);
int link_receive(int socket, struct link_message *untrusted_message, int *fd, struct iovec *tail);

/* The folders to try in turn: `chosen` if it is not empty, or else the system's and the user's.
 * False when there is no folder of that index. */
bool link_folder(const char *chosen, int index, char folder[PATH_BYTES]);

int link_address(const char *folder, const char *socket_name, struct sockaddr_un *address);

/* Whether `user` may talk to a daemon that `owner` runs: root's and their own, and another's only
 * if that one owns the folder and none but root or the user could have put it there. In /tmp
 * anybody could. */
bool link_trusts(const char *folder, uid_t owner, uid_t user);

/* Gives a connected socket of that type, or a negative errno: -EPERM if the daemon's user, which
 * is then in `owner`, is not one to trust. */
int link_connect(const char *folder, const char *socket_name, int type, uid_t *owner);
