/* The calls behind <ringprof/classic.h>. */
#define PROFILE
#include "runtime/api/lifecycle.h"
#include "runtime/collector/collector.h"
#include "runtime/record/names.h"
#include "runtime/record/probe_slow.h"

#include <ringprof/classic.h>

/* Ids out of range all count under one more. */
static uint32_t names_by_id[MAX_FUNCTIONS_TO_PROFILE + 1];

/* Under the life cycle's lock. */
static char report_path[PATH_BYTES];

static OUT_OF_LINE uint32_t first_use(uint32_t id)
{
    static const char out_of_range[] = "(id out of range)";
    char text[16] = "PROFILE_";
    size_t length = strlen(text);
    for (uint32_t unit = 1000; unit; unit /= 10) {
        if (id + 1 >= unit)
            text[length++] = (char)('0' + (id + 1) / unit % 10);
    }
    struct name_request request = {text, length, NAME_SCOPE, id + 1, true};
    if (id == MAX_FUNCTIONS_TO_PROFILE) {
        request.text = out_of_range;
        request.length = sizeof out_of_range - 1;
    }
    uint32_t name = names_intern(&request);
    /* order(id): release, so a thread that finds the name here sees its entry. */
    store_release(&names_by_id[id], name);
    return name;
}

static uint32_t name_of(int64_t id)
{
    uint32_t index = (uint32_t)min_u64((uint64_t)id, MAX_FUNCTIONS_TO_PROFILE);
    uint32_t name = load_acquire(&names_by_id[index]); /* order(id) */
    return likely(name) ? name : first_use(index);
}

void ringprof_classic_name_(int64_t id, const char *name)
{
    if ((uint64_t)id < MAX_FUNCTIONS_TO_PROFILE)
        names_label(name_of(id), name);
}

void ringprof_classic_start_(int64_t id, uint64_t stack)
{
    uint32_t name = name_of(id);
    if (name)
        probe_begin(name, names_gate(name), stack);
}

void ringprof_classic_stop_(int64_t id)
{
    uint32_t name = name_of(id);
    if (name)
        probe_end(name);
}

int ringprof_classic_init_(const char *file)
{
    size_t length = file ? strlen(file) : 0;
    if (!length || length >= sizeof report_path)
        return length ? -ENAMETOOLONG : -EINVAL;
    struct lifecycle_guard guard = lifecycle_lock();
    memcpy(report_path, file, length + 1);
    int error = lifecycle_set("budget", "exact");
    lifecycle_unlock(guard);
    return error;
}

static int write_report(struct dump dump, const void *path)
{
    return dump_classic(dump, path);
}

int ringprof_classic_dump_(void)
{
    struct lifecycle_guard guard = lifecycle_lock();
    int error = report_path[0] ? collector_run(write_report, report_path) : -EINVAL;
    lifecycle_unlock(guard);
    return error;
}

void ringprof_classic_deinit_(void)
{
    struct lifecycle_guard guard = lifecycle_lock();
    report_path[0] = '\0';
    lifecycle_unlock(guard);
}
