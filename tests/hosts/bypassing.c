/* bypassing [PLUGIN]: frees 100 MB from malloc by ways that are not among the hooks' symbols, and
 * leaks as much by them. Those are a plugin that binds deeply, or else the allocator's own calls.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define BLOCKS 25000
#define BYTES 4000

void *mallocx(size_t bytes, int flags) __attribute__((weak));
void *rallocx(void *block, size_t bytes, int flags) __attribute__((weak));
void sdallocx(void *block, size_t bytes, int flags) __attribute__((weak));
void *tc_malloc(size_t bytes) __attribute__((weak));
void tc_free(void *block) __attribute__((weak));

static void *blocks[BLOCKS];

static __attribute__((noinline)) void own_calls_here(void **block)
{
    void *made = mallocx ? rallocx(mallocx(BYTES / 4, 0), BYTES, 0) : tc_malloc(BYTES);
    if (sdallocx)
        sdallocx(*block, BYTES, 0);
    else
        tc_free(*block);
    __atomic_store_n(block, made, __ATOMIC_RELAXED);
}

int main(int count, char **arguments)
{
    void (*work)(void *block) = NULL;
#ifdef RTLD_DEEPBIND
    if (count > 1)
        *(void **)&work =
            dlsym(dlopen(arguments[1], RTLD_LAZY | RTLD_DEEPBIND), "plugin_work_here");
#else
    (void)count;
    (void)arguments;
#endif
    if (!work && !sdallocx && !tc_free)
        return puts("no own calls") < 0;
    for (int i = 0; i < BLOCKS; i++)
        blocks[i] = malloc(BYTES);
    for (int i = 0; i < BLOCKS; i++) {
        if (work)
            work(blocks[i]);
        else
            own_calls_here(&blocks[i]);
    }
    return 0;
}
