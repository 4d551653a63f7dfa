/* No scopes; the tests build it for switching. For each line: `s` makes 100 small requests, `h`
 * runs a hot loop until the next line, `w` waits for the next line inside a function, and `f` forks
 * a child that takes over. */
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))
#define WORK(turns)                    \
    for (long i = 0; i < (turns); i++) \
        sink = sink * 3 + 1;

/* Linux 6.3 and later: refuse memory that is both writable and executable. */
#define SET_MEMORY_DENY_WRITE_EXECUTE 65

static volatile unsigned long sink = 2;

static KEPT void item_get(long turns)
{
    WORK(turns)
}

static KEPT void item_put(long turns)
{
    WORK(turns + 1)
}

static KEPT void handle(long gets)
{
    for (long get = 0; get < gets; get++)
        item_get(2 + (long)(sink & 1));
    item_put(gets);
    sink = 2; /* or that would be a tail call, which ends this one first */
}

static KEPT int next_line(void)
{
    char first = 0, byte = 0;
    if (write(STDOUT_FILENO, "ready\n", 6) != 6)
        return 0;
    while (byte != '\n' && read(STDIN_FILENO, &byte, 1) == 1)
        first = (char)(first ? first : byte);
    return first;
}

static KEPT void item_wait(void)
{
    next_line();
    WORK(1 + (long)(sink & 1))
}

int main(int count, char **arguments)
{
    (void)arguments;
    if (count > 1 && prctl(SET_MEMORY_DENY_WRITE_EXECUTE, 1, 0, 0, 0) != 0)
        return 77;
    for (int order; (order = next_line());) {
        for (int i = 0; order == 's' && i < 100; i++)
            handle(count + 1);
        while (order == 'h' && poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 0) == 0)
            handle(100000L * count);
        if (order == 'w')
            item_wait();
        if (order == 'f' && fork())
            return wait(NULL) < 0;
    }
    return 0;
}
