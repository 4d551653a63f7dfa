/* The hosts that are attached: their connections, from the greeting to the hang-up. */
#pragma once

#include "core/link.h"
#include "server/capture.h"
#include "server/folder.h"
#include "server/listener.h"
#include "server/task.h"

#define MAX_HOSTS 4096
/* Its socket, its segment, its process, and an answer. */
#define HOST_DESCRIPTORS 4

enum host_phase {
    HOST_CONNECTED, /* no greeting yet */
    HOST_ATTACHED,
    HOST_ENDING,  /* it has hung up, and its last snapshot is being made */
    HOST_DROPPED, /* it waits only for a worker that has its descriptors */
};

/* reading.c's part of a host. */
struct reading {
    struct list current, next; /* of waiters */
    struct ticket turn;
    enum detail detail;
    uint64_t started_ms, replay_due_ms;
    uint32_t serial; /* of the question that has no answer yet, or 0 */
    bool is_fresh;   /* that question was sent for the current waiters */
    int answer;      /* a file that has come and has not been read, or -1 */
    int being_read;  /* the file that the worker has, or -1 while it replays */
};

struct host {
    struct list_link link;
    enum host_phase phase;
    struct stamp stamp;
    char release[16];
    bool is_refused;    /* it speaks another version */
    bool is_superseded; /* it has attached again, with all that it had counted */
    bool needs_point;   /* for the history */
    bool was_read;      /* a reply may hold its numbers as those of a live process */
    bool said_goodbye, only_stopped;
    int socket, segment, watch;
    void *header_page; /* mapped only to wake the futex in it, and never read */
    uint32_t last_serial;
    uint64_t hung_up_ms;
    struct capture parting; /* what came with its goodbye */
    struct reading reading;

    uv_poll_t poll;
    uv_timer_t timer;
    int open_handles;

    /* One job at a time, which owns these while it runs. */
    bool is_working;
    struct task task;
    struct capture capture;
    struct blob *last_facts;
    int error;
};

extern struct list hosts;

void hosts_start(const struct folder *folder, bool (*make_room)(bool at_any_cost));

/* Takes in every greeting that has been sent so far. */
void hosts_catch_up(void);

uint32_t hosts_count(void);

/* Lets go of every host, once those that have hung up have their last snapshots. */
void hosts_stop(void);

/* Gives the question's serial, or 0 if it could not be sent. `fd` goes with it unless it is -1. */
uint32_t host_ask(struct host *host, enum link_type type, const char *text, int fd);

/* The collector may miss a wake-up that comes just as it goes to sleep, so repeat it. */
void host_wake(const struct host *host);

/* Starts its one job. Both get the host. */
void host_work(struct host *host, void (*run)(void *host), void (*finish)(void *host));

/* Closes the connection and keeps nothing. `reason` is logged unless it is NULL. */
void host_drop(struct host *host, const char *reason);
