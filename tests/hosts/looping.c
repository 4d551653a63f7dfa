/* No scopes, and a loop that never returns. For each line, `s` makes 100 requests, and `h` makes
 * them until the next line. Three quarters of a request's time are in `heavy`, through many calls.
 */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

static volatile unsigned long sink = 2;

static KEPT void step(void)
{
    for (int i = 0; i < 10; i++)
        sink = sink * 3 + 1;
}

#define STEPS(name, count)                \
    static KEPT void name(void)           \
    {                                     \
        for (int i = 0; i < (count); i++) \
            step();                       \
        sink = 2;                         \
    }
STEPS(heavy, 300)
STEPS(light, 100)

static KEPT void request(void)
{
    heavy();
    light();
    sink = 2;
}

static KEPT int await_work(void)
{
    char line[2];
    if (write(STDOUT_FILENO, "ready\n", 6) != 6 || read(STDIN_FILENO, line, 2) <= 0)
        exit(0);
    return line[0];
}

static KEPT _Noreturn void loop(void)
{
    for (;;) {
        int order = await_work();
        do {
            for (int i = 0; order != '\n' && i < 100; i++)
                request();
        } while (order == 'h' && poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 0) == 0);
    }
}

int main(void)
{
    loop();
}
