#include "cli/attach/attached_process.h"

#include "cli/attach/libc_roots.h"
#include "core/aggregate/serialize.h"
#include "core/format/snapshot.h"
#include "core/sampler/blocked_call.h"
#include "core/sampler/locked_memory.h"
#include "core/sampler/look_all.h"
#include "core/sampler/thread_buffers.h"
#include "core/sampler/wait_sampler.h"
#include "core/util/pages.h"
#include "profile/profile.h"
#include "util/procfs.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#define CACHE_BYTES (2 * MIB)
/* More than any one mapping that sampling a process takes beside its segment. */
#define SPARE_ADDRESS_BYTES (64 * MIB)
/* Half of a host's by default, since it is for each process of a family. */
#define WAITS_BUDGET_PPM 10000

/* Its entries go by a module's identity, so all processes share it. */
static struct unwind_cache cache;
static struct locked_memory locked;

/* Modules' names have a zero byte. Half of the room is theirs alone. */
static uint32_t note_name(struct target *target, const char *text, size_t length)
{
    struct segment *segment = target->segment;
    const struct header *header = segment->header;
    for (uint32_t name = NAME_FIRST_FREE; name < header->name_count; name++) {
        size_t known_length;
        const char *known = serialize_name_text(segment, name, &known_length);
        if (known_length == length && memcmp(known, text, length) == 0)
            return name;
    }
    uint32_t name = header->name_count, part = memchr(text, '\0', length) ? 1 : 2;
    if (name >= segment->geometry.name_capacity / part ||
        header->text_bytes + length > segment->geometry.text_capacity / part)
        return NAME_OTHER;
    segment_publish_name(segment, name, &(struct name){header->text_bytes, (uint16_t)length}, text);
    return name;
}

static int make_segment(struct attached_process *process, uint32_t cap_bytes)
{
    uint32_t bytes = segment_geometry(cap_bytes).bytes;
    int fd = process->segment_file = memfd_create("ringprof", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    void *base = fd >= 0 && ftruncate(fd, bytes) == 0 &&
                         fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0
                     ? mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                     : MAP_FAILED;
    if (base == MAP_FAILED)
        return errno == ENOMEM ? -ENOSPC : -errno;
    segment_view(&process->segment, base, cap_bytes);
    segment_format(&process->segment, cap_bytes, bytes);
    return 0;
}

static void describe(struct attached_process *process, pid_t pid, const char *name)
{
    struct process_info *info = attached_info(process);
    struct timespec tick;
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    process->segment.header->unix_offset_ns = clock_unix_offset_ns();
    info->pid = (uint64_t)pid;
    info->uid = geteuid();
    info->started_unix_ns = clock_ns(CLOCK_REALTIME);
    if (getrandom(&info->instance, sizeof info->instance, GRND_NONBLOCK) < 0)
        info->instance = info->started_unix_ns;
    info->tick_ns = (uint64_t)tick.tv_nsec;
    info->is_attached = true;
    snprintf(info->name, sizeof info->name, "%s", name);
    snprintf(info->version, sizeof info->version, RINGPROF_RELEASE);
}

static uint32_t count_threads(const struct sampled_threads *threads)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < threads->count; i++)
        count += threads->all[i].tid != 0;
    return count;
}

void attached_take(struct attached_process *process, uint64_t now_ns)
{
    wait_sampler_skip(&process->sampler, process->still_ns);
    sampler_take_rest(&process->sampler, now_ns);
}

void attached_set_rate(struct attached_process *process, uint32_t hz)
{
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    attached_take(process, now_ns);
    sampler_set_rate(&process->sampler, hz);
    attached_info(process)->sample_hz = hz;
    sampler_review(&process->sampler, now_ns);
    /* Now, since it may be gone when its first sample is read. */
    if (process->sampler.space.modules)
        address_space_refresh(&process->sampler.space);
}

/* Yama logs each read that it refuses, and its answer is much the same for all processes. */
static bool is_unreadable(const struct target *target)
{
    static bool has_refused;
    char scope[16];
    struct blocked_call call;
    has_refused =
        has_refused ||
        (proc_read_text("/proc/sys/kernel/yama/ptrace_scope", scope, sizeof scope) &&
         scope[0] != '0' &&
         blocked_call_read(target, (uint32_t)target_reader(target), &call) == THREAD_FORBIDDEN &&
         errno == EPERM);
    return has_refused;
}

static int start_sampling(struct attached_process *process, uint32_t hz)
{
    sampler_find_reader(&process->sampler);
    int maps =
        open(proc_path(target_reader(&process->sampler.target), "maps").text, O_RDONLY | O_CLOEXEC);
    if (maps < 0)
        return errno == ENOENT ? -ESRCH : -errno;
    close(maps);
    struct target *target = &process->sampler.target;
    target->is_unreadable = is_unreadable(target);
    target->locked =
        geteuid() && procfs_status(target->pid, "Uid:", 0) == getuid() ? &locked : NULL;
    attached_set_rate(process, hz);
    if (!hz || count_threads(&process->sampler.threads))
        return 0;
    return process->sampler.threads.error ? process->sampler.threads.error
           : process->sampler.threads.all ? -ESRCH
                                          : -ENOMEM;
}

/* The kernel gives ENOMEM for want of this too. */
static bool has_address_space(size_t bytes)
{
    void *room = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return room != MAP_FAILED && munmap(room, bytes) == 0;
}

int attached_open(struct attached_process **opened, pid_t pid, const char *name,
                  struct attach_settings settings)
{
    void *memory = cache.tables.blocks ? NULL : pages_map(CACHE_BYTES);
    if (memory)
        cache = unwind_cache_make(memory, CACHE_BYTES);
    struct attached_process *process = *opened =
        cache.tables.blocks ? calloc(1, sizeof *process) : NULL;
    if (!process)
        return -ENOSPC;
    process->socket = -1;
    process->program_ns = clock_ns(CLOCK_MONOTONIC);
    process->sampler.target = (struct target){pid, &process->segment, &cache, note_name};
    process->sampler.on_child = settings.on_child;
    sampled_threads_note_birth(&process->sampler.threads,
                               (struct birth){(uint32_t)pid, settings.born_ns});
    int error = make_segment(process, settings.cap_bytes);
    if (!error) {
        describe(process, pid, name);
        error = start_sampling(process, settings.hz);
    }
    error = error == -ENOMEM && !has_address_space(SPARE_ADDRESS_BYTES) ? -ENOSPC : error;
    if (error)
        attached_close(process);
    return error;
}

static bool look_for_life(uint32_t tid, void *context)
{
    pid_t *pid = context;
    char name[PROC_NAME_BYTES];
    char state = proc_thread_state(*pid, tid, name);
    *pid = state && state != '?' ? 0 : *pid;
    return *pid;
}

bool attached_is_alive(const struct attached_process *process)
{
    pid_t pid = process->sampler.target.pid;
    proc_each_thread(pid, look_for_life, &pid);
    return !pid;
}

bool attached_is_still(struct attached_process *process, uint64_t now_ns)
{
    bool is_still = process->period_ns && wait_sampler_is_still(&process->sampler);
    process->still_ns = is_still ? now_ns : process->still_ns;
    return is_still;
}

uint64_t attached_read(struct attached_process *process, uint64_t now_ns)
{
    struct sampler *sampler = &process->sampler;
    struct process_info *info = attached_info(process);
    process->segment.header->unix_offset_ns = clock_unix_offset_ns();
    if (!process->has_roots && sampler->space.modules && now_ns < process->program_ns + NS_PER_S) {
        sampler_catch_up(sampler);
        process->has_roots = libc_roots_add(sampler);
    }
    attached_take(process, now_ns);
    if (!sampler->threads.only_watches)
        wait_sampler_pass(sampler, WAITS_BUDGET_PPM);
    uint64_t due_ns = sampler_review(sampler, now_ns);
    info->threads = count_threads(&sampler->threads);
    process->period_ns = info->threads ? due_ns - now_ns : 0;
    if (info->threads)
        return due_ns;
    if (now_ns >= process->check_due_ns) {
        if (!attached_is_alive(process))
            return 0;
        /* A thread that has called exec has taken the place of the first. */
        sampler->scan_due_ns = 0;
        process->check_due_ns = now_ns + NS_PER_S / 4;
    }
    return min_u64(due_ns, process->check_due_ns);
}

struct job {
    struct segment *segment;
    enum detail detail;
    struct all_stacks stacks;
};

static int put_snapshot(struct sink *sink, void *context)
{
    const struct job *job = context;
    struct snapshot_writer writer;
    struct process_info info;
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    serialize_info(job->segment, now_ns, &info);
    snapshot_begin(&writer, sink);
    int error = serialize_segment(job->segment, &info, now_ns, job->detail, snapshot_put, &writer);
    error = error ? error : look_all_serialize(&job->stacks, job->segment, snapshot_put, &writer);
    return error ? error : snapshot_finish(&writer);
}

int attached_snapshot(struct attached_process *process, enum detail detail, struct blob **snapshot)
{
    struct job job = {&process->segment, detail};
    uint64_t resident_bytes = proc_resident_bytes(target_reader(&process->sampler.target));
    if (resident_bytes)
        process->segment.header->info.resident_bytes = resident_bytes;
    if (detail == DETAIL_STACKS)
        look_all(&process->sampler, &job.stacks);
    int error = blob_fill(snapshot, SNAPSHOT_LIMIT_BYTES, put_snapshot, &job);
    look_all_free(&job.stacks);
    if (!error)
        (*snapshot)->is_checked = true;
    return error;
}

void attached_close(struct attached_process *process)
{
    thread_buffers_close_all(&process->sampler.threads);
    sampler_free(&process->sampler);
    if (process->segment.base)
        munmap(process->segment.base, process->segment.geometry.bytes);
    if (process->segment_file >= 0)
        close(process->segment_file);
    free(process);
}
