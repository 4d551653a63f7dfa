/* What a fork does to the writer of the thread that forks. */
#include "runtime/process/os.h"
#include "runtime/record/writer.h"

#include <sys/auxv.h>
#include <sys/mman.h>

/* For a fork from inside a probe. Shared, since two threads hardly do that at the same moment. */
static struct {
    struct writer writer, *place;
    struct session session;
} interrupted;

/* A buffer of samples is not inherited, and the probe may be about to read its head. */
static void cover_sample_head(const struct writer *writer)
{
    size_t bytes = getauxval(AT_PAGESZ);
    void *page = (void *)((uintptr_t)writer->abi.sample_head & ~(bytes - 1));
    void *cover = mmap(page, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (cover != page && cover != MAP_FAILED)
        munmap(cover, bytes);
}

void writer_before_fork(void)
{
    const struct writer *writer = writer_self();
    const struct session *session = session_get();
    bool is_real = !writer_is_sentinel(writer);
    if (!this_thread.is_forked)
        this_thread.had_main_stack = (pid_t)os_tid() == session->pid;
    if (is_real)
        this_thread.begun_at_fork = writer->begun + writer->begun_excess + writer->forgiven_ends;
    this_thread.forked_in_probe = is_real ? (load_relaxed(&writer->abi.state) & WORD_KIND_MASK) != 0
                                          : writer == &writer_sentinels[WRITER_CLAIMING];
    this_thread.forked_in_probe |= session_is_pinned_here();
    if (this_thread.forked_in_probe) {
        interrupted.place = this_thread.held ? this_thread.held : writer_self();
        interrupted.writer = *interrupted.place;
        interrupted.session = *session;
    }
}

bool writer_in_child(void)
{
    this_thread.is_forked = true;
    this_thread.tid = 0;
    this_thread.stack_writer = &writer_sentinels[WRITER_UNCLAIMED];
    writer_become(&writer_sentinels[this_thread.forked_in_probe ? WRITER_NEVER : WRITER_UNCLAIMED]);
    if (!this_thread.forked_in_probe)
        return true;
    /* The probe goes on when the handler returns, so it gets private memory to finish in. */
    struct session *session = session_get();
    struct segment *segment = &session->segment;
    *session = interrupted.session;
    session->running = 0;
    session->pid = 0;
    if (!writer_is_sentinel(interrupted.place))
        *interrupted.place = interrupted.writer;
    if (interrupted.writer.abi.sample_head)
        cover_sample_head(&interrupted.writer);
    if (segment->base &&
        mmap(segment->base, segment->geometry.bytes, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) != MAP_FAILED)
        segment_format(segment, SEGMENT_MIN_CAP_BYTES, segment->geometry.bytes);
    return false;
}
