#include "rig.h"
#include "core/aggregate/call_tree.h"
#include "core/aggregate/drain.h"
#include "core/aggregate/invariants.h"
#include "core/aggregate/sample_tree.h"
#include "core/aggregate/serialize.h"
#include "core/aggregate/thread_exit.h"
#include "core/format/snapshot.h"
#include "core/shm/ring.h"
#include "core/shm/span_table.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STACK_TOP (8 * (uintptr_t)MIB)

static void require(bool condition)
{
    if (!condition)
        abort();
}

static struct clock_pair now(const struct rig *rig)
{
    return (struct clock_pair){rig->ticks, rig->ns};
}

void rig_open(struct rig *rig, uint32_t cap_bytes, uint32_t name_count)
{
    *rig = (struct rig){.ns = NS_PER_S, .ticks = 7 * NS_PER_S, .ticks_per_ns = 2};
    void *memory = calloc(1, cap_bytes);
    require(memory);
    segment_view(&rig->segment, memory, cap_bytes);
    segment_format(&rig->segment, cap_bytes, rig->segment.geometry.bytes);
    rig->segment.header->info.tick_ns = RIG_TICK_NS;
    for (uint32_t name = NAME_FIRST_FREE; name < NAME_FIRST_FREE + name_count; name++) {
        char text[16];
        struct name entry = {rig->segment.header->text_bytes,
                             (uint16_t)snprintf(text, sizeof text, "n%u", name)};
        segment_publish_name(&rig->segment, name, &entry, text);
    }
    for (int i = 0; i < 2; i++) {
        rig_pass(rig, NS_PER_S);
        rig_drain(rig);
    }
}

void rig_close(struct rig *rig)
{
    free(rig->segment.base);
}

void rig_pass(struct rig *rig, uint64_t ns)
{
    rig->ns += ns;
    rig->ticks += rig->ticks_per_ns == 2 ? 2 * ns : (uint64_t)((double)ns * rig->ticks_per_ns);
}

void rig_start_thread(struct rig *rig, struct rig_thread *thread, const char *label)
{
    *thread = (struct rig_thread){rig, slot_claim(&rig->segment)};
    require(thread->slot);
    snprintf(thread->slot->label, sizeof thread->slot->label, "%s", label);
    thread->slot->stack_top = word_of_stack(STACK_TOP);
    slot_go_live(&rig->segment, thread->slot, now(rig));
}

void rig_put(struct rig_thread *thread, uint64_t word)
{
    struct segment *segment = &thread->rig->segment;
    uint32_t at = ring_head(segment, thread->slot);
    if (at % BLOCK_BYTES >= CHUNK_ROOM_BYTES) {
        if (segment->header->queued_chunks >= segment->geometry.queue_capacity / 4)
            rig_drain(thread->rig);
        uint32_t next = 0;
        require(ring_extend(segment, at, &next, false));
        at = next;
    }
    *(struct record *)segment_at(segment, at) = (struct record){thread->rig->ticks, word};
    thread->slot->head = segment->header->host_address + at + sizeof(struct record);
}

static uint64_t word_inside(const struct rig_thread *thread, uint32_t name)
{
    return WORD_ENTER | word_of_name(name) |
           word_of_stack(STACK_TOP - 64 * (uintptr_t)(thread->depth + 1));
}

void rig_enter(struct rig_thread *thread, uint32_t name)
{
    thread->words[thread->depth] = word_inside(thread, name);
    rig_put(thread, thread->words[thread->depth++]);
}

void rig_exit(struct rig_thread *thread)
{
    rig_put(thread, word_exit(thread->words[--thread->depth]));
}

void rig_call(struct rig_thread *thread, uint32_t name, uint64_t ns)
{
    rig_enter(thread, name);
    rig_pass(thread->rig, ns);
    rig_exit(thread);
}

void rig_weighted_call(struct rig_thread *thread, uint32_t name, uint64_t ns, uint32_t weight)
{
    /* The mark and the enter are in one chunk. */
    if (ring_head(&thread->rig->segment, thread->slot) % BLOCK_BYTES ==
        CHUNK_ROOM_BYTES - sizeof(struct record))
        rig_put(thread, WORD_MARK | MARK_NOTHING);
    rig_put(thread, (uint64_t)weight << 32 | WORD_MARK | MARK_WEIGHT);
    rig_call(thread, name, ns);
}

void rig_ticked_call(struct rig_thread *thread, uint32_t name, uint64_t ns)
{
    uint64_t word = word_inside(thread, name) | WORD_LATE;
    slot_make_counter(&thread->rig->segment, thread->slot, name)->untimed++;
    rig_put(thread, WORD_PAUSE);
    rig_put(thread, word);
    rig_pass(thread->rig, ns);
    thread->tick_ns += max_u64(ns / RIG_TICK_NS, 1) * RIG_TICK_NS;
    rig_put(thread, thread->tick_ns / NS_PER_US << 32 | WORD_PAUSE);
    rig_put(thread, word_exit(word));
}

void rig_end_thread(struct rig_thread *thread)
{
    rig_drain(thread->rig);
    require(thread_exit_merge(&thread->rig->segment, thread->slot));
}

void rig_drain(struct rig *rig)
{
    struct segment *segment = &rig->segment;
    ring_end_pass(segment, ring_begin_pass(segment));
    clock_rate_update(&segment->header->rate, now(rig));
    for (struct slot *slot = slot_first(segment); slot; slot = slot_at(segment, slot->next)) {
        if (!slot_is_live(slot))
            continue;
        drain_slot(segment, slot, ring_head(segment, slot), now(rig), now(rig));
        require(!invariants_broken(segment, slot));
    }
    drain_end_pass(segment, rig->ns);
}

static int put_snapshot(struct sink *sink, void *context)
{
    struct rig *rig = context;
    struct snapshot_writer writer;
    struct process_info info;
    serialize_info(&rig->segment, rig->ns, &info);
    snapshot_begin(&writer, sink);
    int error = serialize_segment(&rig->segment, &info, rig->ns, DETAIL_ALL, snapshot_put, &writer);
    return error ? error : snapshot_finish(&writer);
}

struct blob *rig_snapshot(struct rig *rig)
{
    struct blob *snapshot;
    rig_drain(rig);
    require(blob_fill(&snapshot, SIZE_MAX, put_snapshot, rig) == 0);
    return snapshot;
}

void rig_profile(struct rig *rig, struct profile *profile)
{
    struct blob *snapshot = rig_snapshot(rig);
    require(profile_start(profile) == 0 && profile_add(profile, snapshot) == 0 &&
            profile_finish(profile) == 0);
    blob_drop(snapshot);
}

void rig_open_sample(struct rig *rig)
{
    static struct rig_thread threads[2];
    rig_open(rig, SEGMENT_MIN_CAP_BYTES, 13);
    segment_name(&rig->segment, 15)->kind = NAME_SPAN;
    for (int turn = 0; turn < 3; turn++) {
        struct rig_thread *thread = &threads[turn % 2];
        rig_start_thread(rig, thread, turn ? "worker" : "ended");
        sampled_time_switch(&rig->segment, thread->slot, true, rig->ns);
        const uint64_t keys[] = {sample_key(SAMPLE_NODE_THREAD, 14, 7),
                                 sample_key(SAMPLE_NODE_SCOPE, 3, 0),
                                 sample_key(SAMPLE_NODE_CUT, 0, 0),
                                 sample_key(SAMPLE_NODE_FRAME, 13, 4096 + (uint64_t)turn),
                                 sample_key(SAMPLE_NODE_KERNEL, 0, 0)};
        sample_tree_add(&rig->segment, &(struct sample){SAMPLE_KIND_CPU, 5, 5 * NS_PER_MS, keys, 2,
                                                        4 + (uint32_t)turn % 2});
        rig_enter(thread, 3);
        rig_put(thread, WORD_MARK | 3 << 8 | MARK_TAG);
        rig_put(thread, 0x676174);
        uint64_t span =
            span_begin(&rig->segment, (struct span_start){15, 7, rig->ns, 1}, &(bool){false});
        rig_put(thread, span << WORD_NAME_SHIFT | WORD_MARK | MARK_CURRENT_SPAN);
        rig_call(thread, 4, 200 * NS_PER_US);
        rig_put(thread, WORD_MARK | MARK_CURRENT_SPAN);
        if (turn != 1)
            span_end(&rig->segment, span, rig->ns);
        for (uint32_t i = 0; i < (turn == 2 ? 200 : 12); i++) {
            rig_enter(thread, 4 + i % 3);
            rig_call(thread, 7 + i % 8, 10 + 37 * (uint64_t)i);
            rig_exit(thread);
        }
        rig_weighted_call(thread, 5, 700, 6);
        slot_make_counter(&rig->segment, thread->slot, 5)->untimed = 9;
        rig_ticked_call(thread, 6, 3 * RIG_TICK_NS);
        if (turn == 0)
            rig_end_thread(thread);
        if (turn == 1)
            rig_drain(rig);
    }
}

const struct stats *rig_path(const struct profile *profile, const char *spelling)
{
    const struct path *paths = profile->merged.list.at;
    uint32_t at = 0;
    while (at != NONE && *spelling) {
        size_t length = strcspn(spelling, "/");
        for (at = paths[at].first_child; at != NONE; at = paths[at].next_sibling) {
            const struct name_entry *scope = &profile->names.list.at[paths[at].scope];
            if (scope->length == length && memcmp(scope->text, spelling, length) == 0)
                break;
        }
        spelling += length + (spelling[length] == '/');
    }
    return at == NONE ? NULL : &paths[at].stats;
}

uint64_t rig_random(uint64_t below)
{
    static uint64_t state;
    if (!state) {
        const char *seed = getenv("TEST_SEED");
        state = seed ? strtoull(seed, NULL, 10) : 1;
        printf("TEST_SEED=%llu\n", (unsigned long long)state);
    }
    uint64_t value = state += UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return (value ^ value >> 31) % below;
}

bool rig_read(void *context, void *to, uint32_t offset, uint32_t length)
{
    const struct rig *rig = context;
    if ((uint64_t)offset + length > rig->segment.geometry.bytes)
        return false;
    memcpy(to, rig->segment.base + offset, length);
    return true;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

int rig_remove_folder(const char *path)
{
    return nftw(path, remove_one, 8, FTW_DEPTH);
}

bool rig_means_any(void *context, uint64_t uid, uint64_t pid, const char *name)
{
    (void)context, (void)uid, (void)pid, (void)name;
    return true;
}
