/* libringprof-heap makes itself known. */
#include "runtime/api/lifecycle.h"
#include "runtime/collector/collector.h"
#include "runtime/heap/heap_tables.h"
#include "runtime/process/session.h"

/* The collector follows the settings after each job. */
static int do_nothing(struct dump dump, const void *unused)
{
    (void)dump;
    (void)unused;
    return 0;
}

void ringprof_heap_offer_(struct heap_hooks *hooks)
{
    struct lifecycle_guard guard = lifecycle_lock();
    store_release(&heap_offered, hooks); /* order(hooks): release, so they have been filled in */
    if (collector_is_started() && session_is_running(session_get()))
        collector_run(do_nothing, NULL);
    lifecycle_unlock(guard);
}
