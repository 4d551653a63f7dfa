/* Built with general registers only, whatever the flags of the rest. */
#include "runtime/instrument/wide_registers.h"

#if defined(__x86_64__)

#include <cpuid.h>

/* The parts of the processor's state, as XSAVE numbers them: x87, SSE, AVX and AVX-512. Bits 2 and
 * 6 are the upper parts of the registers that hold arguments. */
#define ALL_PARTS 0xe7U
#define UPPER_PARTS 0x44U
#define AREA_WORDS (2688 / 8)
#define HEADER_WORD (512 / 8)
#define HEADER_WORDS 8

enum width { WIDTH_NARROW, WIDTH_TOLD, WIDTH_UNKNOWN };
static enum width width;

/* With 0 the parts that exist, and with 1 those that may be other than zero. */
static inline __attribute__((always_inline)) uint32_t read_parts(uint32_t which)
{
    uint32_t low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(which));
    return low;
}

void wide_registers_prepare(void)
{
    unsigned a, b, c, d;
    if (__get_cpuid(1, &a, &b, &c, &d) && c & bit_OSXSAVE && read_parts(0) & UPPER_PARTS)
        width = __get_cpuid_count(0xd, 1, &a, &b, &c, &d) && a & 4 ? WIDTH_TOLD : WIDTH_UNKNOWN;
}

__attribute__((noinline, no_sanitize("address", "thread"))) static void
run_saved(uintptr_t id, int event, const uintptr_t *stack, wide_registers_user user)
{
    _Alignas(64) volatile uint64_t area[AREA_WORDS];
    for (int i = 0; i < HEADER_WORDS; i++)
        area[HEADER_WORD + i] = 0;
    __asm__ volatile("xsave64 (%0)" : : "r"(area), "a"(ALL_PARTS), "d"(0) : "memory");
    user(id, event, stack);
    __asm__ volatile("xrstor64 (%0)" : : "r"(area), "a"(ALL_PARTS), "d"(0) : "memory");
}

/* Upper parts that are zero stay so, since all code that uses them clears them when it is done. */
__attribute__((no_sanitize("address", "thread"))) void
wide_registers_keep(uintptr_t id, int event, const uintptr_t *stack, wide_registers_user user)
{
    if (likely(width == WIDTH_NARROW || (width == WIDTH_TOLD && !(read_parts(1) & UPPER_PARTS))))
        user(id, event, stack);
    else
        run_saved(id, event, stack, user);
}

#else

void wide_registers_prepare(void)
{
}

void wide_registers_keep(uintptr_t id, int event, const uintptr_t *stack, wide_registers_user user)
{
    user(id, event, stack);
}

#endif
