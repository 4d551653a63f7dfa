#include "runtime/process/session.h"

#include "core/shm/ring.h"
#include "core/util/doze.h"
#include "runtime/process/os.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef F_SEAL_FUTURE_WRITE
#define F_SEAL_FUTURE_WRITE 0x10
#endif

#define OPEN_STEP_BYTES (256 * KIB)
#define DRAIN_TIMEOUT_NS (50 * NS_PER_MS)
#define INSTEAD_OF_DOZE_NS (10 * NS_PER_MS)
#define REST_TIMEOUT_NS (200 * NS_PER_MS)

static struct session no_session;
struct session *session_pointer = &no_session;
static uint32_t writer_capacity;
static RINGPROF_TLS_ uint32_t own_pins;

struct session *session_pin(void)
{
    struct session *session = session_get();
    if (!session_is_running(session))
        return NULL;
    bump_owned(&own_pins);
    /* order(visitors): seq_cst, so that we see the halt or whoever halted sees us. */
    add_seq_cst(&session->pins, 1);
    if (load_seq_cst(&session->running))
        return session;
    session_unpin(session);
    return NULL;
}

void session_unpin(struct session *session)
{
    sub_seq_cst(&session->pins, 1); /* order(visitors): what we did comes before the halt */
    store_relaxed(&own_pins, own_pins - 1);
}

bool session_is_pinned_here(void)
{
    return load_relaxed(&own_pins) != 0;
}

void session_ring(struct session *session)
{
    struct header *header = session->segment.header;
    /* order(asleep): seq_cst, so that we see the collector asleep or it sees the bell change. */
    add_seq_cst(&header->doorbell, 1);
    if (!exchange_seq_cst(&header->asleep, 0))
        return;
    int saved = errno;
    uint32_t dozer = exchange_seq_cst(&session->dozer, 0);
    if (dozer)
        syscall(SYS_tgkill, session->pid, dozer, DOZE_SIGNAL);
    else
        os_wake(&header->doorbell);
    errno = saved;
}

void session_ring_if_running(void)
{
    struct session *session = session_pin();
    if (!session)
        return;
    session_ring(session);
    session_unpin(session);
}

void session_note_thread(void)
{
    struct session *session = session_get();
    if (load_relaxed(&session->awaits_thread) && exchange_seq_cst(&session->awaits_thread, 0))
        session_ring_if_running();
}

/* False if there is work to do first. */
static bool fall_asleep(const struct segment *segment, uint32_t bell)
{
    struct header *header = segment->header;
    /* order(asleep): seq_cst, so that a writer sees us asleep or we see its chunk and its bell. */
    store_seq_cst(&header->asleep, 1);
    return load_seq_cst(&header->queued_chunks) < segment->geometry.queue_capacity / WAKE_SHARE &&
           load_seq_cst(&header->doorbell) == bell;
}

void session_sleep(uint32_t bell, uint64_t timeout_ns)
{
    const struct segment *segment = &session_get()->segment;
    if (fall_asleep(segment, bell))
        os_wait(&segment->header->doorbell, bell, timeout_ns);
    store_relaxed(&segment->header->asleep, 0);
}

/* Ours come from tgkill or from a file. Past RLIMIT_SIGPENDING the kernel drops the details, which
 * leaves no sender. */
static bool is_meant_for_host(const siginfo_t *information)
{
    int code = information->si_code;
    return code == SI_USER ? information->si_pid != 0
                           : code < 0 && code != SI_TKILL && code != SI_SIGIO;
}

/* Gives false if none came. Waiting also takes one that was sent to a host that blocks it. */
static bool await_doze_signal(struct session *session, uint64_t timeout_ns)
{
    const uint64_t awaited = UINT64_C(1) << (DOZE_SIGNAL - 1);
    struct timespec timeout = {(time_t)(timeout_ns / NS_PER_S), (long)(timeout_ns % NS_PER_S)};
    siginfo_t information = {0};
    /* Where a filter refuses that call, it has not slept at all. */
    if (syscall(SYS_rt_sigtimedwait, &awaited, &information, &timeout, sizeof awaited) < 0)
        return errno != EAGAIN;
    if (!is_meant_for_host(&information))
        return true;
    session->host_uses_doze_signal = true;
    /* This goes to the whole process. Only under its own id may a thread name another sender. */
    if (syscall(SYS_rt_sigqueueinfo, os_tid(), DOZE_SIGNAL, &information) != 0)
        kill(session->pid, DOZE_SIGNAL);
    return true;
}

bool session_doze(uint32_t bell, uint64_t timeout_ns, bool (*is_still)(void))
{
    struct session *session = session_get();
    if (session->host_uses_doze_signal) {
        session_sleep(bell, min_u64(timeout_ns, INSTEAD_OF_DOZE_NS));
        return true;
    }
    store_seq_cst(&session->dozer, os_tid()); /* order(asleep) */
    session_reset_writers();
    bool is_woken = !fall_asleep(&session->segment, bell) || !is_still() ||
                    await_doze_signal(session, timeout_ns);
    store_relaxed(&session->segment.header->asleep, 0);
    store_relaxed(&session->dozer, 0);
    return is_woken;
}

void session_await_drain(struct session *session)
{
    /* A wake-up that is lost costs only the timeout. */
    uint32_t drains = load_relaxed(&session->drains);
    store_relaxed(&session->waiters, 1);
    session_ring(session);
    os_wait(&session->drains, drains, DRAIN_TIMEOUT_NS);
}

void session_announce_drain(void)
{
    struct session *session = session_get();
    if (!load_relaxed(&session->waiters))
        return;
    store_relaxed(&session->waiters, 0);
    bump_owned(&session->drains);
    os_wake(&session->drains);
}

bool session_exists(void)
{
    const struct session *session = session_get();
    return session->segment.base && session->pid == getpid();
}

/* A host that locks its memory would otherwise have all of the cap made resident. */
static bool open_to(struct segment *segment, uint32_t bytes)
{
    bytes = (uint32_t)min_u64((bytes / OPEN_STEP_BYTES + 1) * (uint64_t)OPEN_STEP_BYTES,
                              segment->geometry.bytes);
    int saved = errno;
    bool opened = mprotect(segment->base, bytes, PROT_READ | PROT_WRITE) == 0;
    errno = saved;
    uint32_t *mark = &segment->header->open_bytes;
    /* order(open): release, or a probe could touch pages that are still closed. */
    for (uint32_t seen = opened ? load_relaxed(mark) : bytes; seen < bytes;) {
        if (swap_if_acq_rel(mark, &seen, bytes))
            break;
    }
    return opened;
}

static uint32_t headroom_bytes(const struct segment *segment)
{
    return segment->geometry.stall_capacity * BLOCK_BYTES +
           (uint32_t)min_u64(segment->geometry.bytes / 8, 4 * (uint64_t)MIB);
}

void session_keep_headroom(void)
{
    struct segment *segment = &session_get()->segment;
    uint64_t wanted = min_u64(load_relaxed(&segment->header->used_bytes) + headroom_bytes(segment),
                              segment->geometry.bytes);
    if (load_relaxed(&segment->header->open_bytes) < wanted)
        open_to(segment, (uint32_t)wanted);
}

static int make_file(uint32_t bytes)
{
    int fd = memfd_create("ringprof", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return -errno;
    if (ftruncate(fd, bytes) == 0)
        return fd;
    int error = -errno;
    close(fd);
    return error;
}

static void seal_and_keep(int fd, struct private_fd *file)
{
    int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
    /* Kernels before 5.1 lack the seal against new writers. */
    if (fcntl(fd, F_ADD_SEALS, seals | F_SEAL_FUTURE_WRITE) == 0 ||
        (errno == EINVAL && fcntl(fd, F_ADD_SEALS, seals) == 0))
        private_fd_adopt(file, fd);
    else
        close(fd);
}

static int map_segment(struct segment *segment, uint32_t cap_bytes, struct private_fd *file)
{
    uint32_t bytes = segment_geometry(cap_bytes).bytes;
    int fd = make_file(bytes);
    if (fd < 0)
        return fd;
    void *base = mmap(NULL, bytes, PROT_NONE, MAP_SHARED, fd, 0);
    int error = base == MAP_FAILED ? -errno : 0;
    if (!error) {
        pages_disown(base, bytes);
        segment_view(segment, base, cap_bytes);
        segment->open = open_to;
        if (madvise(base, bytes, MADV_DONTFORK) != 0 ||
            !open_to(segment, segment->geometry.blocks_at + headroom_bytes(segment))) {
            munmap(base, bytes);
            error = -ENOMEM;
        }
    }
    if (error) {
        close(fd);
        return error;
    }
    /* Dumping core reads every page, which would fill the whole cap in a dying host. */
    madvise(base, bytes, MADV_DONTDUMP);
    segment_format(segment, cap_bytes, segment->header->open_bytes);
    seal_and_keep(fd, file);
    return 0;
}

static bool write_part(int fd, const struct segment *segment, uint32_t from, uint64_t bytes)
{
    return pwrite(fd, segment->base + from, bytes, from) == (ssize_t)bytes;
}

/* A probe that was at work during the halt may have recorded after the last drain. Reading a head
 * acquires the records below it, or the copy could miss them. */
static void acquire_records(const struct segment *segment)
{
    for (struct slot *slot = slot_first(segment); slot; slot = slot_at(segment, slot->next))
        (void)ring_head(segment, slot);
}

/* The parts that are in use only: reading a page that was never touched would allocate it. */
static bool write_used(int fd, const struct segment *segment)
{
    const struct geometry *geometry = &segment->geometry;
    const struct header *header = segment->header;
    return write_part(fd, segment, 0,
                      geometry->names_at + header->name_count * sizeof(struct name)) &&
           write_part(fd, segment, geometry->text_at, header->text_bytes) &&
           write_part(fd, segment, geometry->links_at, header->used_bytes - geometry->links_at);
}

static void move_to_new_file(struct segment *segment, struct private_fd *file)
{
    uint32_t bytes = segment->geometry.bytes, open_bytes = segment->header->open_bytes;
    int fd = session_await_rest() ? make_file(bytes) : -1;
    if (fd < 0)
        return;
    acquire_records(segment);
    if (!write_used(fd, segment) || mmap(segment->base, open_bytes, PROT_READ | PROT_WRITE,
                                         MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED) {
        close(fd);
        return;
    }
    bool whole =
        open_bytes == bytes || mmap(segment->base + open_bytes, bytes - open_bytes, PROT_NONE,
                                    MAP_SHARED | MAP_FIXED, fd, open_bytes) != MAP_FAILED;
    pages_disown(segment->base, bytes);
    madvise(segment->base, bytes, MADV_DONTFORK);
    madvise(segment->base, bytes, MADV_DONTDUMP);
    if (whole)
        seal_and_keep(fd, file);
    else
        close(fd);
}

int session_open(uint32_t cap_bytes, struct private_fd *file)
{
    struct session *session = session_get();
    if (session_exists()) {
        move_to_new_file(&session->segment, file);
        return 0;
    }
    /* A session that is too small stays mapped, since a probe may be looking at it. */
    uint32_t slots = segment_geometry(cap_bytes).slot_capacity;
    if (slots > writer_capacity) {
        session = os_map_wiped(sizeof *session + slots * sizeof(struct writer));
        if (!session)
            return -ENOMEM;
        writer_capacity = slots;
        /* order(session): release, or a probe could use memory that is not yet wiped by forks. */
        store_release(&session_pointer, session);
    }
    struct segment segment;
    int error = map_segment(&segment, cap_bytes, file);
    if (error)
        return error;
    session->writers = (struct writer *)(session + 1);
    session->main_stack_top = getauxval(AT_RANDOM);
    session->pid = getpid();
    session->segment = segment;
    return 0;
}

void session_run(void)
{
    struct session *session = session_get();
    store_relaxed(&session->epoch, session->epoch + 1);
    /* order(running): release, or a probe could use a segment that is half made. */
    store_release(&session->running, 1);
}

void session_reset_writers(void)
{
    struct session *session = session_get();
    uint32_t count = load_relaxed(&session->segment.header->slot_count);
    for (uint32_t i = 0; i < count; i++) {
        store_relaxed(&session->writers[i].inline_limit, 0);
        store_relaxed(&session->writers[i].abi.limit, 0);
    }
}

void session_halt(void)
{
    store_seq_cst(&session_get()->running, 0); /* order(visitors) */
    session_reset_writers();
}

static bool is_at_rest(const struct session *session)
{
    if (load_seq_cst(&session->pins)) /* order(visitors) */
        return false;
    uint32_t count = load_relaxed(&session->segment.header->slot_count);
    for (uint32_t i = 0; i < count; i++) {
        const struct writer *writer = &session->writers[i];
        /* order(rest): acquire, so what the library's probes wrote to the segment is visible. */
        if (load_acquire(&writer->abi.state) & WORD_KIND_MASK || load_relaxed(&writer->abi.limit))
            return false;
    }
    return true;
}

bool session_await_rest(void)
{
    struct session *session = session_get();
    uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + REST_TIMEOUT_NS;
    for (uint32_t never = 0; clock_ns(CLOCK_MONOTONIC) < deadline_ns;) {
        /* Probes have no fence, so that they are cheap. The pause lets a guard that was set just
         * before the recall reach memory; a probe that sets one after it finds the limit at 0. */
        session_reset_writers();
        os_wait(&never, 0, 100 * NS_PER_US);
        if (!is_at_rest(session))
            continue;
        /* And this one does the same for what a probe stored before it cleared its guard. */
        os_wait(&never, 0, 100 * NS_PER_US);
        return true;
    }
    return false;
}

bool session_discard(void)
{
    struct session *session = session_get();
    if (!session_exists())
        return true;
    if (!session_await_rest() || session->segment.header->slot_count)
        return false;
    munmap(session->segment.base, session->segment.geometry.bytes);
    session->segment.base = NULL;
    return true;
}

void session_wipe(void)
{
    struct session *session = session_get();
    if (session->segment.base)
        memset(session, 0, sizeof *session + writer_capacity * sizeof(struct writer));
}
