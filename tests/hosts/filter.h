#ifndef HOSTS_FILTER_H
#define HOSTS_FILTER_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel's structs and numbers, since musl's headers come without them. */
enum { FILTER_ALL_THREADS = 1, FILTER_WITH_LISTENER = 8 };
enum { FILTER_LOAD = 0x20, FILTER_IF_EQUAL = 0x15, FILTER_GIVE = 0x06, FILTER_ALLOW = 0x7fff0000 };
#define FILTER_RECEIVE 0xc0502100UL
#define FILTER_ANSWER 0xc0182101UL

struct filter_step {
    uint16_t code;
    uint8_t if_so, if_not;
    uint32_t value;
};

/* Gives what the kernel does. */
static inline int filter_load(struct filter_step *steps, unsigned short count, unsigned flags)
{
    struct {
        unsigned short count;
        struct filter_step *steps;
    } filter = {count, steps};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ? -1
                                                  : (int)syscall(SYS_seccomp, 1, flags, &filter);
}

/* Makes that call block until filter_let_through is given the descriptor that this returns. */
static inline int filter_hold_up(uint32_t number)
{
    struct filter_step steps[] = {{FILTER_LOAD, 0, 0, 0},
                                  {FILTER_IF_EQUAL, 0, 1, number},
                                  {FILTER_GIVE, 0, 0, 0x7fc00000},
                                  {FILTER_GIVE, 0, 0, FILTER_ALLOW}};
    return filter_load(steps, sizeof steps / sizeof *steps, FILTER_WITH_LISTENER);
}

/* The call returns 0. */
static inline bool filter_let_through(int listener)
{
    uint64_t call[10] = {0}, answer[3] = {0};
    if (syscall(SYS_ioctl, listener, FILTER_RECEIVE, call) != 0)
        return false;
    answer[0] = call[0];
    return syscall(SYS_ioctl, listener, FILTER_ANSWER, answer) == 0;
}

/* Kills the process for each call that `names` holds. "writable_code" is an mprotect that would
 * make some. */
static inline bool filter_install(const char *names, unsigned flags)
{
    static const struct {
        const char *name;
        uint32_t number;
    } calls[] = {{"perf_event_open", SYS_perf_event_open},
                 {"process_vm_readv", SYS_process_vm_readv},
                 {"timer_create", SYS_timer_create},
                 {"sched_setscheduler", SYS_sched_setscheduler},
                 {"rt_tgsigqueueinfo", SYS_rt_tgsigqueueinfo},
                 {"wait4", SYS_wait4},
                 {"clock_gettime", SYS_clock_gettime},
                 {"openat", SYS_openat},
                 {"fork", SYS_clone},
                 {"clone3", 435}};
    struct filter_step steps[28] = {{FILTER_LOAD, 0, 0, 0}};
    unsigned short count = 1;
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        if (!strstr(names, calls[i].name))
            continue;
        steps[count++] = (struct filter_step){FILTER_IF_EQUAL, 0, 1, calls[i].number};
        steps[count++] = (struct filter_step){FILTER_GIVE, 0, 0, 0x80000000};
    }
    if (strstr(names, "writable_code")) {
        steps[count++] = (struct filter_step){FILTER_IF_EQUAL, 0, 3, SYS_mprotect};
        steps[count++] = (struct filter_step){FILTER_LOAD, 0, 0, 32}; /* the third argument */
        steps[count++] = (struct filter_step){FILTER_IF_EQUAL, 0, 1, 7};
        steps[count++] = (struct filter_step){FILTER_GIVE, 0, 0, 0x80000000};
    }
    steps[count++] = (struct filter_step){FILTER_GIVE, 0, 0, FILTER_ALLOW};
    return filter_load(steps, count, flags) == 0;
}

#endif
