/* Two libraries: an allocator with calls of its own, and with -DUPPER a malloc that is built on
 * those. */
#include <stddef.h>

#define EXPORTED __attribute__((visibility("default")))

EXPORTED void *tc_malloc(size_t bytes);
EXPORTED void tc_free(void *block);

#ifdef UPPER
EXPORTED void *malloc(size_t bytes)
{
    return tc_malloc(bytes);
}
#else
/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *__libc_malloc(size_t bytes);
void __libc_free(void *block);
/* NOLINTEND(bugprone-reserved-identifier) */

void *tc_malloc(size_t bytes)
{
    return __libc_malloc(bytes);
}

void tc_free(void *block)
{
    __libc_free(block);
}
#endif
