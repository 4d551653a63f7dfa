#include "server/store/metrics_file.h"

#include "core/format/snapshot.h"
#include "core/util/atomic_file.h"
#include "core/util/clock.h"
#include "export/prometheus_state.h"
#include "server/store/snapshot_dir.h"
#include "util/log.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

/* The file is for this machine and this layout of the counters. Without it, they start afresh. */
#define METRIC_STATE_FILE "metrics-1"
#define METRIC_STATE_MAX_BYTES (64 * (size_t)MIB)
#define FORGET_AFTER_NS (3600 * NS_PER_S)

/* The file is a checksum after these, each followed by its name and a zero. */
struct entry {
    uint64_t kind; /* METRIC_KINDS for a service, which its metrics follow */
    uint64_t seen_unix_ns, live_processes;
    struct counters served, live, ended; /* a service has only its uid plus one, in the first */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct metric_state metric_state;
static uint64_t updated_ns; /* 0 until the file has been read */
static int logged_error;

static uint32_t checksum_of(const unsigned char *bytes, size_t length)
{
    struct checksum checksum;
    checksum_start(&checksum);
    checksum_add(&checksum, bytes, length);
    return checksum.value;
}

static void put_entry(struct sink *sink, struct entry entry, const char *name)
{
    sink_put(sink, &entry, sizeof entry);
    sink_put(sink, name, strlen(name) + 1);
}

/* The one that is shown has the counters of the others, and so stays as long as they do. */
static bool is_forgotten(uint32_t index)
{
    uint64_t seen_unix_ns = metric_state.services.at[index].seen_unix_ns;
    for (uint32_t i = index; i < metric_state.services.count; i++) {
        if (metric_state.services.at[i].shown == index)
            seen_unix_ns = max_u64(seen_unix_ns, metric_state.services.at[i].seen_unix_ns);
    }
    return seen_unix_ns + FORGET_AFTER_NS < clock_ns(CLOCK_REALTIME);
}

static int put_entries(struct sink *sink, void *unused)
{
    (void)unused;
    for (uint32_t index = 0; index < metric_state.services.count; index++) {
        const struct service *service = &metric_state.services.at[index];
        if (is_forgotten(index))
            continue;
        put_entry(sink,
                  (struct entry){
                      METRIC_KINDS, service->seen_unix_ns, service->live, {{service->uid + 1}}},
                  service->name);
        for (uint32_t i = 0; i < metric_state.metrics.count; i++) {
            const struct metric *metric = &metric_state.metrics.at[i];
            if (metric->service == index)
                put_entry(
                    sink,
                    (struct entry){metric->kind, 0, 0, metric->served, metric->live, metric->ended},
                    metric->name);
        }
    }
    return 0;
}

static int put_checked(struct sink *sink, void *context)
{
    const struct blob *entries = context;
    uint32_t checksum = checksum_of(entries->bytes, entries->length);
    sink_put(sink, entries->bytes, entries->length);
    sink_put(sink, &checksum, sizeof checksum);
    return 0;
}

/* A new daemon has none of the processes that had ended. */
static void take_entries(const unsigned char *bytes, size_t length, bool has_ended)
{
    struct entry entry;
    metrics_free(&metric_state);
    for (size_t at = 0; at + sizeof entry < length;) {
        const char *name = (const char *)bytes + at + sizeof entry;
        size_t name_length = strnlen(name, length - at - sizeof entry);
        memcpy(&entry, bytes + at, sizeof entry);
        at += sizeof entry + name_length + 1;
        if (at > length || name_length > 8 * NAME_MAX_BYTES)
            return;
        struct service *service =
            entry.kind == METRIC_KINDS
                ? metrics_add_service(&metric_state, name, entry.served.of[0] - 1)
                : NULL;
        struct metric *metric = entry.kind < METRIC_KINDS && metric_state.services.count
                                    ? metrics_add(&metric_state, metric_state.services.count - 1,
                                                  (uint32_t)entry.kind, name)
                                    : NULL;
        if (service) {
            service->seen_unix_ns = entry.seen_unix_ns;
            service->live = entry.live_processes;
            service->is_inherited = !has_ended;
        } else if (metric) {
            metric->served = entry.served;
            metric->live = entry.live;
            metric->ended = has_ended ? entry.ended : metric->ended;
        } else {
            return;
        }
    }
}

static void load(const char *path)
{
    struct blob *file = NULL;
    uint32_t checksum;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    size_t length = blob_read(&file, METRIC_STATE_MAX_BYTES, fd) == 0 ? file->length : 0;
    close(fd);
    if (length >= sizeof checksum)
        memcpy(&checksum, file->bytes + length - sizeof checksum, sizeof checksum);
    if (length >= sizeof checksum && checksum == checksum_of(file->bytes, length - sizeof checksum))
        take_entries(file->bytes, length - sizeof checksum, false);
    else
        log_line("%s is damaged, so the counters of /metrics start afresh.", path);
    blob_drop(file);
}

/* Before the reply goes out, so that the file is never behind what Prometheus has. */
static void save(const char *path)
{
    struct blob *entries;
    int error = blob_fill(&entries, METRIC_STATE_MAX_BYTES, put_entries, NULL);
    bool has_forgotten = false;
    for (uint32_t i = 0; i < metric_state.services.count; i++)
        has_forgotten |= is_forgotten(i);
    if (!error && has_forgotten)
        take_entries(entries->bytes, entries->length, true);
    error = error ? error : atomic_file_write(path, put_checked, entries);
    if (error && error != logged_error)
        log_line("cannot write %s: %s. After a restart, the counters of /metrics may fall.", path,
                 strerror(-error));
    logged_error = error;
    blob_drop(entries);
}

int metrics_file_put(const struct profile *profile, uint64_t asked_ns, struct sink *sink)
{
    char path[PATH_BYTES + sizeof METRIC_STATE_FILE];
    int error = 0;
    snprintf(path, sizeof path, "%s/" METRIC_STATE_FILE, snapshot_dir_path());
    pthread_mutex_lock(&lock);
    if (!updated_ns)
        load(path);
    /* Of two scrapes at once, this one may hold the older numbers. */
    bool is_newer = asked_ns > updated_ns;
    if (is_newer) {
        error = metrics_update(&metric_state, profile, clock_ns(CLOCK_REALTIME));
        updated_ns = clock_ns(CLOCK_MONOTONIC);
    }
    if (!error)
        prometheus_put_metric_state(&metric_state, sink);
    if (!error && is_newer)
        save(path);
    pthread_mutex_unlock(&lock);
    return error ? error : sink->error;
}

void metrics_file_free(void)
{
    metrics_free(&metric_state);
}
