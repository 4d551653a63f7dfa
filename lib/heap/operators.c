/* C++'s operators new and delete, under their mangled names. Those of the standard library call
 * malloc, but an allocator's own do not. Exceptions pass through here. */
#include "heap/draw.h"

#include <dlfcn.h>
#include <stdlib.h>

/* Their further arguments, if any, are an alignment, a size, or a reference to std::nothrow. */
typedef void *new_operator(size_t bytes, size_t second, size_t third);
typedef void delete_operator(void *block, size_t second, size_t third);

/* A C program has none. But if it loads a C++ plugin, that gets ours. */
static enum { NEXT_UNKNOWN, NEXT_EXIST, NEXT_MISSING } presence;

static void *find(const char *name)
{
    int saved = errno;
    if (load_relaxed(&presence) == NEXT_UNKNOWN) {
        store_relaxed(&presence, dlsym(RTLD_NEXT, "_Znwm") ? NEXT_EXIST : NEXT_MISSING);
        dlerror();
    }
    void *found = load_relaxed(&presence) == NEXT_EXIST ? dlsym(RTLD_NEXT, name) : NULL;
    errno = saved;
    return found;
}

/* Only the standard library can call the new-handler, or throw. */
static OUT_OF_LINE void *new_by_malloc(const char *name, size_t bytes, size_t second, size_t third)
{
    static const char *const libraries[] = {"libstdc++.so.6", "libc++abi.so.1"};
    size_t alignment = strstr(name, "align_val_t") ? second : 0;
    void *block = NULL;
    if (!alignment)
        block = malloc(max_u64(bytes, 1));
    else if (posix_memalign(&block, max_u64(alignment, sizeof block), max_u64(bytes, 1)) != 0)
        block = NULL;
    for (size_t i = 0; !block && i < COUNT_OF(libraries); i++) {
        void *library = dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD);
        new_operator *standard;
        *(void **)&standard = library ? dlsym(library, name) : NULL;
        if (standard)
            return standard(bytes, second, third);
    }
    if (!block && !strstr(name, "nothrow"))
        abort();
    return block;
}

/* The call may have gone through malloc, which has then counted the block. Counting is not paused
 * meanwhile, since the call may throw. */
HOT_INLINE void *count_once(void *block, size_t bytes, uint64_t left_before)
{
    if (heap_thread.left == left_before && !heap_passes(bytes))
        heap_draw((uintptr_t)block, bytes);
    return block;
}

/* Looking up takes the loader's lock, so the constructors do it; but another may come first. */
#define FIND_NEXT(type, name)                                 \
    static type *next##name;                                  \
    static bool is_known##name;                               \
    __attribute__((constructor)) static void find##name(void) \
    {                                                         \
        *(void **)&next##name = find(#name);                  \
        is_known##name = true;                                \
    }

#define NEW(name)                                                                          \
    FIND_NEXT(new_operator, name)                                                          \
    HOOK new_operator name;                                                                \
    HOOK void *name(size_t bytes, size_t second, size_t third)                             \
    {                                                                                      \
        if (unlikely(!is_known##name))                                                     \
            find##name();                                                                  \
        uint64_t left = heap_thread.left;                                                  \
        return count_once(likely(next##name) ? next##name(bytes, second, third)            \
                                             : new_by_malloc(#name, bytes, second, third), \
                          bytes, left);                                                    \
    }

#define DELETE(name)                                         \
    FIND_NEXT(delete_operator, name)                         \
    HOOK delete_operator name;                               \
    HOOK void name(void *block, size_t second, size_t third) \
    {                                                        \
        if (unlikely(!is_known##name))                       \
            find##name();                                    \
        if (heap_may_be_sampled((uintptr_t)block))           \
            ringprof_heap_forget_((uintptr_t)block);         \
        if (likely(next##name))                              \
            next##name(block, second, third);                \
        else                                                 \
            free(block);                                     \
    }

/* NOLINTBEGIN(bugprone-reserved-identifier) */
NEW(_Znwm)
NEW(_ZnwmRKSt9nothrow_t)
NEW(_ZnwmSt11align_val_t)
NEW(_ZnwmSt11align_val_tRKSt9nothrow_t)
NEW(_Znam)
NEW(_ZnamRKSt9nothrow_t)
NEW(_ZnamSt11align_val_t)
NEW(_ZnamSt11align_val_tRKSt9nothrow_t)
DELETE(_ZdlPv)
DELETE(_ZdlPvm)
DELETE(_ZdlPvRKSt9nothrow_t)
DELETE(_ZdlPvSt11align_val_t)
DELETE(_ZdlPvmSt11align_val_t)
DELETE(_ZdlPvSt11align_val_tRKSt9nothrow_t)
DELETE(_ZdaPv)
DELETE(_ZdaPvm)
DELETE(_ZdaPvRKSt9nothrow_t)
DELETE(_ZdaPvSt11align_val_t)
DELETE(_ZdaPvmSt11align_val_t)
DELETE(_ZdaPvSt11align_val_tRKSt9nothrow_t)
/* NOLINTEND(bugprone-reserved-identifier) */
