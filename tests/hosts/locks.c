/* A thread in each kind of wait that libc has, and threads that wait for each other. It needs
 * nothing but libc, so that it can be built with any.
 *
 * Usage: locks kinds|plain|inherit|robust|join|own|reader. It ends with its input. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Each thread has objects of its own, so that none changes what another waits for. */
struct waiter {
    const char *name;
    void (*wait)(struct waiter *);
    void (*prepare)(struct waiter *); /* by the main thread; may be NULL */
    pthread_mutex_t mutex;
    pthread_rwlock_t rwlock;
    pthread_cond_t condition;
    pthread_barrier_t barrier;
    sem_t semaphore;
};

static struct timespec far_off;
static pthread_t main_thread;
static pthread_mutex_t first, second;
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t both_hold;

static void make_mutex(pthread_mutex_t *mutex, int (*set)(pthread_mutexattr_t *, int), int value)
{
    pthread_mutexattr_t attributes;
    if (pthread_mutexattr_init(&attributes) || set(&attributes, value) ||
        pthread_mutex_init(mutex, &attributes))
        abort();
}

static void lock(struct waiter *own)
{
    pthread_mutex_lock(&own->mutex);
}

static void lock_timed(struct waiter *own)
{
    pthread_mutex_timedlock(&own->mutex, &far_off);
}

static void hold_recursive(struct waiter *own)
{
    make_mutex(&own->mutex, pthread_mutexattr_settype, PTHREAD_MUTEX_RECURSIVE);
    lock(own);
    lock(own);
}

static void hold_checking(struct waiter *own)
{
    make_mutex(&own->mutex, pthread_mutexattr_settype, PTHREAD_MUTEX_ERRORCHECK);
    lock(own);
}

static void hold_robust(struct waiter *own)
{
    make_mutex(&own->mutex, pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST);
    lock(own);
}

static void hold_inheriting(struct waiter *own)
{
    make_mutex(&own->mutex, pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT);
    lock(own);
}

static void hold_shared(struct waiter *own)
{
    make_mutex(&own->mutex, pthread_mutexattr_setpshared, PTHREAD_PROCESS_SHARED);
    lock(own);
}

static void read_lock(struct waiter *own)
{
    pthread_rwlock_rdlock(&own->rwlock);
}

/* As the first process of a container, it has a thread of that id. */
static void hold_16_reads(struct waiter *own)
{
    for (int i = 0; i < 16; i++)
        read_lock(own);
}

static void write_lock(struct waiter *own)
{
    pthread_rwlock_wrlock(&own->rwlock);
}

static void write_lock_timed(struct waiter *own)
{
    pthread_rwlock_timedwrlock(&own->rwlock, &far_off);
}

static void await_condition(struct waiter *own)
{
    lock(own);
    for (;;)
        pthread_cond_wait(&own->condition, &own->mutex);
}

static void await_condition_timed(struct waiter *own)
{
    lock(own);
    for (;;)
        pthread_cond_timedwait(&own->condition, &own->mutex, &far_off);
}

/* Older conditions count their waits in the word that they wait for. */
static void await_used_condition(struct waiter *own)
{
    lock(own);
    for (int i = 0; i < 3; i++)
        pthread_cond_timedwait(&own->condition, &own->mutex, &(struct timespec){1, 0});
    for (;;)
        pthread_cond_wait(&own->condition, &own->mutex);
}

static void await_semaphore(struct waiter *own)
{
    sem_wait(&own->semaphore);
}

static void await_semaphore_timed(struct waiter *own)
{
    sem_timedwait(&own->semaphore, &far_off);
}

/* These lie as near to libc's frames as any object can. */
static void await_own_semaphore(struct waiter *own)
{
    sem_t semaphore;
    (void)own;
    sem_init(&semaphore, 0, 0);
    sem_wait(&semaphore);
}

static void await_own_condition(struct waiter *own)
{
    pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    lock(own);
    for (;;)
        pthread_cond_wait(&condition, &own->mutex);
}

/* As a program does that builds on futexes itself. Its name ends in the value. */
static void await_bare_word(struct waiter *own)
{
    enum { WAIT_PRIVATE = 128 };
    int word = own->name[strlen(own->name) - 1] - '0';
    syscall(SYS_futex, &word, WAIT_PRIVATE, word, NULL);
}

static void meet(struct waiter *own)
{
    pthread_barrier_wait(&own->barrier);
}

static void join_main(struct waiter *own)
{
    (void)own;
    pthread_join(main_thread, NULL);
}

static void *idle(void *unused)
{
    prctl(PR_SET_NAME, "joined");
    sleep(100000);
    return unused;
}

static void join(struct waiter *own)
{
    pthread_t thread;
    (void)own;
    pthread_create(&thread, NULL, idle, NULL);
    pthread_join(thread, NULL);
}

static struct waiter waiters[] = {{"mutex", lock, lock},
                                  {"timed mutex", lock_timed, lock},
                                  {"recursive", lock, hold_recursive},
                                  {"checking", lock, hold_checking},
                                  {"robust", lock, hold_robust},
                                  {"inheriting", lock, hold_inheriting},
                                  {"shared", lock, hold_shared},
                                  {"read on write", read_lock, write_lock},
                                  {"write on write", write_lock, write_lock},
                                  {"timed write", write_lock_timed, write_lock},
                                  {"write on read", write_lock, read_lock},
                                  {"write on reads", write_lock, hold_16_reads},
                                  {"condition", await_condition},
                                  {"timed condition", await_condition_timed},
                                  {"used condition", await_used_condition},
                                  {"semaphore", await_semaphore},
                                  {"timed semaphore", await_semaphore_timed},
                                  {"own semaphore", await_own_semaphore},
                                  {"own condition", await_own_condition},
                                  {"bare 0", await_bare_word},
                                  {"bare 2", await_bare_word},
                                  {"barrier", meet},
                                  {"join", join},
                                  {"join main", join_main}};

static void *run_waiter(void *waiter)
{
    struct waiter *own = waiter;
    prctl(PR_SET_NAME, own->name);
    own->wait(own);
    abort();
}

static void start_waiters(void)
{
    for (struct waiter *at = waiters; at < waiters + sizeof waiters / sizeof *waiters; at++) {
        pthread_t thread;
        sem_init(&at->semaphore, 0, 0);
        pthread_barrier_init(&at->barrier, NULL, 2);
        if (at->prepare)
            at->prepare(at);
        pthread_create(&thread, NULL, run_waiter, at);
    }
}

static void *be_two(void *how)
{
    prctl(PR_SET_NAME, "two");
    pthread_mutex_lock(&second);
    pthread_barrier_wait(&both_hold);
    if (strcmp(how, "reader") == 0)
        pthread_rwlock_wrlock(&table);
    else
        pthread_mutex_lock(&first);
    abort();
}

/* With `reader`, thread `two` waits for the main thread's read lock, and else for this thread. */
static void *be_one(void *how)
{
    pthread_t two;
    prctl(PR_SET_NAME, "one");
    pthread_mutex_lock(&first);
    pthread_create(&two, NULL, be_two, how);
    pthread_barrier_wait(&both_hold);
    if (strcmp(how, "join") == 0)
        pthread_join(two, NULL);
    else
        pthread_mutex_lock(strcmp(how, "own") == 0 ? &first : &second);
    abort();
}

static void start_pair(char *how)
{
    pthread_t one;
    pthread_mutex_t *both[] = {&first, &second};
    for (int i = 0; i < 2; i++) {
        if (strcmp(how, "inherit") == 0 || strcmp(how, "own") == 0)
            make_mutex(both[i], pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT);
        else if (strcmp(how, "robust") == 0)
            make_mutex(both[i], pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST);
        else
            make_mutex(both[i], pthread_mutexattr_settype, PTHREAD_MUTEX_RECURSIVE);
    }
    pthread_rwlock_rdlock(&table);
    pthread_barrier_init(&both_hold, NULL, 2);
    pthread_create(&one, NULL, be_one, how);
}

int main(int count, char **arguments)
{
    main_thread = pthread_self();
    far_off.tv_sec = time(NULL) + 100000;
    prctl(PR_SET_NAME, "main");
    if (count < 2 || strcmp(arguments[1], "kinds") == 0)
        start_waiters();
    else
        start_pair(arguments[1]);
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    _exit(0);
}
