#include "server/hosts/exited_list.h"

#include "profile/merge.h"
#include "server/hosts/exit_status.h"

#include <stdlib.h>
#include <string.h>
#include <uv.h>

#define FOLD_AT_ONCE 4096

struct list ended_list;

/* The one fold that may be under way. Its entries stay listed until the new sum replaces them. */
static struct {
    uv_work_t work;
    uint32_t count;
    struct ended *entries[FOLD_AT_ONCE];
    struct blob *snapshots[FOLD_AT_ONCE];
    struct blob *sum, *only_facts;
    struct facts facts;
} fold;

struct holding {
    uid_t uid;
    uint64_t whole, whole_bytes, sums, bytes;
};

static struct holding all;
static ARRAY(struct holding) users;

static void start_fold(void);

static uint64_t bytes_of(const struct ended *entry)
{
    return sizeof *entry + entry->snapshot->capacity + entry->facts->capacity;
}

/* NULL if it is new and memory is out. */
static struct holding *holding_of(uid_t uid)
{
    struct holding *user = NULL;
    for (uint32_t i = 0; i < users.count; i++) {
        if (users.at[i].uid == uid)
            return &users.at[i];
        user = users.at[i].bytes ? user : &users.at[i];
    }
    user = user ? user : array_add(&users);
    if (user)
        user->uid = uid;
    return user;
}

static void count(const struct ended *entry, int sign)
{
    struct holding *both[] = {&all, holding_of(entry->stamp.uid)};
    uint64_t one = (uint64_t)(int64_t)sign;
    for (size_t i = 0; i < COUNT_OF(both) && both[i]; i++) {
        *(entry->is_sum ? &both[i]->sums : &both[i]->whole) += one;
        both[i]->whole_bytes += entry->is_sum ? 0 : one * bytes_of(entry);
        both[i]->bytes += one * bytes_of(entry);
    }
}

static void discard(struct ended *entry)
{
    count(entry, -1);
    list_remove(&ended_list, &entry->link);
    blob_drop(entry->snapshot);
    blob_drop(entry->facts);
    free(entry);
}

static bool add(struct ended wanted, const struct facts *facts)
{
    struct ended *entry = holding_of(wanted.stamp.uid) ? malloc(sizeof *entry) : NULL;
    if (!entry)
        return false;
    *entry = wanted;
    entry->stamp.state = (enum process_state)facts->state;
    entry->processes = facts->processes;
    blob_keep(entry->snapshot);
    blob_keep(entry->facts);
    list_append(&ended_list, &entry->link);
    count(entry, 1);
    return true;
}

static bool counts_the_forgotten(const struct ended *entry)
{
    return entry->is_sum && strcmp(entry->stamp.name, ENDED_FORGOTTEN) == 0;
}

static void forget(struct ended *entry)
{
    struct stamp stamp = {.uid = entry->stamp.uid, .name = ENDED_FORGOTTEN, PROCESS_EXITED};
    struct facts facts = capture_bare_facts(&stamp);
    struct blob *snapshot;
    facts.processes = entry->processes;
    discard(entry);
    LIST_EACH(struct ended, other, &ended_list)
    {
        if (other->stamp.uid != stamp.uid || !counts_the_forgotten(other) || other->is_being_folded)
            continue;
        facts.processes += other->processes;
        discard(other);
    }
    facts.missing_processes = facts.processes;
    if (capture_facts(&facts, &snapshot) == 0)
        add((struct ended){.stamp = stamp, snapshot, snapshot, .is_sum = true}, &facts);
    blob_drop(snapshot);
}

static bool forget_oldest(uid_t uid, bool sums_only)
{
    LIST_EACH(struct ended, entry, &ended_list)
    {
        if (entry->stamp.uid == uid && !entry->is_being_folded && !counts_the_forgotten(entry) &&
            (entry->is_sum || !sums_only)) {
            forget(entry);
            return true;
        }
    }
    return false;
}

/* False once every cap holds. */
static bool forget_one(void)
{
    struct holding most = {0};
    for (uint32_t i = 0; i < users.count; i++) {
        struct holding user = users.at[i];
        if (user.sums > ENDED_SUMS_PER_USER && forget_oldest(user.uid, true))
            return true;
        if (all.bytes > ENDED_MAX_BYTES ? user.bytes > most.bytes
                                        : user.whole + user.sums > most.whole + most.sums)
            most = user;
    }
    return (all.bytes > ENDED_MAX_BYTES || all.whole + all.sums > ENDED_MAX_ENTRIES) &&
           forget_oldest(most.uid, false);
}

static void work(uv_work_t *job)
{
    (void)job;
    fold.only_facts = NULL;
    if (combine_folded(fold.snapshots, fold.count, &fold.sum) == 0 &&
        combine_first_facts(fold.sum, &fold.facts) == 0)
        capture_facts(&fold.facts, &fold.only_facts);
}

static void after_work(uv_work_t *job, int status)
{
    (void)job;
    (void)status;
    struct ended sum = {.stamp.uid = fold.entries[0]->stamp.uid,
                        .snapshot = fold.sum,
                        fold.only_facts,
                        .is_sum = true};
    memcpy(sum.stamp.name, fold.entries[0]->stamp.name, sizeof sum.stamp.name);
    bool is_added = fold.only_facts && add(sum, &fold.facts);
    blob_drop(fold.sum);
    blob_drop(fold.only_facts);
    fold.sum = NULL;
    while (fold.count) {
        struct ended *entry = fold.entries[--fold.count];
        entry->is_being_folded = false;
        if (is_added)
            discard(entry);
    }
    while (forget_one())
        continue;
    /* After a failure, the next process to end brings another try. */
    if (is_added)
        start_fold();
}

static void enlist(struct ended *entry)
{
    entry->is_being_folded = true;
    fold.entries[fold.count] = entry;
    fold.snapshots[fold.count++] = entry->snapshot;
}

static bool is_kin(const struct ended *entry, const struct stamp *stamp)
{
    return entry->stamp.uid == stamp->uid && strcmp(entry->stamp.name, stamp->name) == 0;
}

/* The newest stays whole. */
static bool may_fold(const struct ended *entry, uid_t uid, enum process_state state)
{
    return entry->stamp.uid == uid && !entry->is_sum && entry->stamp.state == state &&
           entry->link.next && (!entry->may_return || fate_is_over(-1, entry->stamp.pid));
}

/* The last moments of those that died are worth more. They go only when they are most of what the
 * user has, and then those of the name that has most, so that one crash loop hides no other crash.
 */
static const struct ended *choose_first(const struct holding *user)
{
    const struct ended *exited = NULL, *died = NULL;
    uint64_t most_died = 0, deaths = 0;
    LIST_EACH(struct ended, entry, &ended_list)
    {
        if (!exited && may_fold(entry, user->uid, PROCESS_EXITED))
            exited = entry;
        deaths += may_fold(entry, user->uid, PROCESS_DIED);
    }
    if (exited && deaths <= ENDED_WHOLE_PER_USER / 4 * 3)
        return exited;
    uint32_t looks = 0;
    LIST_EACH(struct ended, entry, &ended_list)
    {
        uint64_t kin = 0;
        if (!may_fold(entry, user->uid, PROCESS_DIED) || looks++ > 2 * ENDED_WHOLE_PER_USER)
            continue;
        for (const struct ended *other = entry; other; other = LIST_AFTER(other))
            kin += other->stamp.state == PROCESS_DIED && is_kin(other, &entry->stamp);
        died = kin > most_died ? entry : died;
        most_died = max_u64(most_died, kin);
    }
    return died;
}

/* Takes that one and more of its name and state, until the user is at half of the caps, but leaves
 * the last that died. One from an earlier daemon is in no sum of ours, and just goes. */
static void enlist_kin(struct holding user, struct stamp first)
{
    const struct ended *last = NULL;
    bool has_taken = false;
    LIST_EACH(struct ended, entry, &ended_list)
    last = entry->stamp.state == PROCESS_DIED && is_kin(entry, &first) ? entry : last;
    LIST_EACH(struct ended, entry, &ended_list)
    {
        if (fold.count == FOLD_AT_ONCE - 1 || (user.whole <= ENDED_WHOLE_PER_USER / 2 &&
                                               user.whole_bytes <= ENDED_WHOLE_BYTES_PER_USER / 2))
            return;
        if (!is_kin(entry, &first) || !may_fold(entry, user.uid, first.state) ||
            (entry == last && has_taken))
            continue;
        has_taken = true;
        user.whole--;
        user.whole_bytes -= bytes_of(entry);
        (entry->is_restored ? discard : enlist)(entry);
    }
}

static void start_fold(void)
{
    if (fold.count)
        return;
    static uint32_t turn;
    for (uint32_t i = 0; i < users.count && !fold.count; i++) {
        const struct holding *user = &users.at[turn++ % users.count];
        bool is_over =
            user->whole > ENDED_WHOLE_PER_USER || user->whole_bytes > ENDED_WHOLE_BYTES_PER_USER;
        const struct ended *first = is_over ? choose_first(user) : NULL;
        if (first)
            enlist_kin(*user, first->stamp);
    }
    if (!fold.count)
        return;
    LIST_EACH(struct ended, entry, &ended_list)
    {
        if (!entry->is_sum || !is_kin(entry, &fold.entries[0]->stamp))
            continue;
        /* The old sum goes first, so that at the limits it is the new paths that give way. */
        enlist(entry);
        fold.snapshots[fold.count - 1] = fold.snapshots[0];
        fold.snapshots[0] = entry->snapshot;
        break;
    }
    uv_queue_work(uv_default_loop(), &fold.work, work, after_work);
}

void ended_add(const struct stamp *stamp, const struct facts *facts, struct blob *snapshot,
               struct blob *only_facts, bool may_return)
{
    add((struct ended){.stamp = *stamp,
                       snapshot,
                       only_facts,
                       .may_return = may_return && facts->state == PROCESS_EXITED},
        facts);
    while (forget_one())
        continue;
    start_fold();
}

void ended_restore(const struct facts *facts, struct blob *snapshot, struct blob *only_facts)
{
    struct stamp stamp = {(pid_t)facts->pid, (uid_t)facts->uid, .instance = facts->instance};
    memcpy(stamp.name, facts->name, sizeof stamp.name);
    add((struct ended){.stamp = stamp, snapshot, only_facts, .is_restored = true}, facts);
}

bool ended_take_back(struct stamp *stamp)
{
    LIST_EACH(struct ended, entry, &ended_list)
    {
        if (entry->is_sum || entry->is_being_folded ||
            !capture_is_same_process(&entry->stamp, stamp))
            continue;
        if (entry->stamp.greeting > stamp->greeting)
            return false;
        stamp->attached_unix_ns =
            entry->is_restored ? stamp->attached_unix_ns : entry->stamp.attached_unix_ns;
        discard(entry);
    }
    return true;
}

void ended_free(void)
{
    LIST_EACH(struct ended, entry, &ended_list)
    discard(entry);
    free(users.at);
}
