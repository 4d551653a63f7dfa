/* System calls and /proc files that libc does not wrap everywhere. Callers: all of the runtime. */
#pragma once

#include "core/format/process_info.h"
#include "core/util/pages.h"
#include "core/util/proc.h"

#include <pthread.h>
#include <ringprof/probe.h>
#include <sys/types.h>

/* Set while we call a function of libc that interpose/ stands in for, which then only passes it on.
 */
extern RINGPROF_TLS_ bool os_is_own_call;

/* These four are safe in signal handlers, keep errno, and are no cancellation points. */
void os_wait(uint32_t *futex, uint32_t value, uint64_t timeout_ns);
void os_wake(uint32_t *futex);
uint32_t os_tid(void);
bool os_on_signal_stack(void);

bool os_thread_exists(uint32_t tid);

/* As pages_map, and zero again in the child of any fork or clone. */
void *os_map_wiped(size_t bytes);

/* Call once before os_spawn, and never in the child of a fork: it takes the loader's lock. */
void os_measure_tls(void);

/* Starts a thread with a small stack and every signal blocked. */
int os_spawn(pthread_t *thread, void *(*run)(void *), void *argument);
void os_name_thread(const char *name);

/* On a thread of os_spawn, before the next is of use. */
void os_find_stack_bounds(void);

/* From `sp` to the top of the calling thread's own stack; or 0 on another, such as a coroutine's,
 * whose end is not known. Safe in signal handlers. */
uintptr_t os_own_stack_bytes(uintptr_t sp);

/* Safe in signal handlers. */
uintptr_t os_executable_header(void);

/* Whether the page of `address` can be read just now. It needs no call that a filter might forbid,
 * and is safe in signal handlers. Like any read, it grows the main thread's stack down to there. */
bool os_is_readable(uintptr_t address);

/* The same, but without asking if `known`, which has been read, lies on that page. */
static inline bool os_may_read(const void *address, const void *known)
{
    return likely(((uintptr_t)address ^ (uintptr_t)known) < 4 * KIB) ||
           os_is_readable((uintptr_t)address);
}

enum host_threads { HOST_THREADS_UNKNOWN, HOST_THREADS_SOME, HOST_THREADS_NONE };

/* Whether any thread of the host's own is left. */
enum host_threads os_host_threads(void);
