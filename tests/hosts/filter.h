#ifndef HOSTS_FILTER_H
#define HOSTS_FILTER_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FILTER_ALL_THREADS 1

/* The kernel's structs and numbers, since musl's headers come without them. */
struct filter_step {
    uint16_t code;
    uint8_t if_so, if_not;
    uint32_t value;
};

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
                 {"wait4", SYS_wait4},
                 {"openat", SYS_openat},
                 {"fork", SYS_clone}};
    const uint16_t load = 0x20, jump_if_equal = 0x15, give = 0x06;
    struct filter_step steps[24] = {{load, 0, 0, 0}};
    unsigned short count = 1;
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        if (!strstr(names, calls[i].name))
            continue;
        steps[count++] = (struct filter_step){jump_if_equal, 0, 1, calls[i].number};
        steps[count++] = (struct filter_step){give, 0, 0, 0x80000000};
    }
    if (strstr(names, "writable_code")) {
        steps[count++] = (struct filter_step){jump_if_equal, 0, 3, SYS_mprotect};
        steps[count++] = (struct filter_step){load, 0, 0, 32}; /* the third argument */
        steps[count++] = (struct filter_step){jump_if_equal, 0, 1, 7};
        steps[count++] = (struct filter_step){give, 0, 0, 0x80000000};
    }
    steps[count++] = (struct filter_step){give, 0, 0, 0x7fff0000};
    struct {
        unsigned short count;
        struct filter_step *steps;
    } filter = {count, steps};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           syscall(SYS_seccomp, 1, flags, &filter) == 0;
}

#endif
