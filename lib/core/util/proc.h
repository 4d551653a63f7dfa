/* Looks at a process through /proc and the kernel, without allocating. A pid of 0 is the caller's.
 * Callers: the runtime, and the sampler. */
#pragma once

#include "core/util/base.h"

#include <sys/types.h>

/* Our threads' names start with this, and a host's do not. */
#define PROC_OWN_THREAD_PREFIX "ringprof:"
#define PROC_NAME_BYTES 64

struct proc_path {
    char text[96];
};

/* /proc/PID/, and then the rest. */
struct proc_path proc_path(pid_t pid, const char *format, ...) PRINTF_LIKE(2, 3);

/* Reads a small file as a string without its last newline. False if it cannot be read. */
bool proc_read_text(const char *path, char *text, size_t bytes);

/* Until `take` gives false. */
void proc_each_line(const char *path, bool (*take)(char *line, void *context), void *context);

struct mapping {
    uint64_t start, end, offset, inode;
    dev_t device;
    bool is_readable, is_code;
    const char *path; /* may be empty, or a word in brackets */
};

void proc_each_mapping(pid_t pid, void (*take)(const struct mapping *mapping, void *context),
                       void *context);

/* The letter that /proc has for a thread, '?' if it cannot be read, and 0 for a thread of ours or
 * one that has ended. */
char proc_thread_state(pid_t pid, uint32_t tid, char name[PROC_NAME_BYTES]);

struct thread_times {
    uint64_t cpu_ns, queued_ns; /* on a processor, and waiting for one */
    uint64_t turns;             /* how often it has got one */
};

/* False, with zeros, if the thread is gone. */
bool proc_thread_times(pid_t pid, uint32_t tid, struct thread_times *times);

/* What follows "NAME:" in the status of one of our own threads, 0 for the calling one, in that
 * base; `otherwise` if that cannot be read. */
uint64_t proc_thread_status(uint32_t tid, const char *name, int base, uint64_t otherwise);

/* A thread's id in its innermost pid namespace. */
uint32_t proc_inner_id(pid_t pid, uint32_t tid);

/* Until `take` gives false. False if the threads cannot be listed. */
bool proc_each_thread(pid_t pid, bool (*take)(uint32_t tid, void *context), void *context);

/* Copies memory that may not be mapped, and gives how many bytes there were. Safe in signal
 * handlers. */
size_t proc_peek(pid_t pid, void *to, uint64_t from, size_t bytes);

/* 0 if that cannot be read. */
uint64_t proc_resident_bytes(pid_t pid);
