/* One process that is sampled from outside, into a segment of its own. Callers: `attach` and `run`.
 */
#pragma once

#include "core/format/items.h"
#include "core/sampler/sampler.h"
#include "util/blob.h"
#include "util/list.h"

#define ATTACHED_CAP_BYTES (64 * MIB) /* by default */

struct attached_process {
    struct sampler sampler; /* first, so that its address is ours */
    struct list_link link;
    uint64_t still_ns, period_ns; /* when it was last found still, and how often to look */
    struct segment segment;
    int segment_file;
    int socket;            /* to the daemon, or -1 */
    uint32_t greetings;    /* that it has sent there */
    uint32_t kept_modules; /* how many of its modules the results have looked at */
    uint64_t check_due_ns;
    uint64_t lost_seen, swaps_seen;
    uint64_t children_ns;                /* the CPU time of the children that it has waited for */
    uint64_t program_ns, library_due_ns; /* when it began to run this program, as far as we know */
    bool has_roots, samples_itself, reports_itself;
    bool is_spoken_for; /* at the daemon, by another `attach` */
};

struct attach_settings {
    uint32_t hz, cap_bytes;
    void (*on_child)(struct sampler *sampler, struct birth child);
    uint64_t born_ns; /* 0 unless that is known */
};

static inline struct process_info *attached_info(const struct attached_process *process)
{
    return &process->segment.header->info;
}

/* Gives 0, or the negative errno for which it cannot be sampled: -ENOMEM for want of locked memory,
 * and -ENOSPC of address space. */
int attached_open(struct attached_process **opened, pid_t pid, const char *name,
                  struct attach_settings settings);

/* Brings the samples up to date. */
void attached_take(struct attached_process *process, uint64_t now_ns);

void attached_set_rate(struct attached_process *process, uint32_t hz);

/* If so, there is nothing to read. */
bool attached_is_still(struct attached_process *process, uint64_t now_ns);

/* Takes its samples. Gives when to call again, or 0 if the process has ended. */
uint64_t attached_read(struct attached_process *process, uint64_t now_ns);

bool attached_is_alive(const struct attached_process *process);

int attached_snapshot(struct attached_process *process, enum detail detail, struct blob **snapshot);

void attached_close(struct attached_process *process);
