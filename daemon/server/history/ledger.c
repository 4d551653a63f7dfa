#include "server/history/ledger.h"

#include "core/format/arrival.h"
#include "profile/merge.h"
#include "server/history/name_sums.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAGIC "ringprof ledger1"
/* The file has room for so many from the start, and grows for more if the disk lets it. */
#define RESERVED_ENTRIES 512
#define MOST_ENTRIES 65536
/* Users write their own arrivals, which must leave room for other users, and for attached hosts. */
#define MOST_EXPECTED (MOST_ENTRIES / 4 * 3)
#define MOST_EXPECTED_OF_USER (MOST_ARRIVALS + MOST_ARRIVALS / 4)

/* The entries follow it. None of them crosses a page. */
struct header {
    char magic[16];
    uint64_t alive_ms;
    uint64_t has_stopped;
    struct outage outages[HISTORY_OUTAGES];
};
_Static_assert(sizeof(struct header) == 1024, "the header is a format");

/* Only the loop adds entries or changes their states, so it needs no lock to read those. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
    bool is_open;
    bool is_on_spare;
    bool is_behind; /* neither file could be written */
    int fd;
    char path[PATH_BYTES], spare_path[PATH_BYTES + 64];
    struct header header;
    ARRAY(struct ledger_entry) entries;
    uint32_t used, held, expected;
} ledger;

static bool write_at(int fd, const void *bytes, size_t length, size_t offset)
{
    return pwrite(fd, bytes, length, (off_t)offset) == (ssize_t)length;
}

/* The header comes last, so that a new file counts only once it is whole. */
static bool move_to(const char *path)
{
    size_t bytes = ledger.entries.count * sizeof *ledger.entries.at;
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0)
        return false;
    if (!write_at(fd, ledger.entries.at, bytes, sizeof ledger.header) ||
        ftruncate(fd, (off_t)(sizeof ledger.header + bytes)) != 0 ||
        !write_at(fd, &ledger.header, sizeof ledger.header, 0)) {
        close(fd);
        return false;
    }
    if (ledger.fd >= 0)
        close(ledger.fd);
    ledger.fd = fd;
    return true;
}

static void write_all(void)
{
    ledger.is_on_spare = !move_to(ledger.path);
    ledger.is_behind = ledger.is_on_spare && !move_to(ledger.spare_path);
    if (!ledger.is_on_spare || ledger.is_behind)
        unlink(ledger.spare_path);
}

static void put_locked(uint32_t index, struct ledger_entry entry)
{
    struct ledger_entry *place = &ledger.entries.at[index];
    *place = entry;
    if (!write_at(ledger.fd, place, sizeof *place, sizeof(struct header) + index * sizeof *place) &&
        !ledger.is_behind)
        write_all();
}

static struct ledger_entry get(uint32_t index)
{
    pthread_mutex_lock(&lock);
    struct ledger_entry entry = ledger.entries.at[index];
    pthread_mutex_unlock(&lock);
    return entry;
}

static void put(uint32_t index, struct ledger_entry entry)
{
    uint64_t before = ledger.entries.at[index].state;
    ledger.used += (uint32_t)((entry.state != LEDGER_FREE) - (before != LEDGER_FREE));
    ledger.held += (uint32_t)((entry.state == LEDGER_HELD) - (before == LEDGER_HELD));
    ledger.expected += (uint32_t)((entry.state == LEDGER_EXPECTED) - (before == LEDGER_EXPECTED));
    pthread_mutex_lock(&lock);
    put_locked(index, entry);
    pthread_mutex_unlock(&lock);
}

void ledger_keep_alive(uint64_t now_ms)
{
    struct stat status;
    pthread_mutex_lock(&lock);
    ledger.header.alive_ms = now_ms;
    /* The folder may have been cleared away since we started. */
    if (ledger.is_on_spare || fstat(ledger.fd, &status) != 0 || !status.st_nlink ||
        !write_at(ledger.fd, &ledger.header, sizeof ledger.header, 0))
        write_all();
    pthread_mutex_unlock(&lock);
}

static bool is_recorded(const struct history *history, const struct ledger_entry *entry)
{
    if (entry->sum_ms &&
        name_sums_last_ms(history, entry->uid, entry->name, SUM_OF_BRIEF) >= entry->sum_ms)
        return true;
    struct process_info info = {entry->pid, entry->uid, entry->instance};
    struct blob *last = history_read_last(history, history_find(history, &info));
    bool has_end = last && merge_first_info(last, &info) == 0 && info.state >= PROCESS_EXITED &&
                   info.taken_unix_ns / NS_PER_MS >= entry->ended_ms;
    blob_drop(last);
    return has_end;
}

static void read_entries(const struct history *history, int fd)
{
    struct ledger_entry entry;
    while (ledger.entries.count < MOST_ENTRIES && read(fd, &entry, sizeof entry) == sizeof entry) {
        entry.name[LABEL_BYTES - 1] = '\0';
        if (entry.state == LEDGER_RUNNING || entry.state == LEDGER_AWAITED)
            entry.state = LEDGER_AWAITED;
        else if ((entry.state == LEDGER_ENDED || entry.state == LEDGER_HELD) &&
                 !is_recorded(history, &entry))
            entry.state = LEDGER_ENDED;
        else if (entry.state != LEDGER_EXPECTED)
            entry.state = LEDGER_FREE;
        entry.sum_ms = 0;
        entry.processes = min_u64(entry.processes, UINT32_MAX);
        if (!array_push(&ledger.entries, entry))
            return;
        ledger.used += entry.state != LEDGER_FREE;
        ledger.expected += entry.state == LEDGER_EXPECTED;
    }
}

/* The newest comes first. When there are too many, the two that are nearest become one. */
static void add_outage(struct outage *all, struct outage newest)
{
    uint32_t gone = HISTORY_OUTAGES - 1;
    if (all[gone].to_ms) {
        for (uint32_t i = 1; i < HISTORY_OUTAGES; i++) {
            if (excess_u64(all[i - 1].from_ms, all[i].to_ms) <
                excess_u64(all[gone - 1].from_ms, all[gone].to_ms))
                gone = i;
        }
        all[gone - 1].from_ms = min_u64(all[gone - 1].from_ms, all[gone].from_ms);
    }
    memmove(all + 1, all, gone * sizeof *all);
    all[0] = newest;
}

static bool read_file(const struct history *history, const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return false;
    bool is_whole = read(fd, &ledger.header, sizeof ledger.header) == sizeof ledger.header &&
                    memcmp(ledger.header.magic, MAGIC, sizeof ledger.header.magic) == 0;
    if (is_whole)
        read_entries(history, fd);
    close(fd);
    return is_whole;
}

uint64_t ledger_open(struct history *history, const char *spare_folder, uint64_t now_ms,
                     uint64_t step_ms)
{
    struct header *header = &ledger.header;
    struct stat status = {0};
    fstat(history->lock_file, &status);
    snprintf(ledger.path, sizeof ledger.path, "%s/" LEDGER_FILE, history->folder);
    snprintf(ledger.spare_path, sizeof ledger.spare_path, "%s/" LEDGER_FILE "-%" PRIx64 "-%" PRIx64,
             spare_folder, (uint64_t)status.st_dev, (uint64_t)status.st_ino);
    ledger.fd = -1;
    /* One that cannot be read may have had entries, so it counts as a kill. */
    if (!read_file(history, ledger.spare_path) && !read_file(history, ledger.path))
        *header = lstat(ledger.path, &status) == 0
                      ? (struct header){.alive_ms = (uint64_t)status.st_mtim.tv_sec * 1000}
                      : (struct header){.alive_ms = now_ms, .has_stopped = true};
    if (!header->has_stopped)
        add_outage(header->outages, (struct outage){min_u64(header->alive_ms, now_ms), now_ms});
    uint64_t last_ms = min_u64(header->alive_ms + (header->has_stopped ? 0 : step_ms), now_ms);
    memcpy(history->outages, header->outages, sizeof history->outages);
    memcpy(header->magic, MAGIC, sizeof header->magic);
    header->has_stopped = false;
    while (ledger.entries.count < RESERVED_ENTRIES && array_add(&ledger.entries))
        continue;
    ledger.is_open = true;
    ledger_keep_alive(now_ms);
    return last_ms;
}

void ledger_close(uint64_t now_ms)
{
    if (!ledger.is_open)
        return;
    ledger.header.has_stopped = true;
    ledger_keep_alive(now_ms);
    if (ledger.fd >= 0)
        close(ledger.fd);
    free(ledger.entries.at);
    memset(&ledger, 0, sizeof ledger);
}

const struct ledger_entry *ledger_at(uint32_t index)
{
    return index < ledger.entries.count ? &ledger.entries.at[index] : NULL;
}

/* An arrival has no pid if it is from another namespace. */
static uint32_t find_running(const struct process_info *info)
{
    for (uint32_t i = 0, seen = 0; seen < ledger.used; i++) {
        const struct ledger_entry *entry = &ledger.entries.at[i];
        seen += entry->state != LEDGER_FREE;
        if ((entry->state == LEDGER_RUNNING || entry->state == LEDGER_AWAITED ||
             entry->state == LEDGER_EXPECTED) &&
            entry->instance == info->instance && entry->uid == info->uid &&
            (entry->pid == info->pid || !entry->pid || !info->pid))
            return i;
    }
    return NONE;
}

static uint32_t find_or_add(const struct process_info *info)
{
    uint32_t index = find_running(info);
    if (index != NONE || !ledger.is_open)
        return index;
    for (index = 0; index < ledger.entries.count; index++) {
        if (ledger.entries.at[index].state == LEDGER_FREE)
            return index;
    }
    pthread_mutex_lock(&lock);
    bool has_room = index < MOST_ENTRIES && array_add(&ledger.entries);
    pthread_mutex_unlock(&lock);
    return has_room ? index : NONE;
}

static uint32_t describe(uint32_t index, const struct process_info *info, enum ledger_state state)
{
    if (index == NONE)
        return NONE;
    struct ledger_entry entry = {state,
                                 info->uid,
                                 info->pid,
                                 info->instance,
                                 info->processes,
                                 info->started_unix_ns / NS_PER_MS,
                                 info->taken_unix_ns / NS_PER_MS};
    memcpy(entry.name, info->name, sizeof entry.name);
    put(index, entry);
    return index;
}

void ledger_add_running(const struct process_info *info)
{
    describe(find_or_add(info), info, LEDGER_RUNNING);
}

void ledger_remove_running(const struct process_info *info)
{
    uint32_t index = find_running(info);
    if (index != NONE)
        put(index, (struct ledger_entry){0});
}

void ledger_expect(const struct process_info *info)
{
    uint32_t theirs = 0;
    for (uint32_t i = 0; ledger.expected >= MOST_EXPECTED_OF_USER && i < ledger.entries.count; i++)
        theirs +=
            ledger.entries.at[i].state == LEDGER_EXPECTED && ledger.entries.at[i].uid == info->uid;
    if (ledger.expected < MOST_EXPECTED && theirs < MOST_EXPECTED_OF_USER &&
        find_running(info) == NONE)
        describe(find_or_add(info), info, LEDGER_EXPECTED);
}

void ledger_withdraw(const struct process_info *info)
{
    uint32_t index = find_running(info);
    if (index != NONE && ledger.entries.at[index].state == LEDGER_EXPECTED)
        put(index, (struct ledger_entry){0});
}

bool ledger_expects_any(void)
{
    return ledger.expected;
}

uint32_t ledger_end(const struct process_info *info, uint32_t index)
{
    return describe(index == NONE ? find_or_add(info) : index, info, LEDGER_ENDED);
}

void ledger_expect_sum(uint32_t index, uint64_t sum_ms)
{
    pthread_mutex_lock(&lock);
    struct ledger_entry entry = ledger.entries.at[index];
    entry.sum_ms = sum_ms;
    put_locked(index, entry);
    pthread_mutex_unlock(&lock);
}

/* A disk may stay full for any number of processes, so those of one name come to share an entry.
 * It is counted first and freed afterwards: a kill in between counts it twice, rather than never.
 */
static bool join_count(const struct ledger_entry *entry)
{
    for (uint32_t i = 0; i < ledger.entries.count; i++) {
        const struct ledger_entry *other = &ledger.entries.at[i];
        if (other->state != LEDGER_HELD || other->uid != entry->uid ||
            strcmp(other->name, entry->name) != 0)
            continue;
        struct ledger_entry count = *other;
        count.pid = count.instance = count.sum_ms = 0;
        count.processes += entry->processes;
        count.since_ms = min_u64(count.since_ms, entry->since_ms);
        count.ended_ms = max_u64(count.ended_ms, entry->ended_ms);
        put(i, count);
        return true;
    }
    return false;
}

void ledger_settle(uint32_t index, bool is_on_disk)
{
    struct ledger_entry entry = get(index);
    entry.state = LEDGER_HELD;
    if (is_on_disk || (ledger.used > RESERVED_ENTRIES / 2 && join_count(&entry)))
        entry = (struct ledger_entry){0};
    put(index, entry);
}

void ledger_settle_held(void)
{
    for (uint32_t i = 0; ledger.held; i++) {
        if (ledger.entries.at[i].state == LEDGER_HELD)
            put(i, (struct ledger_entry){0});
    }
}
