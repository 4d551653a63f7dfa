#include "server/hosts/exited_list.h"

#include "ingest/exit_status.h"
#include "profile/merge.h"

#include <uv.h>

#define FOLD_AT_ONCE 4096

struct list exited_list;

/* The one fold that may be under way. Its entries stay listed until the new sum replaces them. */
static struct {
    uv_work_t work;
    uint32_t count;
    struct exited *entries[FOLD_AT_ONCE];
    struct blob *snapshots[FOLD_AT_ONCE];
    struct blob *sum, *only_info;
    struct process_info info;
} fold;

struct usage {
    uid_t uid;
    uint64_t whole, whole_bytes, sums, bytes;
};

static struct usage all;
static ARRAY(struct usage) users;

static void start_fold(void);

static uint64_t bytes_of(const struct exited *entry)
{
    return sizeof *entry + entry->snapshot->capacity + entry->info->capacity;
}

/* NULL if it is new and memory is out. */
static struct usage *usage_of(uid_t uid)
{
    struct usage *user = NULL;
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

static void count(const struct exited *entry, int sign)
{
    struct usage *both[] = {&all, usage_of(entry->identity.uid)};
    uint64_t one = (uint64_t)(int64_t)sign;
    for (size_t i = 0; i < COUNT_OF(both) && both[i]; i++) {
        *(entry->is_sum ? &both[i]->sums : &both[i]->whole) += one;
        both[i]->whole_bytes += entry->is_sum ? 0 : one * bytes_of(entry);
        both[i]->bytes += one * bytes_of(entry);
    }
}

static void discard(struct exited *entry)
{
    count(entry, -1);
    list_remove(&exited_list, &entry->link);
    blob_drop(entry->snapshot);
    blob_drop(entry->info);
    free(entry);
}

static bool add(struct exited wanted, const struct process_info *info)
{
    struct exited *entry = usage_of(wanted.identity.uid) ? malloc(sizeof *entry) : NULL;
    if (!entry)
        return false;
    *entry = wanted;
    entry->identity.state = (enum process_state)info->state;
    entry->processes = info->processes;
    entry->has_crashed = info->crash_signal;
    blob_keep(entry->snapshot);
    blob_keep(entry->info);
    list_append(&exited_list, &entry->link);
    count(entry, 1);
    return true;
}

static bool counts_the_forgotten(const struct exited *entry)
{
    return entry->is_sum && strcmp(entry->identity.name, EXITED_FORGOTTEN) == 0;
}

static void forget(struct exited *entry)
{
    struct identity identity = {
        .uid = entry->identity.uid, .name = EXITED_FORGOTTEN, PROCESS_EXITED};
    struct process_info info = ingest_bare_info(&identity);
    struct blob *snapshot;
    info.processes = entry->processes;
    discard(entry);
    LIST_EACH (struct exited, other, &exited_list) {
        if (other->identity.uid != identity.uid || !counts_the_forgotten(other) ||
            other->is_being_folded)
            continue;
        info.processes += other->processes;
        discard(other);
    }
    info.missing_processes = info.processes;
    if (save_info(&info, &snapshot) == 0)
        add((struct exited){.identity = identity, snapshot, snapshot, .is_sum = true}, &info);
    blob_drop(snapshot);
}

static bool forget_oldest(uid_t uid, bool sums_only)
{
    LIST_EACH (struct exited, entry, &exited_list) {
        if (entry->identity.uid == uid && !entry->is_being_folded && !counts_the_forgotten(entry) &&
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
    struct usage most = {0};
    for (uint32_t i = 0; i < users.count; i++) {
        struct usage user = users.at[i];
        if (user.sums > EXITED_SUMS_PER_USER && forget_oldest(user.uid, true))
            return true;
        if (all.bytes > EXITED_MAX_BYTES ? user.bytes > most.bytes
                                         : user.whole + user.sums > most.whole + most.sums)
            most = user;
    }
    return (all.bytes > EXITED_MAX_BYTES || all.whole + all.sums > EXITED_MAX_ENTRIES) &&
           forget_oldest(most.uid, false);
}

static void work(uv_work_t *job)
{
    (void)job;
    fold.only_info = NULL;
    if (merge_folded(fold.snapshots, fold.count, &fold.sum) == 0 &&
        merge_first_info(fold.sum, &fold.info) == 0)
        save_info(&fold.info, &fold.only_info);
}

static void after_work(uv_work_t *job, int status)
{
    (void)job;
    (void)status;
    struct exited sum = {.identity.uid = fold.entries[0]->identity.uid,
                         .snapshot = fold.sum,
                         fold.only_info,
                         .is_sum = true};
    memcpy(sum.identity.name, fold.entries[0]->identity.name, sizeof sum.identity.name);
    bool is_added = fold.only_info && add(sum, &fold.info);
    blob_drop(fold.sum);
    blob_drop(fold.only_info);
    fold.sum = NULL;
    while (fold.count) {
        struct exited *entry = fold.entries[--fold.count];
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

static void enlist(struct exited *entry)
{
    entry->is_being_folded = true;
    fold.entries[fold.count] = entry;
    fold.snapshots[fold.count++] = entry->snapshot;
}

static bool is_kin(const struct exited *entry, const struct identity *identity)
{
    return entry->identity.uid == identity->uid &&
           strcmp(entry->identity.name, identity->name) == 0;
}

/* The newest stays whole. */
static bool may_fold(const struct exited *entry, uid_t uid, enum process_state state)
{
    return entry->identity.uid == uid && !entry->is_sum && entry->identity.state == state &&
           entry->link.next && (!entry->may_return || exit_status_is_over(-1, entry->identity.pid));
}

/* The last moments of those that died are worth more. They go only when they are most of what the
 * user has, and then those of the name that has most, so that one crash loop hides no other crash.
 */
static const struct exited *choose_first(const struct usage *user)
{
    const struct exited *exited = NULL, *died = NULL;
    uint64_t most_died = 0, deaths = 0;
    LIST_EACH (struct exited, entry, &exited_list) {
        if (!exited && may_fold(entry, user->uid, PROCESS_EXITED))
            exited = entry;
        deaths += may_fold(entry, user->uid, PROCESS_DIED);
    }
    if (exited && deaths <= EXITED_WHOLE_PER_USER / 4 * 3)
        return exited;
    uint32_t looks = 0;
    LIST_EACH (struct exited, entry, &exited_list) {
        uint64_t kin = 0;
        if (!may_fold(entry, user->uid, PROCESS_DIED) || looks++ > 2 * EXITED_WHOLE_PER_USER)
            continue;
        for (const struct exited *other = entry; other; other = LIST_AFTER(other))
            kin += other->identity.state == PROCESS_DIED && is_kin(other, &entry->identity);
        died = kin > most_died ? entry : died;
        most_died = max_u64(most_died, kin);
    }
    return died;
}

/* Takes that one and more of its name and state, until the user is at half of the caps, but leaves
 * the last that died. One from an earlier daemon is in no sum of ours, and just goes. */
static void enlist_kin(struct usage user, struct identity first)
{
    const struct exited *last = NULL;
    bool has_taken = false;
    LIST_EACH (struct exited, entry, &exited_list)
        last = entry->identity.state == PROCESS_DIED && is_kin(entry, &first) ? entry : last;
    LIST_EACH (struct exited, entry, &exited_list) {
        if (fold.count == FOLD_AT_ONCE - 1 || (user.whole <= EXITED_WHOLE_PER_USER / 2 &&
                                               user.whole_bytes <= EXITED_WHOLE_BYTES_PER_USER / 2))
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
        const struct usage *user = &users.at[turn++ % users.count];
        bool is_over =
            user->whole > EXITED_WHOLE_PER_USER || user->whole_bytes > EXITED_WHOLE_BYTES_PER_USER;
        const struct exited *first = is_over ? choose_first(user) : NULL;
        if (first)
            enlist_kin(*user, first->identity);
    }
    if (!fold.count)
        return;
    LIST_EACH (struct exited, entry, &exited_list) {
        if (!entry->is_sum || !is_kin(entry, &fold.entries[0]->identity))
            continue;
        /* The old sum goes first, so that at the limits it is the new paths that give way. */
        enlist(entry);
        fold.snapshots[fold.count - 1] = fold.snapshots[0];
        fold.snapshots[0] = entry->snapshot;
        break;
    }
    uv_queue_work(uv_default_loop(), &fold.work, work, after_work);
}

void exited_add(const struct identity *identity, const struct process_info *info,
                struct blob *snapshot, struct blob *only_info, bool may_return)
{
    add((struct exited){.identity = *identity,
                        snapshot,
                        only_info,
                        .may_return = may_return && info->state == PROCESS_EXITED,
                        .lacks_file = info->state == PROCESS_DIED && info->dump_errno},
        info);
    while (forget_one())
        continue;
    start_fold();
}

void exited_restore(const struct process_info *info, struct blob *snapshot, struct blob *only_info)
{
    struct identity identity = {(pid_t)info->pid, (uid_t)info->uid, .instance = info->instance};
    memcpy(identity.name, info->name, sizeof identity.name);
    add((struct exited){.identity = identity, snapshot, only_info, .is_restored = true}, info);
}

void exited_replace_info(struct exited *entry, const struct process_info *info)
{
    struct blob *only_info;
    if (save_info(info, &only_info) != 0)
        return;
    count(entry, -1);
    blob_drop(entry->info);
    entry->info = only_info;
    count(entry, 1);
}

bool exited_take_back(struct identity *identity)
{
    LIST_EACH (struct exited, entry, &exited_list) {
        if (entry->is_sum || entry->is_being_folded ||
            !ingest_is_same_process(&entry->identity, identity))
            continue;
        if (entry->identity.greeting > identity->greeting)
            return false;
        identity->attached_unix_ns =
            entry->is_restored ? identity->attached_unix_ns : entry->identity.attached_unix_ns;
        discard(entry);
    }
    return true;
}

void exited_free(void)
{
    LIST_EACH (struct exited, entry, &exited_list)
        discard(entry);
    free(users.at);
}
