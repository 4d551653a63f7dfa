/* The list of attached hosts, and sending them commands. Callers: the loop. */
#pragma once

#include "core/format/host_protocol.h"
#include "ingest/ingest.h"
#include "server/hosts/module_store.h"
#include "util/list.h"

#define MAX_HOSTS 4096
/* Its socket, its segment, its process, and an answer. */
#define HOST_DESCRIPTORS 4

struct fetch;

enum host_phase {
    HOST_CONNECTED, /* no greeting yet */
    HOST_ATTACHED,
    HOST_ENDING,  /* it has hung up, and its last snapshot is being made */
    HOST_DROPPED, /* it is off the list, and waits only for a worker that has its descriptors */
};

struct host {
    struct list_link link;
    enum host_phase phase;
    struct identity identity;
    char release[16];
    bool is_refused;         /* it speaks another version */
    bool is_superseded;      /* it has attached again, with all that it had counted */
    bool needs_point;        /* for the history */
    bool was_read;           /* a reply may hold its numbers as those of a live process */
    bool is_lost;            /* it has ended without handing its numbers over */
    bool speaks_for_another; /* it is `ringprof attach` */
    bool said_goodbye, only_stopped;
    int socket, segment, pidfd;
    void *header_page; /* mapped only to wake the futex in it, and never read */
    struct module_list modules;
    uint32_t last_serial;
    struct fetch *fetch;
    /* Closes the connection and keeps nothing. `reason` is logged unless it is NULL. */
    void (*drop)(struct host *host, const char *reason);
    void *connection;
};

extern struct list hosts;
extern uint32_t hosts_count;

/* Gives the question's serial, or 0 if it could not be sent. `fd` goes with it unless it is -1. */
uint32_t host_ask(struct host *host, enum protocol_type type, const char *text, int fd);

/* The collector may miss a wake-up that comes just as it goes to sleep, so repeat it. */
void host_wake(const struct host *host);

void host_close_descriptors(struct host *host);
