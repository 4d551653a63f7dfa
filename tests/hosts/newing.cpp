// Each form of operator new keeps 50 MB, and allocates as much again that it deletes. As a plugin
// it does that at its first call.
#include <cstdio>
#include <initializer_list>
#include <mutex>
#include <new>
#include <vector>

struct Plain {
    char bytes[10000];
};

struct alignas(256) Aligned {
    char bytes[10000];
};

static void *volatile kept;

// NOLINTBEGIN(clang-analyzer-cplusplus.NewDeleteLeaks,bugprone-macro-parentheses)
#define FORM(name, make, drop)                       \
    extern "C" __attribute__((noinline)) void name() \
    {                                                \
        for (size_t i = 0; i < 5000; i++) {          \
            auto *volatile brief = make;             \
            drop brief;                              \
            kept = make;                             \
        }                                            \
    }
FORM(new_here, new Plain, delete)
FORM(array_here, new Plain[1], delete[])
FORM(nothrow_here, new (std::nothrow) Plain, delete)
FORM(aligned_here, new Aligned, delete)
FORM(aligned_array_here, new (std::nothrow) Aligned[1], delete[])
// NOLINTEND(clang-analyzer-cplusplus.NewDeleteLeaks,bugprone-macro-parentheses)

static void work()
{
    for (auto form : {new_here, array_here, nothrow_here, aligned_here, aligned_array_here})
        form();
    volatile std::size_t too_many = std::size_t{1} << 60;
    std::set_new_handler([] {
        std::puts("handled");
        std::set_new_handler(nullptr);
    });
    try {
        static std::vector<char> bytes(too_many);
    } catch (const std::bad_alloc &) {
        std::puts(operator new(too_many, std::nothrow) ? "wrong" : "thrown");
    }
}

extern "C" void plugin_work()
{
    static std::once_flag once;
    std::call_once(once, work);
}

int main()
{
    work();
}
