/* For the compilers' hooks: frames that change size, on a stack with nothing above it. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#define STACK_BYTES ((size_t)4 << 20)

/* NOLINTBEGIN(bugprone-reserved-identifier) */
void __cyg_profile_func_enter(void *function, void *call_site);
void __cyg_profile_func_exit(void *function, void *call_site);
/* NOLINTEND(bugprone-reserved-identifier) */

static int sum;

static inline int first(const char *bytes)
{
    return bytes[0];
}

static __attribute__((noinline)) void with_buffer(size_t size)
{
    char buffer[size];
    memset(buffer, 1, size);
    __asm__ __volatile__("" : : "r"(buffer) : "memory");
    sum += first(buffer);
}

static __attribute__((noinline)) void aligned(void)
{
    _Alignas(4096) char buffer[16] = {1};
    __asm__ __volatile__("" : : "r"(buffer) : "memory");
    sum += first(buffer);
}

static __attribute__((noinline)) void by_hand(void)
{
}

static void work(void)
{
    static volatile size_t sizes[] = {60000, 16, 3000000, 16, 5000, 100};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        with_buffer(sizes[i]);
        aligned();
    }
    /* A return address that is nowhere on the stack. */
    __cyg_profile_func_enter((void *)(uintptr_t)by_hand, (void *)(uintptr_t)0x5eed5eed);
    __cyg_profile_func_exit((void *)(uintptr_t)by_hand, (void *)(uintptr_t)0x5eed5eed);
}

int main(void)
{
    static ucontext_t home, away;
    char *stack = mmap(NULL, 2 * STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mprotect(stack, STACK_BYTES, PROT_READ | PROT_WRITE) != 0 || getcontext(&away) != 0)
        return 1;
    away.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    away.uc_link = &home;
    makecontext(&away, work, 0);
    swapcontext(&home, &away);
    printf("%d\n", sum);
    return 0;
}
