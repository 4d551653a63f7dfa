/* Makes up for what sampling needs and qemu's user mode lacks, by taking the place of some of
 * libc's functions. It has no process_vm_readv and no vDSO, puts a mark on timers' ids that their
 * signals lack, and shows the emulated program's mappings only under /proc/self. */
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define TIMER_MARK 0x0caf0000
#define PAGE_BYTES 4096

static long (*real_syscall)(long number, ...);

/* Through a pipe, so that a bad address is an error and no fault. */
static long peek(const struct iovec *to, const struct iovec *from)
{
    int ends[2];
    size_t done = 0;
    if (pipe(ends) != 0)
        return -1;
    while (done < from->iov_len) {
        const char *at = (char *)from->iov_base + done;
        size_t bytes = PAGE_BYTES - (size_t)at % PAGE_BYTES;
        bytes = bytes < from->iov_len - done ? bytes : from->iov_len - done;
        if (write(ends[1], at, bytes) < 0 || read(ends[0], (char *)to->iov_base + done, bytes) < 0)
            break;
        done += bytes;
    }
    close(ends[0]);
    close(ends[1]);
    return done ? (long)done : -1;
}

long syscall(long number, ...) /* NOLINT(readability-inconsistent-declaration-parameter-name) */
{
    long a[6];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++)
        a[i] = va_arg(arguments, long);
    va_end(arguments);
    if (!real_syscall)
        *(void **)&real_syscall = dlsym(RTLD_NEXT, "syscall");
    if (number == SYS_process_vm_readv)
        return peek((void *)a[1], (void *)a[3]);
    a[0] |= number == SYS_timer_settime || number == SYS_timer_delete ? TIMER_MARK : 0;
    long result = real_syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
    if (number == SYS_timer_create && result == 0)
        *(int *)a[2] &= ~TIMER_MARK;
    return result;
}

int open(const char *path, int flags, ...) /* NOLINT(readability-inconsistent-declaration-*) */
{
    path = strcmp(path, "/proc/thread-self/maps") == 0 ? "/proc/self/maps" : path;
    return openat(AT_FDCWD, path, flags, 0600);
}

#if defined(__aarch64__)
#define HAS_RESTORER 0x04000000

/* As in the vDSO, where it has no table either. */
void return_from_signal(void);
__asm__(".text; nop; .globl return_from_signal; return_from_signal: mov x8, #139; svc #0");

sighandler_t signal(int number, sighandler_t handler)
{
    struct sigaction before, action = {.sa_handler = handler,
                                       .sa_flags = HAS_RESTORER | SA_RESTART,
                                       .sa_restorer = return_from_signal};
    return sigaction(number, &action, &before) == 0 ? before.sa_handler : SIG_ERR;
}
#endif
