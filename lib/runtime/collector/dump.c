#include "runtime/collector/dump.h"

#include "core/aggregate/serialize.h"
#include "core/format/snapshot.h"
#include "core/report/classic_sums.h"
#include "core/report/classic_table.h"
#include "core/sampler/look_all.h"
#include "core/util/atomic_file.h"
#include "core/util/print.h"
#include "core/util/sort.h"
#include "core/util/utf8.h"
#include "runtime/instrument/function_switch.h"
#include "runtime/process/os.h"
#include "runtime/process/settings.h"
#include "runtime/sampling/own_sampler.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct job {
    struct dump dump;
    struct process_info info;
    enum protocol_type content;
    bool numbered_only;
    struct all_stacks stacks;
};

/* The files of the last crash, or empty. */
static char crash_paths[2][PATH_BYTES];
static int exit_error;

static void start_job(struct job *job, struct dump dump)
{
    *job = (struct job){.dump = dump, .content = PROTOCOL_SNAPSHOT};
    serialize_info(dump.segment, dump.now_ns, &job->info);
    if (dump.is_of_crash) {
        job->info.state = PROCESS_DIED;
        job->info.exit_signal = job->info.crash_signal;
    }
}

static int fill_snapshot(struct sink *sink, void *context)
{
    struct job *job = context;
    struct snapshot_writer writer;
    snapshot_begin(&writer, sink);
    enum detail detail = job->content == PROTOCOL_SNAPSHOT ? DETAIL_ALL
                         : job->content == PROTOCOL_TOTALS ? DETAIL_TOTALS
                                                           : DETAIL_INFO;
    int error = serialize_segment(job->dump.segment, &job->info, job->dump.now_ns, detail,
                                  snapshot_put, &writer);
    if (!error && job->content == PROTOCOL_FUNCTIONS)
        error = functions_list(job->dump.segment, snapshot_put, &writer);
    error =
        error ? error : look_all_serialize(&job->stacks, job->dump.segment, snapshot_put, &writer);
    return error ? error : snapshot_finish(&writer);
}

static bool has_lower_number(const void *a, const void *b, const void *sums)
{
    return ((const struct classic_sum *)sums)[*(const uint32_t *)a].number <
           ((const struct classic_sum *)sums)[*(const uint32_t *)b].number;
}

static bool has_more_self_time(const void *a, const void *b, const void *sums)
{
    return ((const struct classic_sum *)sums)[*(const uint32_t *)a].self_ns >
           ((const struct classic_sum *)sums)[*(const uint32_t *)b].self_ns;
}

/* The row's text may be in `location`. */
static struct classic_row row_of(const struct segment *segment, const struct classic_sums *flat,
                                 uint32_t id, char location[PRINT_LOCATION_BYTES])
{
    const struct classic_sum *sum = &flat->sums[id];
    struct classic_row row = {sum->total_ns,
                              sum->self_ns > 0 ? (uint64_t)sum->self_ns : 0,
                              sum->calls,
                              sum->untimed,
                              classic_unassigned(sum),
                              "(other)",
                              strlen("(other)")};
    if (id != NAME_OTHER)
        row.text = serialize_name_text(segment, id, &row.text_length);
    const struct name *name = segment_name(segment, id);
    if (load_relaxed(&name->kind) == NAME_ADDRESS) {
        size_t length;
        const char *module = serialize_name_text(segment, load_relaxed(&name->number), &length);
        row.text_length = print_location(location, module, length, row.text, row.text_length);
        row.text = location;
    }
    return row;
}

static void put_rows(struct sink *sink, const struct job *job, const struct classic_sums *flat,
                     uint32_t *names)
{
    uint32_t count = 0;
    for (uint32_t name = NAME_OTHER; name < flat->name_count; name++) {
        if (flat->sums[name].calls && (flat->sums[name].number || !job->numbered_only))
            names[count++] = name;
    }
    sort_in_place(names, count, sizeof *names,
                  job->numbered_only ? has_lower_number : has_more_self_time, flat->sums);

    bool is_first_note = true;
    char location[PRINT_LOCATION_BYTES];
    classic_put_head(sink, flat->clock_ns);
    for (uint32_t i = 0; i < count; i++) {
        struct classic_row row = row_of(job->dump.segment, flat, names[i], location);
        classic_put_row(sink, &row, flat->clock_ns);
    }
    for (uint32_t i = 0; i < count; i++) {
        struct classic_row row = row_of(job->dump.segment, flat, names[i], location);
        classic_put_note(sink, &row, &is_first_note);
    }
}

static int fill_table(struct sink *sink, void *context)
{
    struct job *job = context;
    struct classic_sums flat = {.name_count = load_relaxed(&job->dump.segment->header->name_count)};
    size_t bytes = flat.name_count * (sizeof(struct classic_sum) + sizeof(uint32_t));
    flat.sums = pages_map(bytes);
    if (!flat.sums)
        return -ENOMEM;
    if (!job->numbered_only) {
        char time[PRINT_TIME_BYTES];
        print_time(job->info.taken_unix_ns, time);
        utf8_put_escaped(sink, job->info.name, strlen(job->info.name));
        sink_printf(sink, ", pid %" PRIu64 ", at %s. Times are in ms.\n\n", job->info.pid, time);
    }
    int error = serialize_segment(job->dump.segment, &job->info, job->dump.now_ns, DETAIL_TOTALS,
                                  classic_add_counts, &flat);
    if (!error)
        error = serialize_segment(job->dump.segment, &job->info, job->dump.now_ns, DETAIL_TOTALS,
                                  classic_add_times, &flat);
    put_rows(sink, job, &flat, (uint32_t *)(flat.sums + flat.name_count));
    munmap(flat.sums, bytes);
    return error;
}

/* The collector cannot print, so `ringprof ps` is where a failure shows. */
static int note_outcome(struct dump dump, const char *path, int error)
{
    struct process_info *info = &dump.segment->header->info;
    snprintf(info->dump_path, sizeof info->dump_path, "%.*s", INFO_PATH_BYTES - 1, path);
    info->dump_errno = (uint64_t)-error;
    info->dumps += !error;
    return error;
}

static int write_file(const char *path, int (*fill)(struct sink *, void *), struct job *job)
{
    int error = atomic_file_write(path, fill, job);
    if (!error && job->dump.is_of_crash)
        snprintf(crash_paths[fill == fill_table], PATH_BYTES, "%s", path);
    return error;
}

void dump_take_back_crash(void)
{
    struct stat status;
    for (size_t i = 0; i < COUNT_OF(crash_paths); crash_paths[i++][0] = '\0') {
        if (crash_paths[i][0] && lstat(crash_paths[i], &status) == 0 && S_ISREG(status.st_mode))
            unlink(crash_paths[i]);
    }
}

int dump_snapshot(struct dump dump, const char *path)
{
    struct job job;
    start_job(&job, dump);
    if (path)
        return note_outcome(dump, path, write_file(path, fill_snapshot, &job));

    char snapshot[PATH_BYTES], report[PATH_BYTES];
    int error = snapshot_default_path(settings.dump_dir, &job.info, snapshot);
    if (error)
        return note_outcome(dump, settings.dump_dir, error);
    snprintf(report, sizeof report, "%.*s.txt", (int)(strlen(snapshot) - strlen(".ringprof")),
             snapshot);
    /* The report first, so that whoever sees the snapshot appear finds both. */
    int report_error = write_file(report, fill_table, &job);
    error = write_file(snapshot, fill_snapshot, &job);
    if (!error && report_error)
        return note_outcome(dump, report, report_error);
    return note_outcome(dump, snapshot, error);
}

void dump_at_exit(struct dump dump)
{
    const struct header *header = dump.segment->header;
    char path[PATH_BYTES + 32];
    size_t length = 0;
    bool has_pid = false;
    for (const char *at = settings.output; *at && length < PATH_BYTES; at++) {
        if (at[0] == '%' && at[1] == 'p') {
            length += (size_t)snprintf(path + length, 24, "%" PRIu64, header->info.pid);
            has_pid = true;
            at++;
        } else {
            at += at[0] == '%' && at[1] == '%';
            path[length++] = *at;
        }
    }
    path[length] = '\0';
    if (length &&
        (!header->info.forked || (has_pid && dump.is_of_crash) ||
         (has_pid && (load_relaxed(&header->slot_count) || load_relaxed(&header->span_table) ||
                      header->info.sampler || header->info.heap_samples))))
        store_relaxed(&exit_error, dump_snapshot(dump, path));
}

int dump_exit_error(void)
{
    return load_relaxed(&exit_error);
}

void dump_at_crash(struct dump dump)
{
    dump.is_of_crash = true;
    crash_paths[0][0] = crash_paths[1][0] = '\0';
    if (settings.output[0])
        dump_at_exit(dump);
    else
        dump_snapshot(dump, NULL);
}

int dump_classic(struct dump dump, const char *path)
{
    struct job job;
    start_job(&job, dump);
    job.numbered_only = true;
    return note_outcome(dump, path, atomic_file_write(path, fill_table, &job));
}

int dump_to_memory(struct dump dump, enum protocol_type content, bool with_stacks)
{
    int fd = memfd_create("ringprof-snapshot", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return -errno;
    struct job job;
    struct sink sink;
    struct all_stacks stacks = {0};
    if (with_stacks)
        look_all(own_sampler_for_looks(dump.segment, true), &stacks);
    start_job(&job, dump);
    job.content = content;
    job.stacks = stacks;
    sink_open_fd(&sink, fd);
    int error = fill_snapshot(&sink, &job);
    look_all_free(&stacks);
    if (!error && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) != 0)
        error = -errno;
    if (error)
        close(fd);
    return error ? error : fd;
}
