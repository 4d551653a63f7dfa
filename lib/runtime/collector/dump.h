/* Writes the host's snapshots and text reports. Callers: the collector, after a drain. */
#pragma once

#include "core/format/host_protocol.h"
#include "core/shm/segment.h"

/* What to write: the segment, with open calls counted up to `now_ns`. */
struct dump {
    struct segment *segment;
    uint64_t now_ns;
    bool is_of_crash;
};

/* With no path, writes a snapshot and its text report into the dump folder. */
int dump_snapshot(struct dump dump, const char *path);

/* Writes the `output` setting's file, if there is one and it is this process's to write. */
void dump_at_exit(struct dump dump);

/* How that went: 0 or a negative errno. For any thread, once the collector has ended. */
int dump_exit_error(void);

/* The same, or else a snapshot in the dump folder, of a process that is taken for dead. */
void dump_at_crash(struct dump dump);

/* Removes what that has written, since the process lives on. */
void dump_take_back_crash(void);

/* The seven-column report of the numbered scopes. */
int dump_classic(struct dump dump, const char *path);

/* Gives a sealed file in memory that holds a snapshot, or a negative errno. */
int dump_to_memory(struct dump dump, enum protocol_type content, bool with_stacks);
