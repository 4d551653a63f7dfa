#include "runtime/sampling/buffer_watch.h"

#include "runtime/process/os.h"
#include "runtime/record/kernel_tick.h"

#include <sys/mman.h>

/* Pages that stand in for a buffer while a probe may still read its head. */
static struct stand_in {
    void *page;
    const struct writer *writer;
} stand_ins[64];
static uint32_t stand_in_count;

static void drop_stand_ins(void)
{
    for (uint32_t i = stand_in_count; i-- > 0;) {
        if (!tick_has_left_samples(stand_ins[i].writer))
            continue;
        munmap(stand_ins[i].page, sample_buffer_bytes(0));
        stand_ins[i] = stand_ins[--stand_in_count];
    }
}

void buffer_watch_forget(void)
{
    stand_in_count = 0;
}

void buffer_watch_begin(struct sampled_thread *thread, const struct slot *slot)
{
    /* Of two slots with one thread id, the older belongs to a thread that is gone. */
    if (thread->writer && (int32_t)(slot->serial - thread->writer_serial) < 0)
        return;
    thread->writer = &session_get()->writers[slot->index];
    thread->writer_serial = slot->serial;
    tick_watch_samples(thread->writer, &thread->buffer.page->head);
}

/* Gives whether a probe could be reading the buffer. */
static bool call_off_writer(struct sampled_thread *thread)
{
    if (thread->writer && !tick_leave_samples(thread->writer, &thread->buffer.page->head))
        thread->writer = NULL;
    return thread->writer && os_thread_exists(thread->tid);
}

void buffer_watch_end(struct sampled_thread *first, uint32_t count)
{
    bool must_wait = false;
    drop_stand_ins();
    for (uint32_t i = 0; i < count; i++)
        must_wait |= call_off_writer(&first[i]);
    /* Probes have no fence. The pause lets a guard that has just been set reach memory. */
    if (must_wait)
        os_wait(&(uint32_t){0}, 0, 100 * NS_PER_US);
    for (struct sampled_thread *thread = first; thread < first + count; thread++) {
        bool may_be_read = thread->writer && !tick_has_left_samples(thread->writer);
        if (may_be_read && thread->buffer.is_perf && stand_in_count < COUNT_OF(stand_ins))
            stand_ins[stand_in_count++] = (struct stand_in){thread->buffer.page, thread->writer};
        sample_buffer_close(&thread->buffer, may_be_read);
        thread->writer = NULL;
    }
}
