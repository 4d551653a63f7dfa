#include "runtime/process/os.h"

#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* musl's headers come without the kernel's. */
#define FUTEX_WAIT_OP 0
#define FUTEX_WAKE_OP 1

#define STACK_BYTES (256 * (size_t)KIB)

static size_t host_tls_bytes;

void os_wait(uint32_t *futex, uint32_t value, uint64_t timeout_ns)
{
    int saved = errno;
    struct timespec timeout = {(time_t)(timeout_ns / NS_PER_S), (long)(timeout_ns % NS_PER_S)};
    syscall(SYS_futex, futex, FUTEX_WAIT_OP, value, &timeout, NULL, 0);
    errno = saved;
}

void os_wake(uint32_t *futex)
{
    int saved = errno;
    syscall(SYS_futex, futex, FUTEX_WAKE_OP, INT32_MAX, NULL, NULL, 0);
    errno = saved;
}

uint32_t os_tid(void)
{
    return (uint32_t)syscall(SYS_gettid);
}

bool os_on_signal_stack(void)
{
    int saved = errno;
    stack_t stack = {0};
    bool on = sigaltstack(NULL, &stack) != 0 || stack.ss_flags & SS_ONSTACK;
    errno = saved;
    return on;
}

bool os_thread_exists(uint32_t tid)
{
    return syscall(SYS_tgkill, getpid(), tid, 0) == 0 || errno != ESRCH;
}

void *os_map(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    /* One huge page would be more than an idle host needs in all. */
    madvise(memory, bytes, MADV_NOHUGEPAGE);
    return memory;
}

void *os_map_wiped(size_t bytes)
{
    void *memory = os_map(bytes);
    if (memory && madvise(memory, bytes, MADV_WIPEONFORK) != 0) {
        munmap(memory, bytes);
        return NULL;
    }
    return memory;
}

bool os_read_text(const char *path, char *text, size_t bytes)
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

uint64_t os_thread_status(uint32_t tid, const char *name, int base, uint64_t otherwise)
{
    char path[64], label[32], status[PATH_BYTES];
    snprintf(path, sizeof path, "/proc/self/task/%u/status", tid);
    int length = snprintf(label, sizeof label, "\n%s:", name);
    const char *line = os_read_text(path, status, sizeof status) ? strstr(status, label) : NULL;
    return line ? strtoull(line + length, NULL, base) : otherwise;
}

static int add_tls(struct dl_phdr_info *object, size_t size, void *sum)
{
    (void)size;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type == PT_TLS)
            *(size_t *)sum += object->dlpi_phdr[i].p_memsz + object->dlpi_phdr[i].p_align;
    }
    return 0;
}

/* glibc takes the host's thread-local variables out of each thread's stack. */
void os_measure_tls(void)
{
    dl_iterate_phdr(add_tls, &host_tls_bytes);
}

int os_spawn(pthread_t *thread, void *(*run)(void *), void *argument)
{
    pthread_attr_t attributes;
    sigset_t all, before;
    int error = pthread_attr_init(&attributes);
    if (error)
        return -error;
    pthread_attr_setstacksize(&attributes, STACK_BYTES + host_tls_bytes);
    sigfillset(&all);
    error = pthread_sigmask(SIG_SETMASK, &all, &before);
    if (!error) {
        error = pthread_create(thread, &attributes, run, argument);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    pthread_attr_destroy(&attributes);
    return -error;
}

void os_name_thread(const char *name)
{
    prctl(PR_SET_NAME, name);
}

/* A stat line is "PID (NAME) STATE ...", and the name may hold anything. */
static char read_state(const char *path, char name[LABEL_BYTES])
{
    char stat[128];
    const char *start = os_read_text(path, stat, sizeof stat) ? strchr(stat, '(') : NULL;
    const char *end = start ? strrchr(start, ')') : NULL;
    name[0] = '\0';
    if (!end || !end[1])
        return '?';
    snprintf(name, LABEL_BYTES, "%.*s", (int)(end - start - 1), start + 1);
    bool is_ours = strncmp(name, OS_THREAD_PREFIX, strlen(OS_THREAD_PREFIX)) == 0;
    return (char)(is_ours || end[2] == 'Z' ? 0 : end[2]);
}

char os_thread_state(uint32_t tid, char name[LABEL_BYTES])
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%u/stat", tid);
    return read_state(path, name);
}

/* Not readdir, which allocates. */
bool os_each_thread(bool (*take)(uint32_t tid, void *context), void *context)
{
    struct entry {
        uint64_t inode, offset;
        uint16_t bytes;
        uint8_t type;
        char name[];
    };
    uint64_t entries[512];
    long length = -1;
    int folder = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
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

/* A thread that has just gone may have started another, so it counts too. */
static bool look_for_host(uint32_t tid, void *has_found)
{
    char name[LABEL_BYTES];
    return !(*(bool *)has_found = os_thread_state(tid, name) != 0);
}

enum host_threads os_host_threads(void)
{
    char name[LABEL_BYTES], state = read_state("/proc/self/stat", name);
    bool has_found = state != 0;
    if (state == '?' || (!has_found && !os_each_thread(look_for_host, &has_found)))
        return HOST_THREADS_UNKNOWN;
    return has_found ? HOST_THREADS_SOME : HOST_THREADS_NONE;
}

bool os_peek(void *to, uintptr_t from, size_t bytes)
{
    int saved = errno;
    long copied = syscall(SYS_process_vm_readv, os_tid(), &(struct iovec){to, bytes}, 1UL,
                          &(struct iovec){(void *)from, bytes}, 1UL, 0UL);
    errno = saved;
    return copied == (long)bytes;
}

/* The kernel reads the set of signals before it finds the request senseless. */
bool os_is_readable(uintptr_t address)
{
    int saved = errno;
    bool is_readable = address >= 4 * KIB &&
                       syscall(SYS_rt_sigprocmask, -1, address & ~(uintptr_t)7, NULL, 8UL) != 0 &&
                       errno == EINVAL;
    errno = saved;
    return is_readable;
}

uintptr_t os_executable_header(void)
{
    return getauxval(AT_PHDR) & ~(getauxval(AT_PAGESZ) - 1);
}

char *os_next_field(char *at)
{
    at += strcspn(at, " ");
    return at + strspn(at, " ");
}

void os_each_mapping(void (*take)(char *line, void *context), void *context)
{
    char text[2 * PATH_BYTES];
    size_t used = 0;
    int fd = open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    for (ssize_t more; (more = read(fd, text + used, sizeof text - used)) > 0;) {
        char *line = text, *end = text + used + more;
        for (char *newline; (newline = memchr(line, '\n', (size_t)(end - line)));) {
            *newline = '\0';
            take(line, context);
            line = newline + 1;
        }
        used = (size_t)(end - line);
        memmove(text, line, used);
    }
    close(fd);
}
