/* C++'s operators new and delete, under their mangled names. Those of the standard library call
 * malloc, but an allocator's own do not. Exceptions pass through here. */
#include "heap/draw.h"
#include "heap/symbols.h"

#include <dlfcn.h>
#include <stdlib.h>

/* Their further arguments, if any, are an alignment, a size, or a reference to std::nothrow. */
typedef void *new_operator(size_t bytes, size_t second, size_t third);
typedef void delete_operator(void *block, size_t second, size_t third);

static bool is_replaced(uintptr_t function)
{
    return function && function - (uintptr_t)__ehdr_start >= (uintptr_t)(etext - __ehdr_start);
}

/* A C program has no operators, so ours would displace those of a plugin that it loads. If only a
 * plugin has brought us, then we are not among the program's symbols, and displace nothing. */
static void withdraw(const char *name)
{
    void *first = symbols_find(dlopen(NULL, RTLD_LAZY), name);
    if (first && !is_replaced((uintptr_t)first))
        symbols_withdraw(name, first);
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
HOOK __attribute__((weak)) void (*_ZSt15get_new_handlerv(void))(void);
HOOK __attribute__((weak)) void _ZSt17__throw_bad_allocv(void);
/* NOLINTEND(bugprone-reserved-identifier) */

static void *take(size_t bytes, size_t alignment)
{
    void *block = NULL;
    if (!alignment)
        return malloc(max_u64(bytes, 1));
    return posix_memalign(&block, max_u64(alignment, sizeof block), max_u64(bytes, 1)) ? NULL
                                                                                       : block;
}

/* Only the standard library knows the new-handler, and can throw. */
static OUT_OF_LINE void *new_by_malloc(const char *name, size_t bytes, size_t second, size_t third)
{
    static const char *const libraries[] = {"libstdc++.so.6", "libc++abi.so.1"};
    size_t alignment = strstr(name, "align_val_t") ? second : 0;
    void *block = take(bytes, alignment);
    for (size_t i = 0; !block && i < COUNT_OF(libraries); i++) {
        void *library = dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD);
        new_operator *standard;
        *(void **)&standard = library ? dlsym(library, name) : NULL;
        if (standard)
            return standard(bytes, second, third);
    }
    if (block || strstr(name, "nothrow"))
        return block;
    while (!block && _ZSt15get_new_handlerv && _ZSt15get_new_handlerv()) {
        _ZSt15get_new_handlerv()();
        block = take(bytes, alignment);
    }
    if (!block && _ZSt17__throw_bad_allocv)
        _ZSt17__throw_bad_allocv();
    if (!block)
        abort();
    return block;
}

/* A program that is linked with a static libstdc++ has no next definition, and calls ours. Each
 * form then does what the standard says: it calls a simpler one, which the program may have
 * replaced. */
HOT_INLINE void *new_by_default(const char *name, new_operator *simpler, new_operator *simplest,
                                size_t bytes, size_t second, size_t third)
{
    simpler = is_replaced((uintptr_t)simpler) ? simpler : simplest;
    return is_replaced((uintptr_t)simpler) ? simpler(bytes, second, 0)
                                           : new_by_malloc(name, bytes, second, third);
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
#define FIND_NEXT(type, name)                                    \
    static type *next##name;                                     \
    static bool is_known##name;                                  \
    static void find##name(void)                                 \
    {                                                            \
        *(void **)&next##name = symbols_find(RTLD_NEXT, #name);  \
        is_known##name = true;                                   \
    }                                                            \
    __attribute__((constructor)) static void prepare##name(void) \
    {                                                            \
        find##name();                                            \
        if (!next##name)                                         \
            withdraw(#name);                                     \
    }

#define NEW(name, simpler, simplest)                                                            \
    FIND_NEXT(new_operator, name)                                                               \
    HOOK new_operator name;                                                                     \
    HOOK void *name(size_t bytes, size_t second, size_t third)                                  \
    {                                                                                           \
        if (unlikely(!is_known##name))                                                          \
            find##name();                                                                       \
        uint64_t left = heap_thread.left;                                                       \
        return count_once(likely(next##name)                                                    \
                              ? next##name(bytes, second, third)                                \
                              : new_by_default(#name, simpler, simplest, bytes, second, third), \
                          bytes, left);                                                         \
    }

#define DELETE(name, by_default)                             \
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
            (by_default);                                    \
    }

/* NOLINTBEGIN(bugprone-reserved-identifier) */
NEW(_Znwm, NULL, NULL)
NEW(_ZnwmRKSt9nothrow_t, NULL, _Znwm)
NEW(_ZnwmSt11align_val_t, NULL, NULL)
NEW(_ZnwmSt11align_val_tRKSt9nothrow_t, NULL, _ZnwmSt11align_val_t)
NEW(_Znam, NULL, _Znwm)
NEW(_ZnamRKSt9nothrow_t, _Znam, _Znwm)
NEW(_ZnamSt11align_val_t, NULL, _ZnwmSt11align_val_t)
NEW(_ZnamSt11align_val_tRKSt9nothrow_t, _ZnamSt11align_val_t, _ZnwmSt11align_val_t)
DELETE(_ZdlPv, free(block))
DELETE(_ZdlPvm, _ZdlPv(block, 0, 0))
DELETE(_ZdlPvRKSt9nothrow_t, _ZdlPv(block, 0, 0))
DELETE(_ZdlPvSt11align_val_t, free(block))
DELETE(_ZdlPvmSt11align_val_t, _ZdlPvSt11align_val_t(block, third, 0))
DELETE(_ZdlPvSt11align_val_tRKSt9nothrow_t, _ZdlPvSt11align_val_t(block, second, 0))
DELETE(_ZdaPv, _ZdlPv(block, 0, 0))
DELETE(_ZdaPvm, _ZdaPv(block, 0, 0))
DELETE(_ZdaPvRKSt9nothrow_t, _ZdaPv(block, 0, 0))
DELETE(_ZdaPvSt11align_val_t, _ZdlPvSt11align_val_t(block, second, 0))
DELETE(_ZdaPvmSt11align_val_t, _ZdaPvSt11align_val_t(block, third, 0))
DELETE(_ZdaPvSt11align_val_tRKSt9nothrow_t, _ZdaPvSt11align_val_t(block, second, 0))
/* NOLINTEND(bugprone-reserved-identifier) */
