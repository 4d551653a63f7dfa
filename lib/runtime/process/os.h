/* System calls and /proc files that libc does not wrap everywhere. Callers: all of the runtime. */
#pragma once

#include "core/format/process_info.h"
#include "core/util/pages.h"
#include "core/util/proc.h"

#include <pthread.h>
#include <sys/types.h>

/* These four are safe in signal handlers, keep errno, and are no cancellation points. */
void os_wait(uint32_t *futex, uint32_t value, uint64_t timeout_ns);
void os_wake(uint32_t *futex);
uint32_t os_tid(void);
bool os_on_signal_stack(void);

bool os_thread_exists(uint32_t tid);

/* As pages_map, and zero again in the child of any fork or clone. */
void *os_map_wiped(size_t bytes);

/* What follows "NAME:" in a thread's status, in that base; `otherwise` if that cannot be read. */
uint64_t os_thread_status(uint32_t tid, const char *name, int base, uint64_t otherwise);

/* Call once before os_spawn, and never in the child of a fork: it takes the loader's lock. */
void os_measure_tls(void);

/* Starts a thread with a small stack and every signal blocked. */
int os_spawn(pthread_t *thread, void *(*run)(void *), void *argument);
void os_name_thread(const char *name);

/* Safe in signal handlers. */
uintptr_t os_executable_header(void);

/* Whether the page of `address` can be read just now. It needs no call that a filter might forbid,
 * and is safe in signal handlers. */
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
