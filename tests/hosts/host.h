/* The program that the system tests profile: `host SCENARIO [ARGUMENT...]`. */
#ifndef HOSTS_HOST_H
#define HOSTS_HOST_H

#include <ringprof/ringprof.h>

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SCENARIO(name)                                        \
    static void scenario_##name(void);                        \
    __attribute__((constructor)) static void add_##name(void) \
    {                                                         \
        host_add(#name, scenario_##name);                     \
    }                                                         \
    static void scenario_##name(void)

#define CHECK(condition) ((condition) ? (void)0 : host_fail(#condition, __FILE__, __LINE__))
#define NOT_INLINED __attribute__((noinline))

void host_add(const char *name, void (*run)(void));
_Noreturn void host_fail(const char *condition, const char *file, int line);

/* The scenario's arguments, from 0. */
const char *text_argument(int index);
long number_argument(int index);

/* Prints a line for the test. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Prints "ready", and waits for a line from the test. False once the test has closed the pipe. */
bool checkpoint(void);

uint64_t now_ns(void);
void spin_ns(uint64_t ns);

/* Enters and leaves a scope of that name. */
void call(const char *name, long times);

/* On arm64, a call that longjmp has left is told from a caller only by a frame that is no larger.
 */
#define LARGE_FRAME() \
    char room[128];   \
    __asm__ __volatile__("" : : "r"(room))

void handle_signal(int number, void (*handler)(int));

pthread_t spawn(void *(*run)(void *), void *argument);

/* Runs `count` threads to their end. Each gets a pointer to its index, a long. */
void run_threads(long count, void *(*run)(void *));

/* Waits for a child, which must exit with 0. */
void reap(pid_t child);

static inline void set_flag(bool *flag)
{
    __atomic_store_n(flag, true, __ATOMIC_SEQ_CST);
}

static inline bool is_set(const bool *flag)
{
    return __atomic_load_n(flag, __ATOMIC_SEQ_CST);
}

#endif
