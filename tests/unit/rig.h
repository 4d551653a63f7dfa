/* A segment with make-believe threads and a clock that the test moves. */
#ifndef UNIT_RIG_H
#define UNIT_RIG_H

#include "core/shm/thread_slot.h"
#include "profile/profile.h"

#define RIG_TICK_NS (4 * NS_PER_MS)

struct rig {
    struct segment segment;
    uint64_t ns;    /* the system clock */
    uint64_t ticks; /* the counter, which a test may bend */
    double ticks_per_ns;
};

struct rig_thread {
    struct rig *rig;
    struct slot *slot;
    uint32_t depth;
    uint64_t tick_ns; /* of the last tick that it has noticed */
    uint64_t words[4 * MAX_DEPTH];
};

/* Names are "n3", "n4" and so on, numbered from NAME_FIRST_FREE. */
void rig_open(struct rig *rig, uint32_t cap_bytes, uint32_t name_count);
void rig_close(struct rig *rig);

void rig_pass(struct rig *rig, uint64_t ns);

void rig_start_thread(struct rig *rig, struct rig_thread *thread, const char *label);
void rig_put(struct rig_thread *thread, uint64_t word);
void rig_enter(struct rig_thread *thread, uint32_t name);
void rig_exit(struct rig_thread *thread);
void rig_call(struct rig_thread *thread, uint32_t name, uint64_t ns);

/* A timed call of a shed name, which stands for that many; and one that is counted, and holds at
 * least one tick. */
void rig_weighted_call(struct rig_thread *thread, uint32_t name, uint64_t ns, uint32_t weight);
void rig_ticked_call(struct rig_thread *thread, uint32_t name, uint64_t ns);

void rig_end_thread(struct rig_thread *thread);

void rig_drain(struct rig *rig);

/* Both drain first. */
struct blob *rig_snapshot(struct rig *rig);
void rig_profile(struct rig *rig, struct profile *profile);

/* A small host with ended threads, open calls and records still in its rings. */
void rig_open_sample(struct rig *rig);

/* The merged path of that spelling, such as "n3/n4"; NULL if there is none. */
const struct stats *rig_path(const struct profile *profile, const char *spelling);

/* With all that is in it. */
int rig_remove_folder(const char *path);

/* A range query's `is_meant` for every process. */
bool rig_means_any(void *context, uint64_t uid, uint64_t pid, const char *name);

/* Seeded by TEST_SEED. */
uint64_t rig_random(uint64_t below);

/* A replay_reader whose context is a rig. */
bool rig_read(void *rig, void *to, uint32_t offset, uint32_t length);

#endif
