// restless [PLUGIN]: threads that call, throw, jump and fork, and one that loads and unloads the
// plugin, until input is closed. Then it says how many of their results were wrong.
#include <atomic>
#include <csetjmp>
#include <cstdio>
#include <dlfcn.h>
#include <stdexcept>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

#define APART __attribute__((noinline))

static std::atomic<long> wrong, rounds;
static std::atomic<bool> must_end;
static volatile long seven = 7;

namespace work
{

struct Left {
    virtual ~Left() = default;
    virtual long left(long n)
    {
        return n + 1;
    }
};

struct Right {
    virtual ~Right() = default;
    virtual double right(double x, long n) = 0;
};

// Called through Right, it begins with a thunk.
struct Both : Left, Right {
    APART double right(double x, long n) override;
};

double Both::right(double x, long n)
{
    return x * 2 + static_cast<double>(left(n));
}

APART long fibonacci(long n) // NOLINT(misc-no-recursion)
{
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

APART long throws(long depth) // NOLINT(misc-no-recursion)
{
    if (!depth)
        throw std::range_error("deep");
    return depth < 0 ? 0 : throws(depth - 1) * seven;
}

APART long jumps(std::jmp_buf to, long depth) // NOLINT(misc-no-recursion)
{
    if (!depth)
        std::longjmp(to, 1); // NOLINT(cert-err52-cpp)
    return depth < 0 ? 0 : jumps(to, depth - 1) * seven;
}

APART bool is_right()
{
    Both both;
    Right *volatile right = &both; // NOLINT(clang-analyzer-deadcode.DeadStores): read after a jump
    std::jmp_buf here;
    try {
        return throws(seven) < 0;
    } catch (const std::range_error &) {
        if (!setjmp(here)) // NOLINT(cert-err52-cpp)
            return jumps(here, seven) < 0;
    }
    return fibonacci(seven + 5) == 144 && right->right(1.25, seven) == 10.5;
}

} // namespace work

static bool child_is_right()
{
    int status = -1;
    pid_t child = fork();
    if (!child)
        _exit(work::fibonacci(seven + 5) != 144);
    return waitpid(child, &status, 0) == child && status == 0;
}

static bool plugin_is_right(const char *path)
{
    void *plugin = dlopen(path, RTLD_NOW);
    auto sum = reinterpret_cast<long (*)(long)>(plugin ? dlsym(plugin, "plugin_sum") : nullptr);
    return sum && sum(100) == 5050 && dlclose(plugin) == 0;
}

int main(int count, char **arguments)
{
    std::vector<std::thread> threads;
    auto repeat = [&threads](auto check, unsigned pause_us) {
        threads.emplace_back([=] {
            for (; !must_end; rounds++) {
                wrong += !check();
                if (pause_us)
                    usleep(pause_us);
            }
        });
    };
    repeat(work::is_right, 0);
    repeat(work::is_right, 0);
    repeat(child_is_right, 5000);
    if (count > 1)
        repeat([arguments] { return plugin_is_right(arguments[1]); }, 2000);
    while (rounds < 10)
        usleep(1000);
    std::puts("ready");
    for (std::fflush(stdout); std::getchar() != EOF;)
        continue;
    must_end = true;
    for (auto &thread : threads)
        thread.join();
    std::printf("%ld wrong\n", wrong.load());
}
