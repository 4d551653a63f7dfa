#include "server/history/arrivals.h"

#include "core/format/arrival.h"
#include "core/util/clock.h"
#include "server/history/ledger.h"
#include "util/log.h"

#include <dirent.h>
#include <endian.h>
#include <fcntl.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

#define MOST_USERS 128
/* Whoever may write to a file can fill its file system. Services have folders there anyway, but
 * people's accounts, which start here, must not gain that. */
#define FIRST_LOGIN_UID 1000
#define ARRIVAL_BYTES ((off_t)sizeof(struct arrival))
/* An arrival that comes between our last read and the emptying is lost, which matters if we are
 * killed before its greeting is heard. So a file is emptied only once it has this many. */
#define EMPTIED_AT (MOST_ARRIVALS / 16)

struct user {
    uid_t uid;
    bool is_known;  /* `count` has been taken from the file, which may lag if it refuses writes */
    uint64_t count; /* of the arrivals that have been read */
};

static struct {
    DIR *folder;
    uint64_t pid_namespace;
    struct user users[MOST_USERS];
    uint32_t user_count;
} arrivals;

static int open_file(uid_t user, int flags)
{
    char name[32];
    struct stat status;
    snprintf(name, sizeof name, ARRIVALS_PREFIX "%lu", (unsigned long)user);
    int fd = openat(dirfd(arrivals.folder), name,
                    flags | O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600);
    if (fd < 0 || (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1))
        return fd;
    close(fd);
    return -1;
}

static void let_write(int fd, uid_t user)
{
    const uint32_t none = (uint32_t)ACL_UNDEFINED_ID;
    const struct {
        struct posix_acl_xattr_header header;
        struct posix_acl_xattr_entry entries[5];
    } list = {{htole32(POSIX_ACL_XATTR_VERSION)},
              {{htole16(ACL_USER_OBJ), htole16(ACL_READ | ACL_WRITE), none},
               {htole16(ACL_USER), htole16(ACL_WRITE), htole32(user)},
               {htole16(ACL_GROUP_OBJ), 0, none},
               {htole16(ACL_MASK), htole16(ACL_WRITE), none},
               {htole16(ACL_OTHER), 0, none}}};
    fsetxattr(fd, "system.posix_acl_access", &list, sizeof list, 0);
}

static bool note_read(int fd, uint64_t count)
{
    return pwrite(fd, &(struct arrival){.unix_ms = count}, ARRIVAL_BYTES, 0) == ARRIVAL_BYTES;
}

/* In this order, or after a kill in between all would be read again. */
static void empty(int fd, struct user *user)
{
    let_write(fd, user->uid);
    if (ftruncate(fd, ARRIVAL_BYTES) != 0)
        return;
    user->count = 0;
    note_read(fd, 0);
    fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (MOST_ARRIVALS + 1) * ARRIVAL_BYTES);
}

static void take(uid_t user, const struct arrival *untrusted)
{
    bool is_our_pid = untrusted->pid_namespace == arrivals.pid_namespace &&
                      arrivals.pid_namespace && untrusted->pid <= INT32_MAX;
    struct process_info info = {is_our_pid ? untrusted->pid : 0, user, untrusted->instance,
                                .processes = 1};
    info.started_unix_ns = info.taken_unix_ns =
        min_u64(untrusted->unix_ms, clock_ns(CLOCK_REALTIME) / NS_PER_MS) * NS_PER_MS;
    memcpy(info.name, untrusted->name, LABEL_BYTES - 1);
    if (untrusted->is_withdrawn)
        ledger_withdraw(&info);
    else if (info.instance)
        ledger_expect(&info);
}

static bool read_at(int fd, uint64_t index, struct arrival *untrusted)
{
    return index <= 2 * (uint64_t)MOST_ARRIVALS &&
           pread(fd, untrusted, ARRIVAL_BYTES, (off_t)index * ARRIVAL_BYTES) == ARRIVAL_BYTES;
}

/* The ledger comes first. After a kill in between, it knows those that are read again. */
static void read_file(int fd, struct user *user)
{
    struct arrival untrusted;
    bool is_sound = read_at(fd, 0, &untrusted) && !untrusted.instance;
    uint64_t before = user->is_known || !is_sound ? user->count : untrusted.unix_ms;
    user->is_known = true;
    /* It is past the end after a kill while the file was being emptied. */
    user->count = read_at(fd, before, &untrusted) ? before : 0;
    for (; is_sound && read_at(fd, user->count + 1, &untrusted); user->count++)
        take(user->uid, &untrusted);
    if (!is_sound || user->count >= EMPTIED_AT ||
        (user->count != before && !note_read(fd, user->count)))
        empty(fd, user);
}

static struct user *find_or_add(uid_t uid)
{
    for (uint32_t i = 0; i < arrivals.user_count; i++) {
        if (arrivals.users[i].uid == uid)
            return &arrivals.users[i];
    }
    if (arrivals.user_count == MOST_USERS || (uid >= FIRST_LOGIN_UID && uid != geteuid()))
        return NULL;
    arrivals.users[arrivals.user_count].uid = uid;
    return &arrivals.users[arrivals.user_count++];
}

void arrivals_read(uid_t uid)
{
    struct user *user = arrivals.folder ? find_or_add(uid) : NULL;
    int fd = user ? open_file(uid, O_CREAT) : -1;
    if (fd < 0)
        return;
    read_file(fd, user);
    close(fd);
}

void arrivals_read_all(void)
{
    for (uint32_t i = 0; i < arrivals.user_count; i++)
        arrivals_read(arrivals.users[i].uid);
}

void arrivals_open(const char *folder)
{
    arrivals.folder = opendir(folder);
    arrivals.pid_namespace = arrival_pid_namespace();
    find_or_add(geteuid());
    for (const struct dirent *entry; arrivals.folder && (entry = readdir(arrivals.folder));) {
        if (strncmp(entry->d_name, ARRIVALS_PREFIX, strlen(ARRIVALS_PREFIX)) == 0)
            find_or_add((uid_t)strtoul(entry->d_name + strlen(ARRIVALS_PREFIX), NULL, 10));
    }
    arrivals_read_all();
}

/* The files stay, so that the next daemon knows the users. */
void arrivals_close(void)
{
    if (!arrivals.folder)
        return;
    arrivals_read_all();
    for (uint32_t i = 0; i < arrivals.user_count; i++) {
        int fd = open_file(arrivals.users[i].uid, 0);
        if (fd < 0)
            continue;
        if (ftruncate(fd, 0) != 0)
            log_line("cannot empty a file of arrivals: %s.", strerror(errno));
        close(fd);
    }
    closedir(arrivals.folder);
    memset(&arrivals, 0, sizeof arrivals);
}
