#include "cli/attach/family_books.h"

#include <stdlib.h>
#include <unistd.h>

/* The time of ended processes that has been seen, and that no parent has yet been found to have. */
static int64_t seen_ns;

/* It is the sum of the 14th and the 15th field after the name. 0 if the process is gone. */
static uint64_t read_children_ns(const struct attached_process *process)
{
    char line[512];
    char *at =
        proc_read_text(proc_path(process->sampler.target.pid, "stat").text, line, sizeof line)
            ? strrchr(line, ')')
            : NULL;
    for (int field = 0; at && field < 14; field++)
        at = strchr(at + 1, ' ');
    uint64_t ticks = at ? strtoull(at, &at, 10) : 0;
    ticks += at ? strtoull(at, NULL, 10) : 0;
    return ticks * (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
}

static int64_t all_ns(const struct attached_process *process)
{
    return (int64_t)(process->sampler.cpu_ns + process->children_ns);
}

void family_books_open(struct attached_process *process, bool is_new)
{
    if (is_new)
        attached_info(process)->cpu_ns += process->sampler.cpu_ns;
    else
        process->children_ns = read_children_ns(process);
}

void family_books_close(struct attached_process *process)
{
    seen_ns += all_ns(process);
}

void family_books_review(struct attached_process *process, const struct list *all)
{
    int64_t rise_ns = (int64_t)excess_u64(read_children_ns(process), process->children_ns),
            known_ns = seen_ns;
    if (!rise_ns)
        return;
    /* It may have waited for one of which we have yet to hear that it has ended. */
    LIST_EACH (struct attached_process, other, all)
        known_ns += sampler_count_cpu(&other->sampler) ? 0 : all_ns(other);
    known_ns = known_ns < 0 ? 0 : known_ns < rise_ns ? known_ns : rise_ns;
    seen_ns -= known_ns;
    process->children_ns += (uint64_t)rise_ns;
    attached_info(process)->cpu_ns +=
        process->sampler.threads.hz ? (uint64_t)(rise_ns - known_ns) : 0;
}
