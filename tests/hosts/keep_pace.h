/* For the hosts of heap profiles, in C and in C++. They need not be linked with the library. */
#ifndef HOSTS_KEEP_PACE_H
#define HOSTS_KEEP_PACE_H

#include <dlfcn.h>
#include <stdlib.h>

/* With KEEP_PACE, every 32nd round of a loop waits until the collector has taken its samples, as a
 * change of a setting does. So none comes too fast for its stack, whatever the scheduler does. */
static inline void keep_pace(size_t round)
{
    int (*set)(const char *, const char *) = NULL;
    if (round % 32 != 31 || !getenv("KEEP_PACE"))
        return;
    *(void **)&set = dlsym(RTLD_DEFAULT, "ringprof_set");
    if (!set || set("fork", "on") != 0)
        abort();
}

#endif
