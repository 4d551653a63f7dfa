#include "runtime/sampling/buffer_watch.h"

#include "runtime/process/os.h"
#include "runtime/record/kernel_tick.h"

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
    for (uint32_t i = 0; i < count; i++)
        must_wait |= call_off_writer(&first[i]);
    /* Probes have no fence. The pause lets a guard that has just been set reach memory. */
    if (must_wait)
        os_wait(&(uint32_t){0}, 0, 100 * NS_PER_US);
    for (struct sampled_thread *thread = first; thread < first + count; thread++) {
        sample_buffer_close(&thread->buffer,
                            thread->writer && !tick_has_left_samples(thread->writer));
        thread->writer = NULL;
    }
}
