/* No scopes. For each line: `h` makes short steps until the next line, and `s` ten of them. `z`
 * makes one that stalls asleep, `c` one that stalls computing, and `l` one that computes until the
 * next line. At the end it prints its steps, and the CPU time of those. */
#include <poll.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))
#define STALL_NS 100000000

enum pace { QUICK, SLEEPS, SPINS, SPINS_UNTIL_LINE };

static volatile unsigned long sink = 2;
static long steps, steps_ns;

static long cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

static int has_line(void)
{
    return poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 0);
}

static KEPT void step(enum pace pace)
{
    long until_ns = pace == SPINS ? cpu_ns() + STALL_NS : 0;
    if (pace == SLEEPS)
        usleep(STALL_NS / 1000);
    do {
        for (int i = 0; i < (pace == QUICK ? 200 : 20000); i++)
            sink = sink * 3 + 1;
    } while (pace == SPINS ? cpu_ns() < until_ns : pace == SPINS_UNTIL_LINE && !has_line());
}

static KEPT void request(int count, enum pace first)
{
    long start_ns = cpu_ns();
    for (int i = 0; i < count; i++)
        step(i ? QUICK : first);
    steps += count;
    steps_ns += cpu_ns() - start_ns;
}

int main(void)
{
    char line[8];
    setvbuf(stdin, NULL, _IONBF, 0);
    while (puts("ready") >= 0 && fflush(stdout) == 0 && fgets(line, sizeof line, stdin)) {
        while (line[0] == 'h' && !has_line())
            request(15000, QUICK);
        if (line[0] == 's')
            request(10, QUICK);
        if (line[0] == 'z' || line[0] == 'c' || line[0] == 'l')
            request(1, line[0] == 'z' ? SLEEPS : line[0] == 'c' ? SPINS : SPINS_UNTIL_LINE);
    }
    return printf("%ld %ld\n", steps, steps_ns) < 0;
}
