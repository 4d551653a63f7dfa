/* The signal that ends the collector's doze; see session_doze. It is sent to that thread alone,
 * which always blocks it, so it needs no handler. Linux itself never sends it. Callers: the
 * collector. */
#pragma once

#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DOZE_SIGNAL SIGSTKFLT

/* The calling thread gets it whenever that file has news, for as long as it is open or mapped. */
static inline void doze_end_with(int fd)
{
    if (fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, (pid_t)syscall(SYS_gettid)}) ==
            0 &&
        fcntl(fd, F_SETSIG, DOZE_SIGNAL) == 0)
        fcntl(fd, F_SETFL, O_ASYNC | O_NONBLOCK);
}
