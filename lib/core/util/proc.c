#include "core/util/proc.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

struct proc_path proc_path(pid_t pid, const char *format, ...)
{
    struct proc_path path;
    size_t length = (size_t)(pid ? snprintf(path.text, sizeof path.text, "/proc/%ld/", (long)pid)
                                 : snprintf(path.text, sizeof path.text, "/proc/self/"));
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text + length, sizeof path.text - length, format, arguments);
    va_end(arguments);
    return path;
}

bool proc_read_text(const char *path, char *text, size_t bytes)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t length = read(fd, text, bytes - 1);
    close(fd);
    if (length <= 0)
        return false;
    text[length - (text[length - 1] == '\n')] = '\0';
    return true;
}

void proc_each_line(const char *path, bool (*take)(char *line, void *context), void *context)
{
    char text[2 * PATH_BYTES];
    size_t used = 0;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool goes_on = fd >= 0;
    for (ssize_t more; goes_on && (more = read(fd, text + used, sizeof text - used)) > 0;) {
        char *line = text, *end = text + used + more;
        for (char *newline; goes_on && (newline = memchr(line, '\n', (size_t)(end - line)));) {
            *newline = '\0';
            goes_on = take(line, context);
            line = newline + 1;
        }
        used = (size_t)(end - line);
        memmove(text, line, used);
    }
    if (fd >= 0)
        close(fd);
}

struct mapping_taker {
    void (*take)(const struct mapping *mapping, void *context);
    void *context;
};

/* Also passes the one character that follows it. */
static uint64_t take_number(char **at, int base)
{
    uint64_t number = strtoull(*at, at, base);
    *at += **at != '\0';
    return number;
}

/* START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH */
static bool parse_mapping(char *at, void *context)
{
    const struct mapping_taker *taker = context;
    struct mapping mapping = {take_number(&at, 16)};
    mapping.end = take_number(&at, 16);
    if (strnlen(at, 4) < 4)
        return true;
    mapping.is_readable = at[0] == 'r';
    mapping.is_code = at[2] == 'x';
    at += 4;
    mapping.offset = take_number(&at, 16);
    unsigned major = (unsigned)take_number(&at, 16), minor = (unsigned)take_number(&at, 16);
    mapping.device = makedev(major, minor);
    mapping.inode = take_number(&at, 10);
    mapping.path = at + strspn(at, " ");
    taker->take(&mapping, taker->context);
    return true;
}

void proc_each_mapping(pid_t pid, void (*take)(const struct mapping *mapping, void *context),
                       void *context)
{
    /* The process's own list is empty once its main thread has left. */
    proc_each_line(pid ? proc_path(pid, "maps").text : "/proc/thread-self/maps", parse_mapping,
                   &(struct mapping_taker){take, context});
}

/* A stat line is "PID (NAME) STATE ...", and the name may hold anything. */
char proc_thread_state(pid_t pid, uint32_t tid, char name[PROC_NAME_BYTES])
{
    char stat[128];
    bool is_read = proc_read_text(proc_path(pid, "task/%u/stat", tid).text, stat, sizeof stat);
    const char *start = is_read ? strchr(stat, '(') : NULL,
               *end = start ? strrchr(start, ')') : NULL;
    name[0] = '\0';
    if (!end || !end[1])
        return '?';
    snprintf(name, PROC_NAME_BYTES, "%.*s", (int)(end - start - 1), start + 1);
    bool is_ours = strncmp(name, PROC_OWN_THREAD_PREFIX, strlen(PROC_OWN_THREAD_PREFIX)) == 0;
    return (char)(is_ours || end[2] == 'Z' ? 0 : end[2]);
}

bool proc_thread_times(pid_t pid, uint32_t tid, struct thread_times *times)
{
    char text[80] = "", *rest;
    bool is_read = proc_read_text(proc_path(pid, "task/%u/schedstat", tid).text, text, sizeof text);
    times->cpu_ns = strtoull(text, &rest, 10);
    times->queued_ns = strtoull(rest, &rest, 10);
    times->turns = strtoull(rest, NULL, 10);
    return is_read;
}

uint64_t proc_thread_status(uint32_t tid, const char *name, int base, uint64_t otherwise)
{
    char label[32], status[PATH_BYTES];
    struct proc_path path =
        tid ? proc_path(0, "task/%u/status", tid) : (struct proc_path){"/proc/thread-self/status"};
    int length = snprintf(label, sizeof label, "\n%s:", name);
    const char *line =
        proc_read_text(path.text, status, sizeof status) ? strstr(status, label) : NULL;
    return line ? strtoull(line + length, NULL, base) : otherwise;
}

/* The kernel lists the id in each namespace, the thread's own last. */
static bool take_inner_id(char *line, void *id)
{
    if (strncmp(line, "NSpid:\t", strlen("NSpid:\t")) != 0)
        return true;
    *(uint32_t *)id = (uint32_t)strtoul(strrchr(line, '\t'), NULL, 10);
    return false;
}

uint32_t proc_inner_id(pid_t pid, uint32_t tid)
{
    uint32_t id = tid;
    proc_each_line(proc_path(pid, "task/%u/status", tid).text, take_inner_id, &id);
    return id;
}

/* Not readdir, which allocates. */
bool proc_each_thread(pid_t pid, bool (*take)(uint32_t tid, void *context), void *context)
{
    struct entry {
        uint64_t inode, offset;
        uint16_t bytes;
        uint8_t type;
        char name[];
    };
    uint64_t entries[512];
    long length = -1;
    int folder = open(proc_path(pid, "task").text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool goes_on = folder >= 0;
    while (goes_on && (length = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0) {
        const struct entry *entry;
        for (long at = 0; at < length && goes_on; at += entry->bytes) {
            entry = (const struct entry *)&entries[at / 8];
            goes_on =
                entry->name[0] == '.' || take((uint32_t)strtoul(entry->name, NULL, 10), context);
        }
    }
    if (folder >= 0)
        close(folder);
    return length >= 0;
}

size_t proc_peek(pid_t pid, void *to, uint64_t from, size_t bytes)
{
    int saved = errno;
    long copied =
        syscall(SYS_process_vm_readv, pid ? pid : syscall(SYS_gettid), &(struct iovec){to, bytes},
                1UL, &(struct iovec){(void *)(uintptr_t)from, bytes}, 1UL, 0UL);
    errno = saved;
    return copied > 0 ? (size_t)copied : 0;
}

/* Its second number is pages. The process's own file is empty once its main thread has left. */
uint64_t proc_resident_bytes(pid_t pid)
{
    char text[128];
    const char *second =
        proc_read_text(pid ? proc_path(pid, "statm").text : "/proc/thread-self/statm", text,
                       sizeof text)
            ? strchr(text, ' ')
            : NULL;
    return second ? strtoull(second, NULL, 10) * getauxval(AT_PAGESZ) : 0;
}
