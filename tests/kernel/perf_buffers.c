/* A control with no ringprof in it: maps 8 MiB of perf buffers, and reports what still works. */
#include "locked.h"

#include <err.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { DATA_BYTES = 8 << 20 };

int main(void)
{
    struct perf_event_attr event = {.size = sizeof event,
                                    .type = PERF_TYPE_SOFTWARE,
                                    .config = PERF_COUNT_SW_TASK_CLOCK,
                                    .exclude_kernel = 1};
    int fd = (int)syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
    if (fd < 0)
        err(1, "perf_event_open");
    size_t bytes = (size_t)getpagesize() + DATA_BYTES;
    if (mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) == MAP_FAILED)
        err(1, "mapping the perf buffer");
    locked_report();
    return 0;
}
