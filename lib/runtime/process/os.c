#include "runtime/process/os.h"

#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* musl's headers come without the kernel's. */
#define FUTEX_WAIT_OP 0
#define FUTEX_WAKE_OP 1

#define STACK_BYTES (256 * (size_t)KIB)

/* No C library's descriptor of a thread is larger. */
#define DESCRIPTOR_WORDS 512
#define LARGEST_STACK_BYTES (16 * (uintptr_t)MIB)

RINGPROF_TLS_ bool os_is_own_call;
static size_t host_tls_bytes;
static uint32_t stack_word; /* where a descriptor has its stack's start and then its size, or 0 */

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

void *os_map_wiped(size_t bytes)
{
    void *memory = pages_map(bytes);
    if (memory && madvise(memory, bytes, MADV_WIPEONFORK) != 0) {
        munmap(memory, bytes);
        return NULL;
    }
    return memory;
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
        os_is_own_call = true;
        error = pthread_create(thread, &attributes, run, argument);
        os_is_own_call = false;
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    pthread_attr_destroy(&attributes);
    return -error;
}

static bool stack_holds(const uintptr_t stack[2], uintptr_t address)
{
    return stack[0] && address - stack[0] < stack[1];
}

/* pthread_getattr_np allocates and takes a lock. But glibc and musl both keep the bounds in the
 * thread's descriptor, where ours can be told by their values. */
__attribute__((no_sanitize("address", "thread"))) void os_find_stack_bounds(void)
{
    const uintptr_t *words = (const uintptr_t *)pthread_self();
    for (uint32_t i = 1; !stack_word && i < DESCRIPTOR_WORDS && os_may_read(words + i + 1, words);
         i++) {
        if (stack_holds(words + i, (uintptr_t)__builtin_frame_address(0)) &&
            words[i] % (4 * KIB) == 0 && words[i + 1] - STACK_BYTES < LARGEST_STACK_BYTES)
            store_relaxed(&stack_word, i);
    }
}

/* The kernel maps nothing that near to the main thread's stack. */
__attribute__((no_sanitize("address", "thread"))) uintptr_t os_own_stack_bytes(uintptr_t sp)
{
    const uintptr_t *words = (const uintptr_t *)pthread_self();
    uintptr_t main_bytes = getauxval(AT_RANDOM) - sp;
    uint32_t at = load_relaxed(&stack_word);
    if (main_bytes < LARGEST_STACK_BYTES)
        return main_bytes;
    return at && stack_holds(words + at, sp) ? excess_u64((uintptr_t)words, sp) : 0;
}

void os_name_thread(const char *name)
{
    prctl(PR_SET_NAME, name);
}

/* A thread that has just gone may have started another, so it counts too. */
static bool look_for_host(uint32_t tid, void *has_found)
{
    char name[PROC_NAME_BYTES];
    return !(*(bool *)has_found = proc_thread_state(0, tid, name) != 0);
}

enum host_threads os_host_threads(void)
{
    char name[PROC_NAME_BYTES], state = proc_thread_state(0, (uint32_t)getpid(), name);
    bool has_found = state != 0;
    if (state == '?' || (!has_found && !proc_each_thread(0, look_for_host, &has_found)))
        return HOST_THREADS_UNKNOWN;
    return has_found ? HOST_THREADS_SOME : HOST_THREADS_NONE;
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
