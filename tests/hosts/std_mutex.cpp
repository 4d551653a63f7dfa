#include "std_mutex.h"

#include <mutex>

void std_mutex_with(void (*action)(void))
{
    static std::mutex mutex;
    const std::lock_guard<std::mutex> guard(mutex);
    if (action)
        action();
}
