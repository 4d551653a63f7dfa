// Has its own malloc, and its own simplest new and delete, whose blocks nothing else may get. The
// other forms must come to these.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>

alignas(16) static char arena[1 << 22];
static std::size_t used, operators;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,clang-analyzer-*)
extern "C" void *malloc(std::size_t bytes) noexcept
{
    return arena + __atomic_fetch_add(&used, (bytes | 15) + 1, __ATOMIC_RELAXED);
}

extern "C" void free(void *) noexcept
{
}

extern "C" void *calloc(std::size_t count, std::size_t bytes) noexcept
{
    return malloc(count * bytes);
}

extern "C" void *realloc(void *block, std::size_t bytes) noexcept
{
    return block ? std::memmove(malloc(bytes), block, bytes) : malloc(bytes);
}

void *operator new(std::size_t bytes)
{
    operators++;
    return malloc(bytes);
}

void operator delete(void *) noexcept
{
    operators++;
}

int main()
{
    void *volatile block = malloc(16);
    block = reallocarray(block, 4, 16);
    long *volatile one = new (std::nothrow) long, *volatile several = new long[3];
    delete one;
    delete[] several;
    std::printf("%d %zu\n", block >= arena && block < arena + sizeof arena, operators);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,clang-analyzer-*)
