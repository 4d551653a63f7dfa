#include <ringprof/ringprof.h>
#include <unistd.h>

static void handle(int request)
{
    RINGPROF_SCOPE("request"); /* timed until the block is left */
    usleep(1000);
    if (request % 10 == 0) {
        RINGPROF_SCOPE("flush");
        usleep(5000);
    }
}

int main(void)
{
    for (int request = 0; request < 100; request++)
        handle(request);
}
