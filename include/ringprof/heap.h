/* For a pool, or an allocator that is built into the program: reports its blocks to the heap
 * profile. Link with `pkg-config ringprof-heap`. Both are safe on any thread, and keep errno. */
#ifndef RINGPROF_HEAP_H
#define RINGPROF_HEAP_H

#include <stddef.h>

#ifdef RINGPROF_DISABLE
#define ringprof_heap_alloc(block, bytes) ((void)(block), (void)(bytes))
#define ringprof_heap_free(block) ((void)(block))
#else

#ifdef __cplusplus
extern "C" {
#endif

/* After the block has been taken from the pool. */
__attribute__((visibility("default"))) void ringprof_heap_alloc(const void *block, size_t bytes);

/* Before it goes back. One that was never reported is ignored. */
__attribute__((visibility("default"))) void ringprof_heap_free(const void *block);

#ifdef __cplusplus
}
#endif

#endif
#endif
