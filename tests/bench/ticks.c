/* ticks COUNT: a control without ringprof. Sleeps 10 ms that many times, and prints during how many
 * of the sleeps the kernel's coarse clock stood still, and how far behind it ever was. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static int64_t read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

int main(int count, char **arguments)
{
    long sleeps = count > 1 ? strtol(arguments[1], NULL, 10) : 10000, still = 0;
    int64_t most_lag_ns = 0;
    for (long i = 0; i < sleeps; i++) {
        int64_t before_ns = read_ns(CLOCK_MONOTONIC_COARSE);
        usleep(10000);
        int64_t now_ns = read_ns(CLOCK_MONOTONIC), after_ns = read_ns(CLOCK_MONOTONIC_COARSE);
        still += after_ns == before_ns;
        if (now_ns - after_ns > most_lag_ns)
            most_lag_ns = now_ns - after_ns;
    }
    printf("the coarse clock stood still during %ld of %ld sleeps, and lagged by up to %.1f ms\n",
           still, sleeps, (double)most_lag_ns / 1e6);
    return 0;
}
