/* Interns scope names, lock-free and safely in signal handlers. Callers: probes and the
 * collector.
 *
 * The table is private memory, so the child of a fork keeps it. Each name has a gate that its
 * sites read. Gates are wiped by a fork, and a gate of 0 means that the name has yet to be copied
 * into this process's segment. */
#pragma once

#include "runtime/process/session.h"

/* A shed name's call is timed if a random number is below its gate. */
#define GATE_CHANCE_ONE (UINT64_C(1) << (64 - WORD_STACK_SHIFT))

static inline bool names_gate_is_shed(uint64_t gate)
{
    return gate >> WORD_STACK_SHIFT;
}

/* How many calls of a shed name each timed one stands for. */
static inline uint32_t names_gate_weight(uint64_t gate)
{
    uint64_t chance = max_u64(gate >> WORD_STACK_SHIFT, 1);
    return (uint32_t)((GATE_CHANCE_ONE + chance / 2) / chance);
}

struct name_request {
    const char *text;
    size_t length;
    enum name_kind kind;
    uint32_t number;  /* of a numbered scope, plus one */
    bool is_constant; /* may use the room that is kept from names made at run time */
};

/* The name's number, NAME_OTHER when the table is full, or NAME_NONE while profiling is off. */
uint32_t names_intern(const struct name_request *request);

/* A name that is no scope, such as a module's or a thread's, copied into the segment. */
uint32_t names_note(const char *text, size_t length);

/* The value of the name's gate, never 0. */
uint64_t names_gate(uint32_t name);

/* As names_intern. */
uint32_t names_of_site(const struct ringprof_site_ *site);

/* Points a site at its name's gate, and gives the gate's value. */
uint64_t names_bind(struct ringprof_site_ *site);

/* 0 if the site must be bound first. */
static inline uint64_t names_bound_gate(const struct ringprof_site_ *site)
{
    return load_acquire(load_acquire(&site->gate)); /* order(site), order(gate) */
}

static inline uint64_t names_site_gate(struct ringprof_site_ *site)
{
    uint64_t gate = names_bound_gate(site);
    return gate ? gate : names_bind(site);
}

/* As last given to names_shed. */
uint32_t names_period(uint32_t name);

/* Has a numbered scope show another text. */
void names_label(uint32_t name, const char *text);

/* The rest is for the collector, or for the life cycle while there is none. */

/* Sizes the table for a segment. False if it is in use with another size, or cannot be mapped. */
bool names_prepare(uint32_t cap_bytes);
bool names_are_unused(void);

/* Closes every gate, or lets sites find theirs again. */
void names_close(void);
void names_open(void);

uint32_t names_count(void);

/* The text that a scope shows; NULL if no probe has used the name. */
const char *names_scope_text(uint32_t name, size_t *length);

/* False if it was so already. */
bool names_disable(uint32_t name, bool disables);

/* Has each call timed with a chance of one in `period`, or all of them for 0. */
void names_shed(uint32_t name, uint32_t period);
