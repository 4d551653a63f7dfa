/* Where the daemon's sockets are, which daemon to trust, and the messages between it and a host.
 * Callers: both ends, and the command line. */
#pragma once

#include "core/util/base.h"

#include <sys/types.h>
#include <sys/uio.h>
#include <sys/un.h>

/* A descriptor on its way counts against its sender's user, so few hosts may wait at the first
 * socket with their segments. The others wait at the second, without. */
#define PROTOCOL_HOST_SOCKET "hosts.sock"
#define PROTOCOL_WAITING_SEGMENTS 127
#define PROTOCOL_QUEUE_SOCKET "queue.sock"
#define PROTOCOL_QUERY_SOCKET "query.sock"
#define PROTOCOL_SYSTEM_FOLDER "/run/ringprof"
#define PROTOCOL_USER_FOLDER "/tmp/ringprof-%lu"
#define PROTOCOL_FOLDERS 2
#define PROTOCOL_COLLECTOR_NAME "ringprof:drain"
/* An ELF note of this name marks a file that has the library in it. */
#define PROTOCOL_NOTE_NAME "ringprof"
#define LIBRARY_PREFIX "libringprof"        /* of the names of our shared libraries */
#define PROTOCOL_MAGIC UINT32_C(0x6b6e6c72) /* "rlnk" */
#define PROTOCOL_VERSION 2                  /* it changes with the segment's too */
#define PROTOCOL_TEXT_BYTES 256
#define PROTOCOL_PID_AT 64
#define PROTOCOL_STACKS "stacks"
#define PROTOCOL_TAIL_BYTES (64 * KIB)

enum protocol_type {
    /* host: `text` is its name, `value` its real-time clock less its monotonic one, and `serial`
     * counts its greetings; carries the segment unless that is lost or must not wait. From
     * `ringprof attach`, the text goes on at PROTOCOL_PID_AT with the pid that it speaks for */
    PROTOCOL_HELLO = 1,
    /* daemon asks, for DETAIL_STACKS with PROTOCOL_STACKS as the `text`; the answer carries a
       sealed file */
    PROTOCOL_SNAPSHOT,
    PROTOCOL_INFO, /* the same, but the snapshot holds the process item alone */
    /* daemon: `text` is a pattern, and a file may have a bit for each function that matches; the
     * answer's value is how many names and functions do */
    PROTOCOL_ENABLE,
    PROTOCOL_DISABLE,
    PROTOCOL_SET, /* daemon: `text` is lines of NAME=VALUE */
    /* host: an enum goodbye; its last snapshot is the tail if no segment came. daemon: another
     * `ringprof attach` already speaks for that process */
    PROTOCOL_GOODBYE,
    PROTOCOL_FUNCTIONS, /* as PROTOCOL_INFO, with a name for each function that can be switched */
    PROTOCOL_TOTALS,    /* as PROTOCOL_SNAPSHOT, without single calls */
    PROTOCOL_MISSED,    /* host: `value` of its relatives have ended while both sockets were full */
    /* `text` is a module's identity. The host says that it has it, the daemon asks for it if it has
     * not, and the host then sends it with its file, at a serial of 0 */
    PROTOCOL_MODULE,
};

enum goodbye { GOODBYE_EXITS, GOODBYE_STOPS, GOODBYE_MOVES };

/* The first five fields stay where they are in every version. An answer repeats the question's
 * type and serial, and a negative value is an errno. */
struct protocol_message {
    uint32_t magic;
    uint32_t version;
    char release[16];
    uint32_t type;
    uint32_t serial;
    int64_t value;
    uint64_t instance;
    char text[PROTOCOL_TEXT_BYTES];
};
_Static_assert(sizeof(struct protocol_message) == 304, "the message is a format");

struct protocol_message protocol_message(enum protocol_type type, uint32_t serial, int64_t value);

/* Neither waits. `fd` is -1 for none. protocol_receive gives -EAGAIN if nothing has come,
 * -ECONNRESET at the end, and -EPROTO for anything but a message; a version is for the caller to
 * judge. `tail`, unless it is NULL, is the bytes after the message, or room for them that is cut to
 * fit.
 */
int protocol_send(int socket, const struct protocol_message *message, int fd,
                  const struct iovec *tail);
int protocol_receive(int socket, struct protocol_message *untrusted_message, int *fd,
                     struct iovec *tail);

/* The folders to try in turn: `chosen` if it is not empty, or else the system's and the user's.
 * False when there is no folder of that index. */
bool protocol_folder(const char *chosen, int index, char folder[PATH_BYTES]);

int protocol_address(const char *folder, const char *socket_name, struct sockaddr_un *address);

/* Whether `user` may talk to a daemon that `owner` runs: root's and their own, and another's only
 * if that one owns the folder and none but root or the user could have put it there. In /tmp
 * anybody could. */
bool protocol_trusts(const char *folder, uid_t owner, uid_t user);

/* Gives a connected socket of that type, or a negative errno: -EPERM if the daemon's user, which
 * is then in `owner`, is not one to trust. */
int protocol_connect(const char *folder, const char *socket_name, int type, uid_t *owner);
