/* The malloc family. Each passes on to the next definition in the loader's order. */
#include "heap/draw.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
static void *first_malloc(size_t bytes);
static void first_free(void *block);

static struct {
    void *(*malloc)(size_t bytes);
    void (*free)(void *block);
    void *(*calloc)(size_t count, size_t bytes);
    void *(*realloc)(void *block, size_t bytes);
    int (*posix_memalign)(void **block, size_t alignment, size_t bytes);
    void *(*aligned_alloc)(size_t alignment, size_t bytes);
    void *(*memalign)(size_t alignment, size_t bytes);
    void *(*valloc)(size_t bytes);
    void *(*pvalloc)(size_t bytes);
} next = {first_malloc, first_free};

/* Before glibc 2.34, looking a function up takes memory. That is never given back. */
static struct {
    _Alignas(16) char bytes[KIB];
    size_t used;
    bool is_open;
} early;

static void *take_early(size_t bytes)
{
    char *block = early.bytes + early.used;
    if (bytes >= sizeof early.bytes - early.used)
        return NULL;
    early.used += (bytes | 15) + 1;
    heap_hooks.filter[heap_filter_index((uintptr_t)block)]++;
    return block;
}

static bool is_early(const void *block)
{
    return (uintptr_t)block - (uintptr_t)early.bytes < sizeof early.bytes;
}

/* The first call comes before there is a second thread, since making one allocates. */
static bool find_next(void)
{
    if (likely(next.malloc != first_malloc) || early.is_open)
        return !early.is_open;
    int saved = errno;
    early.is_open = true;
#define FIND(name) *(void **)&next.name = dlsym(RTLD_NEXT, #name)
    FIND(free);
    FIND(calloc);
    FIND(realloc);
    FIND(posix_memalign);
    FIND(aligned_alloc);
    FIND(memalign);
    FIND(valloc);
#ifdef __GLIBC__
    FIND(pvalloc);
#endif
    FIND(malloc);
    early.is_open = false;
    errno = saved;
    return true;
}

static void *first_malloc(size_t bytes)
{
    return find_next() ? next.malloc(bytes) : take_early(bytes);
}

static void first_free(void *block)
{
    if (find_next())
        next.free(block);
}

static OUT_OF_LINE void *malloc_and_draw(size_t bytes)
{
    void *block = next.malloc(bytes);
    heap_draw((uintptr_t)block, bytes);
    return block;
}

HOOK void *malloc(size_t bytes)
{
    return heap_passes(bytes) ? next.malloc(bytes) : malloc_and_draw(bytes);
}

/* In this order, since another thread may get the address as soon as it is free. */
static OUT_OF_LINE void forget_and_free(void *block)
{
    if (is_early(block))
        return;
    ringprof_heap_forget_((uintptr_t)block);
    next.free(block);
}

HOOK void free(void *block)
{
    if (heap_may_be_sampled((uintptr_t)block))
        forget_and_free(block);
    else
        next.free(block);
}

/* musl makes the rest of the family from malloc, and has no unwind tables. So the hook that the
 * program has called counts the block, and one inside it lets all pass. */
HOT_INLINE uint64_t pause_counting(void)
{
    uint64_t left = heap_thread.left;
    heap_thread.left = UINT64_MAX;
    return left;
}

HOT_INLINE void *resume_counting(uint64_t left, void *block, size_t bytes)
{
    heap_thread.left = left;
    if (block && !heap_passes(bytes))
        heap_draw((uintptr_t)block, bytes);
    return block;
}

HOOK void *calloc(size_t count, size_t bytes)
{
    if (!find_next())
        return take_early(count * bytes);
    uint64_t left = pause_counting();
    return resume_counting(left, next.calloc(count, bytes), count * bytes);
}

/* It counts as a free and a new block. If it fails, the old one is no longer in the profile. */
HOOK void *realloc(void *block, size_t bytes)
{
    if (!find_next())
        return NULL;
    if (heap_may_be_sampled((uintptr_t)block))
        ringprof_heap_forget_((uintptr_t)block);
    uint64_t left = pause_counting();
    return resume_counting(left, next.realloc(block, bytes), bytes);
}

/* This and the last two call whichever function the program has, which need not be ours. */
HOOK void *reallocarray(void *block, size_t count, size_t bytes)
{
    if (!__builtin_mul_overflow(count, bytes, &bytes))
        return realloc(block, bytes); /* NOLINT(clang-analyzer-optin.portability.UnixAPI) */
    errno = ENOMEM;
    return NULL;
}

HOOK int posix_memalign(void **block, size_t alignment, size_t bytes)
{
    if (!find_next())
        return ENOMEM;
    uint64_t left = pause_counting();
    int error = next.posix_memalign(block, alignment, bytes);
    resume_counting(left, error ? NULL : *block, bytes);
    return error;
}

#define FORWARD(name, parameters, arguments)                      \
    HOOK void *name parameters                                    \
    {                                                             \
        if (!find_next())                                         \
            return NULL;                                          \
        uint64_t left = pause_counting();                         \
        return resume_counting(left, next.name arguments, bytes); \
    }
FORWARD(aligned_alloc, (size_t alignment, size_t bytes), (alignment, bytes))
FORWARD(memalign, (size_t alignment, size_t bytes), (alignment, bytes))
FORWARD(valloc, (size_t bytes), (bytes))
#ifdef __GLIBC__
FORWARD(pvalloc, (size_t bytes), (bytes))
#endif

/* C23's. The size is only a hint. */
HOOK void free_sized(void *block, size_t bytes);
HOOK void free_sized(void *block, size_t bytes)
{
    (void)bytes;
    free(block);
}

HOOK void free_aligned_sized(void *block, size_t alignment, size_t bytes);
HOOK void free_aligned_sized(void *block, size_t alignment, size_t bytes)
{
    (void)alignment;
    free_sized(block, bytes);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* Or else all children would sample the same blocks. */
static void draw_anew(void)
{
    heap_thread = (struct heap_thread){0};
}

/* The program itself, or a library that the loader has put first, may have a malloc of its own. */
__attribute__((constructor)) static void offer(void)
{
    void *(*programs_malloc)(size_t bytes), (*programs_free)(void *block);
    *(void **)&programs_malloc = dlsym(RTLD_DEFAULT, "malloc");
    *(void **)&programs_free = dlsym(RTLD_DEFAULT, "free");
    find_next();
    uint64_t left = heap_thread.left;
    programs_free(programs_malloc(1));
    heap_hooks.are_in_effect = heap_thread.left != left;
    heap_hooks.code_from = (uintptr_t)__ehdr_start;
    heap_hooks.code_to = (uintptr_t)etext;
    ringprof_heap_offer_(&heap_hooks);
    heap_thread.left = 0;
    pthread_atfork(NULL, NULL, draw_anew);
}
