#include "host.h"

#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/wait.h>
#include <time.h>

#define MAX_SCENARIOS 256

static struct {
    const char *name;
    void (*run)(void);
} scenarios[MAX_SCENARIOS];
static int scenario_count;
static char **scenario_arguments;

void host_add(const char *name, void (*run)(void))
{
    CHECK(scenario_count < MAX_SCENARIOS);
    scenarios[scenario_count].name = name;
    scenarios[scenario_count++].run = run;
}

void host_fail(const char *condition, const char *file, int line)
{
    dprintf(STDERR_FILENO, "%s:%d: failed: %s (errno %d)\n", file, line, condition, errno);
    _exit(70);
}

const char *text_argument(int index)
{
    for (int i = 0; i <= index; i++)
        CHECK(scenario_arguments[i]);
    return scenario_arguments[index];
}

long number_argument(int index)
{
    return strtol(text_argument(index), NULL, 10);
}

void say(const char *format, ...)
{
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(line, sizeof line - 1, format, arguments);
    va_end(arguments);
    line[length++] = '\n';
    CHECK(write(STDOUT_FILENO, line, (size_t)length) == length);
}

bool checkpoint(void)
{
    char byte = 0;
    say("ready");
    while (byte != '\n') {
        /* ThreadSanitizer runs signal handlers during poll, but not during read. */
        if (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, -1) < 0)
            continue;
        if (read(STDIN_FILENO, &byte, 1) != 1)
            return false;
    }
    return true;
}

uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void spin_ns(uint64_t ns)
{
    for (uint64_t start_ns = now_ns(); now_ns() - start_ns < ns;)
        continue;
}

NOT_INLINED void call(const char *name, long times)
{
    for (long i = 0; i < times; i++) {
        RINGPROF_SCOPE_NAMED(name, strlen(name));
    }
}

void handle_signal(int number, void (*handler)(int))
{
    CHECK(sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART},
                    NULL) == 0);
}

pthread_t spawn(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run, argument) == 0);
    return thread;
}

void run_threads(long count, void *(*run)(void *))
{
    struct {
        pthread_t thread;
        long index;
    } *threads = calloc((size_t)count, sizeof *threads);
    CHECK(threads);
    for (long i = 0; i < count; i++) {
        threads[i].index = i;
        threads[i].thread = spawn(run, &threads[i].index);
    }
    for (long i = 0; i < count; i++)
        pthread_join(threads[i].thread, NULL);
    free(threads);
}

void reap(pid_t child)
{
    int status = -1;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

int main(int count, char **arguments)
{
    CHECK(count >= 2);
    scenario_arguments = arguments + 2;
    for (int i = 0; i < scenario_count; i++) {
        if (strcmp(scenarios[i].name, arguments[1]) == 0) {
            scenarios[i].run();
            return 0;
        }
    }
    host_fail("the scenario exists", __FILE__, __LINE__);
}
