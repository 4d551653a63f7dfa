#include "heap/bypasses.h"

#include "heap/draw.h"
#include "heap/symbols.h"

#include <dlfcn.h>

/* An allocator's own calls. We export none, since programs tell their allocator by those names.
 * The further arguments, if any, are a size or flags. */
#define OWN_CALLS(X)       \
    X(ALLOCATE, mallocx)   \
    X(RESIZE, rallocx)     \
    X(FREE, dallocx)       \
    X(FREE, sdallocx)      \
    X(ALLOCATE, tc_malloc) \
    X(RESIZE, tc_realloc)  \
    X(FREE, tc_free)       \
    X(FREE, tc_free_sized)

#define ALLOCATE(name)                                                  \
    static void *(*next_##name)(size_t bytes, size_t flags);            \
    static void *hook_##name(size_t bytes, size_t flags)                \
    {                                                                   \
        uint64_t left = pause_counting();                               \
        return resume_counting(left, next_##name(bytes, flags), bytes); \
    }

#define RESIZE(name)                                                        \
    static void *(*next_##name)(void *block, size_t bytes, size_t flags);   \
    static void *hook_##name(void *block, size_t bytes, size_t flags)       \
    {                                                                       \
        uint32_t entry = heap_hold(block);                                  \
        uint64_t left = pause_counting();                                   \
        void *resized = next_##name(block, bytes, flags);                   \
        heap_release(entry, block, resized || !bytes ? 0 : HEAP_SAME_SIZE); \
        return resume_counting(left, resized, bytes);                       \
    }

#define FREE(name)                                                        \
    static void (*next_##name)(void *block, size_t second, size_t third); \
    static void hook_##name(void *block, size_t second, size_t third)     \
    {                                                                     \
        heap_release(heap_hold(block), block, 0);                         \
        next_##name(block, second, third);                                \
    }

#define DEFINE(kind, name) kind(name)
OWN_CALLS(DEFINE)

/* A plugin that is loaded with RTLD_DEEPBIND looks in its own libraries first, such as libc. */
static void redirect_family(void)
{
#ifdef RTLD_DEEPBIND
    static const char *const names[] = {"free",   "realloc",  "malloc",        "calloc",
                                        "valloc", "memalign", "aligned_alloc", "posix_memalign"};
    Dl_info self;
    void *ours =
        dladdr(&heap_hooks, &self) ? dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    for (size_t i = 0; ours && i < COUNT_OF(names); i++)
        symbols_redirect(names[i], symbols_find(RTLD_NEXT, names[i]), symbols_find(ours, names[i]));
#endif
}

/* A malloc in another library may be built on that function, and its blocks would count twice. */
static bool is_beside_malloc(void *function)
{
    Dl_info its, mallocs;
    return dladdr(function, &its) && dladdr(symbols_find(RTLD_NEXT, "malloc"), &mallocs) &&
           its.dli_fbase == mallocs.dli_fbase;
}

void bypasses_redirect(void)
{
#define REDIRECT(kind, name)                                                    \
    *(void **)&next_##name = symbols_find(RTLD_NEXT, #name);                    \
    if (is_beside_malloc(*(void **)&next_##name) || strcmp(#kind, "FREE") == 0) \
        symbols_redirect(#name, *(void **)&next_##name, (void *)(uintptr_t)hook_##name);
    OWN_CALLS(REDIRECT)
    redirect_family();
}
