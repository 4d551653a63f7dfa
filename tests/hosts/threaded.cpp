// Spends a third of a second in a std::thread.
#include <ctime>
#include <thread>

namespace app
{
__attribute__((noinline)) static void spin(long rounds)
{
    while (rounds--)
        __asm__ __volatile__("");
}
} // namespace app

int main()
{
    std::thread([] {
        for (long rounds = 1000000; clock() < CLOCKS_PER_SEC / 3; rounds++)
            app::spin(rounds);
    }).join();
}
