/* WHAT: pools that wait for work, and pools that look alike and wait within it. It does not link
 * the library, and runs until its input ends. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define INLINE inline __attribute__((always_inline))
#define THREADS 6

struct tokens {
    pthread_mutex_t mutex;
    pthread_cond_t given;
    int count;
};

static struct tokens jobs = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER},
                     backends = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

static INLINE void take(struct tokens *tokens)
{
    pthread_mutex_lock(&tokens->mutex);
    while (!tokens->count)
        pthread_cond_wait(&tokens->given, &tokens->mutex);
    tokens->count--;
    pthread_mutex_unlock(&tokens->mutex);
}

static void give(struct tokens *tokens)
{
    pthread_mutex_lock(&tokens->mutex);
    tokens->count++;
    pthread_cond_signal(&tokens->given);
    pthread_mutex_unlock(&tokens->mutex);
}

static INLINE void await_input(void)
{
    struct epoll_event event = {EPOLLIN};
    int set = epoll_create1(0);
    epoll_ctl(set, EPOLL_CTL_ADD, STDIN_FILENO, &event);
    while (epoll_wait(set, &event, 1, -1) < 0) {
    }
}

static APART void await_job(void)
{
    take(&jobs);
}

static APART void await_backend(void)
{
    take(&backends);
}

static APART void query(void)
{
    usleep(25000);
}

static APART void await_client(void)
{
    await_input();
}

static APART void await_row(void)
{
    await_input();
}

static APART void nest(int depth, void (*call)(void)) /* NOLINT(misc-no-recursion) */
{
    if (depth > 1)
        nest(depth - 1, call);
    else
        call();
}

static void *serve_jobs(void *unused)
{
    for (;;) {
        nest(4, await_job);
        nest(6, query);
    }
    return unused;
}

static void *share_a_backend(void *unused)
{
    for (;;) {
        await_backend();
        nest(2, query);
        give(&backends);
    }
    return unused;
}

static void *ask_a_backend(void *unused)
{
    for (;;)
        await_backend();
    return unused;
}

static APART void pools_cond_wait(struct tokens *tokens)
{
    take(tokens);
}

static APART void pools_sleep(void)
{
    select(0, NULL, NULL, NULL, &(struct timeval){0, 200000});
}

static APART void JobQueuePop(void)
{
    pools_cond_wait(&jobs);
}

static APART void worker_loop(void)
{
    for (;;)
        pools_cond_wait(&jobs);
}

static void *wrapped(void *unused)
{
    worker_loop();
    return unused;
}

static void *named(void *unused)
{
    for (;;)
        JobQueuePop();
    return unused;
}

static APART void purge(void)
{
    pools_sleep();
}

static void *keep_house(void *unused)
{
    for (;;)
        purge();
    return unused;
}

static APART void back_off(void)
{
    for (;;)
        pools_sleep();
}

static void *retry(void *unused)
{
    for (;;)
        nest(4, back_off);
    return unused;
}

static APART void worker_run_query(void)
{
    pools_cond_wait(&backends);
}

static void *query_in_pool(void *unused)
{
    for (;;)
        worker_run_query();
    return unused;
}

static void *pop_within_work(void *unused)
{
    for (;;)
        nest(2, JobQueuePop);
    return unused;
}

static APART void table_lock(void)
{
    for (;;)
        pools_cond_wait(&backends);
}

static void *lock_alone(void *unused)
{
    table_lock();
    return unused;
}

static void *listen_for_clients(void *unused)
{
    await_client();
    return unused;
}

static void *feed(void *tokens)
{
    for (;; usleep(100000))
        give(tokens);
    return NULL;
}

static void spawn(void *(*run)(void *), void *argument, int count)
{
    for (pthread_t thread; count--;) {
        if (pthread_create(&thread, NULL, run, argument) != 0)
            abort();
    }
}

static void say_ready(void)
{
    puts("ready");
    fflush(stdout);
}

/* The first `idle` children wait for a client, and the others within a request. */
static APART void supervise(int idle)
{
    for (int i = 0; i < 4; i++) {
        if (fork())
            continue;
        nest(i < idle ? 4 : 5 + i, i < idle ? await_client : await_row);
        _exit(0);
    }
    fd_set input;
    FD_ZERO(&input);
    FD_SET(STDIN_FILENO, &input);
    say_ready();
    select(1, &input, NULL, NULL, NULL);
    while (wait(NULL) > 0) {
    }
}

static APART void await_end(void)
{
    say_ready();
    getchar();
}

static void spawn_every_shape(void)
{
    spawn(wrapped, NULL, 2);
    spawn(named, NULL, 2);
    spawn(feed, &jobs, 1);
    spawn(keep_house, NULL, 1);
    spawn(listen_for_clients, NULL, 1);
    spawn(retry, NULL, 1);
    spawn(query_in_pool, NULL, 2);
    spawn(pop_within_work, NULL, 2);
    spawn(lock_alone, NULL, 1);
}

static APART void watch_children(void)
{
    while (waitpid(-1, NULL, WNOHANG) >= 0)
        pools_sleep();
}

static APART void prefork(void)
{
    if (!fork()) {
        nest(4, await_client);
        _exit(0);
    }
    say_ready();
    watch_children();
}

int main(int count, char **arguments)
{
    const char *what = count > 1 ? arguments[1] : "";
    if (strcmp(what, "children") == 0 || strcmp(what, "locked_children") == 0) {
        supervise(what[0] == 'c' ? 2 : 0);
        return 0;
    }
    if (strcmp(what, "prefork") == 0) {
        prefork();
        return 0;
    }
    if (strcmp(what, "shapes") == 0) {
        spawn_every_shape();
    } else if (strcmp(what, "spare") == 0) {
        spawn(serve_jobs, NULL, THREADS);
        spawn(feed, &jobs, 1);
    } else if (strcmp(what, "shared_backend") == 0) {
        give(&backends);
        spawn(share_a_backend, NULL, THREADS);
    } else {
        spawn(ask_a_backend, NULL, THREADS);
        spawn(feed, &backends, strcmp(what, "slow_backend") == 0);
    }
    await_end();
    return 0;
}
