/* Gets a snapshot of a live host that holds every call that has ended so far. Callers: the loop.
 *
 * It asks the host's collector, when it is that host's turn. If no answer comes in 100 ms it copies
 * the segment and replays the rings itself, which is exact if the collector stood still meanwhile.
 * After a second without either, the snapshot is marked stale. */
#pragma once

#include "server/hosts/host.h"

struct waiter {
    struct list_link link;
    enum detail detail; /* the least that will do */
    /* Never called from inside fetch_ask. Both are NULL if there is nothing to show, and last
     * for the call only. */
    void (*done)(struct waiter *waiter, struct blob *snapshot, const struct process_info *info);
};

/* False if memory is out. */
bool fetch_open(struct host *host);

/* For a host that has been dropped. Its descriptors are closed as soon as no worker has them, since
 * thousands may go in one turn of the loop; its memory lasts until the end of that turn. */
void fetch_close(struct host *host);

/* Whether a worker is reading the host. */
bool fetch_is_working(const struct host *host);

void fetch_ask(struct host *host, struct waiter *waiter);

/* Takes `untrusted_fd` over; -1 if the answer had no file. */
void fetch_on_answer(struct host *host, uint32_t serial, int untrusted_fd);

/* For a host that will not answer any more. The first lets others have its turn; the second takes
 * one of its waiters, or gives NULL. */
void fetch_pause(struct host *host);
struct waiter *fetch_take_waiter(struct host *host);
