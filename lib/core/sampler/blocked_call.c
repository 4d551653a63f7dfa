#include "core/sampler/blocked_call.h"

#include "core/sampler/lock_wait.h"
#include "core/util/proc.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

struct known_call {
    int16_t number;
    uint8_t wait;
    bool has_descriptor; /* as its first argument */
    char name[WAIT_CALL_BYTES];
};

/* clang-format off */
#define ON_FILE(name) {SYS_##name, WAIT_IO, true, #name}
#define CALL(name, wait) {SYS_##name, wait, false, #name}
static const struct known_call known_calls[] = {
    ON_FILE(read), ON_FILE(write), ON_FILE(readv), ON_FILE(writev), ON_FILE(pread64),
    ON_FILE(pwrite64), ON_FILE(preadv), ON_FILE(pwritev), ON_FILE(preadv2), ON_FILE(pwritev2),
    ON_FILE(recvfrom), ON_FILE(recvmsg), ON_FILE(recvmmsg), ON_FILE(sendto), ON_FILE(sendmsg),
    ON_FILE(sendmmsg), ON_FILE(accept), ON_FILE(accept4), ON_FILE(connect), ON_FILE(fsync),
    ON_FILE(fdatasync), ON_FILE(sync_file_range), ON_FILE(syncfs), ON_FILE(fallocate),
    ON_FILE(ftruncate), ON_FILE(sendfile), ON_FILE(splice), ON_FILE(copy_file_range),
    ON_FILE(flock), ON_FILE(fcntl), ON_FILE(ioctl), ON_FILE(getdents64),
    CALL(close, WAIT_IO), CALL(openat, WAIT_IO), CALL(renameat, WAIT_IO), CALL(unlinkat, WAIT_IO),
    CALL(newfstatat, WAIT_IO), CALL(msync, WAIT_IO), CALL(sync, WAIT_IO),
    CALL(io_getevents, WAIT_IO), CALL(nanosleep, WAIT_SLEEP), CALL(clock_nanosleep, WAIT_SLEEP),
    CALL(ppoll, WAIT_POLL), CALL(pselect6, WAIT_POLL), CALL(epoll_pwait, WAIT_POLL),
    CALL(futex, WAIT_OTHER), CALL(wait4, WAIT_OTHER), CALL(waitid, WAIT_OTHER),
    CALL(rt_sigtimedwait, WAIT_OTHER), CALL(rt_sigsuspend, WAIT_OTHER), CALL(semop, WAIT_OTHER),
    CALL(semtimedop, WAIT_OTHER), CALL(msgrcv, WAIT_OTHER), CALL(restart_syscall, WAIT_OTHER),
    CALL(mmap, WAIT_OTHER), CALL(munmap, WAIT_OTHER), CALL(mprotect, WAIT_OTHER),
    CALL(madvise, WAIT_OTHER), CALL(clone, WAIT_OTHER),
    /* These are the same everywhere, and newer than some C libraries. */
    {426, WAIT_POLL, false, "io_uring_enter"}, {441, WAIT_POLL, false, "epoll_pwait2"},
#if defined(__x86_64__)
    CALL(poll, WAIT_POLL), CALL(select, WAIT_POLL), CALL(epoll_wait, WAIT_POLL),
    CALL(pause, WAIT_SLEEP), CALL(open, WAIT_IO), CALL(rename, WAIT_IO), CALL(unlink, WAIT_IO),
    CALL(stat, WAIT_IO), CALL(vfork, WAIT_OTHER),
#endif
};
/* clang-format on */

/* The line is "running"; or the number, six arguments unless that is negative, the sp and the pc.
 */
enum thread_state blocked_call_read(const struct target *target, uint32_t tid,
                                    struct blocked_call *call)
{
    char text[256], *at = text;
    errno = target->is_unreadable ? EPERM : 0;
    if (errno ||
        !proc_read_text(proc_path(target->pid, "task/%u/syscall", tid).text, text, sizeof text))
        return errno == EACCES || errno == EPERM ? THREAD_FORBIDDEN : THREAD_GONE;
    if (text[0] == 'r')
        return THREAD_RUNNING;
    *call = (struct blocked_call){strtol(at, &at, 10)};
    for (size_t i = 0; i < COUNT_OF(call->arguments) && call->number >= 0; i++)
        call->arguments[i] = strtoull(at, &at, 16);
    call->sp = strtoull(at, &at, 16);
    call->pc = strtoull(at, &at, 16);
    return call->pc ? THREAD_BLOCKED : THREAD_GONE;
}

struct id_search {
    pid_t pid;
    uint32_t inner, found;
};

static bool try_thread(uint32_t tid, void *context)
{
    struct id_search *search = context;
    search->found = proc_inner_id(search->pid, tid) == search->inner ? tid : 0;
    return !search->found;
}

/* 0 unless that is a thread of the process. */
static uint32_t find_holder(pid_t pid, uint32_t *last_holder, uint32_t inner)
{
    char name[PROC_NAME_BYTES];
    struct id_search search = {pid, inner};
    if (!inner || !last_holder)
        return inner && proc_thread_state(pid, inner, name) > '?' ? inner : 0;
    if (try_thread(*last_holder, &search))
        proc_each_thread(pid, try_thread, &search);
    return *last_holder = search.found;
}

void blocked_call_describe(const struct target *target, uint32_t *last_holder,
                           const struct blocked_call *call, struct thread_stack *stack)
{
    const struct known_call *known = known_calls;
    while (known < known_calls + COUNT_OF(known_calls) && known->number != call->number)
        known++;
    stack->is.wait = WAIT_OTHER;
    if (known == known_calls + COUNT_OF(known_calls)) {
        if (call->number >= 0)
            snprintf(stack->call, sizeof stack->call, "%" PRId64, call->number);
        return;
    }
    stack->is.wait = known->wait;
    memcpy(stack->call, known->name, sizeof stack->call);
    struct proc_path link =
        proc_path(target->pid, "task/%u/fd/%d", (unsigned)stack->is.tid, (int)call->arguments[0]);
    ssize_t length =
        known->has_descriptor ? readlink(link.text, stack->path, sizeof stack->path) : 0;
    if (length == (ssize_t)sizeof stack->path)
        memcpy(stack->path + sizeof stack->path - sizeof "...", "...", sizeof "...");
    if (call->number != SYS_futex)
        return;
    struct lock_wait wait = lock_wait_of(target, call->arguments, call->sp);
    stack->is.holder_tid = find_holder(target->pid, last_holder, wait.holder);
    stack->is.wait = wait.kind;
    stack->is.flags |=
        (call->arguments[3] ? STACK_TIMED : 0) | (wait.is_refused ? STACK_REFUSED : 0);
}
