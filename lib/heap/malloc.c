/* The malloc family. Each passes on to the next definition in the loader's order. */
#include "heap/bypasses.h"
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
    size_t (*usable_size)(void *block); /* NULL unless it is known to be that allocator's */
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

HOOK void *calloc(size_t count, size_t bytes)
{
    if (!find_next())
        return take_early(count * bytes);
    uint64_t left = pause_counting();
    return resume_counting(left, next.calloc(count, bytes), count * bytes);
}

/* There are eight to each doubling. */
static uint64_t size_class(void *block)
{
    uint64_t bytes = next.usable_size(block) | 8;
    int shift = 60 - __builtin_clzll(bytes);
    return bytes >> shift << shift;
}

/* It counts as a free and a new block. But a large one that stays in its place and its size class
 * stays sampled or unsampled, or a buffer that grows in small steps would be sampled at each. */
HOOK void *realloc(void *block, size_t bytes)
{
    if (!find_next())
        return NULL;
    uint64_t class = block && bytes >= 4 * KIB && next.usable_size ? size_class(block) : 0;
    uint32_t entry = heap_hold(block);
    uint64_t left = pause_counting();
    void *resized = next.realloc(block, bytes);
    bool is_same = class && resized == block && size_class(resized) == class;
    heap_release(entry, block, is_same ? bytes : resized || !bytes ? 0 : HEAP_SAME_SIZE);
    resume_counting(left, is_same ? NULL : resized, bytes);
    return resized;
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

/* An allocator that lacks this function leaves us libc's, which must not see its blocks. */
static void find_usable_size(void)
{
    void *found = dlsym(RTLD_NEXT, "malloc_usable_size");
    Dl_info its, reallocs;
    if (dladdr(found, &its) && dladdr(*(void **)&next.realloc, &reallocs) &&
        its.dli_fbase == reallocs.dli_fbase)
        *(void **)&next.usable_size = found;
}

/* The program itself, or a library that the loader has put first, may have a malloc of its own. */
__attribute__((constructor)) static void offer(void)
{
    void *(*programs_malloc)(size_t bytes), (*programs_free)(void *block);
    /* Not RTLD_DEFAULT, which in a plugin that is loaded with RTLD_DEEPBIND would find ours. */
    void *program = dlopen(NULL, RTLD_LAZY);
    *(void **)&programs_malloc = dlsym(program, "malloc");
    *(void **)&programs_free = dlsym(program, "free");
    find_next();
    find_usable_size();
    uint64_t left = heap_thread.left;
    programs_free(programs_malloc(1));
    heap_hooks.are_in_effect = heap_thread.left != left;
    if (heap_hooks.are_in_effect)
        bypasses_redirect();
    heap_hooks.code_from = (uintptr_t)__ehdr_start;
    heap_hooks.code_to = (uintptr_t)etext;
    ringprof_heap_offer_(&heap_hooks);
    heap_thread.left = 0;
    pthread_atfork(NULL, NULL, draw_anew);
}
