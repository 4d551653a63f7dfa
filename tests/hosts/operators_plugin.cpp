// Says how often its own operators were called, whose blocks free() would refuse. It has none if
// built with -DSTANDARD.
#include <cstdio>
#include <cstdlib>
#include <new>
#include <string>

static long taken, given;

#ifndef STANDARD
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,clang-analyzer-*)
void *operator new(std::size_t bytes)
{
    char *block = static_cast<char *>(std::malloc(bytes + 16));
    if (!block)
        throw std::bad_alloc();
    taken++;
    return block + 16;
}

void operator delete(void *block) noexcept
{
    given++;
    if (block)
        std::free(static_cast<char *>(block) - 16);
}

void operator delete(void *block, std::size_t) noexcept
{
    operator delete(block);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,clang-analyzer-*)
#endif

extern "C" void plugin_work()
{
    std::string text(100, 'x');
    for (int i = 0; i < 100; i++)
        text.append(text, 0, 50);
    long *volatile several = new (std::nothrow) long[3];
    delete[] several;
    volatile std::size_t too_many = std::size_t{1} << 60;
    try {
        operator delete(operator new(too_many));
    } catch (const std::bad_alloc &) {
        std::printf("thrown, after %ld of its own new and %ld delete\n", taken, given);
    }
}
