/* Threads that wait for each other, and for the kernel. */
#include "filter.h"
#include "host.h"
#include "std_mutex.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/socket.h>

#define PLANTED_US 50000

/* Keeps the caller's frame on the stack during the call before it. */
#define NO_TAIL_CALL() __asm__ __volatile__("")

static pthread_mutex_t mutexes[3] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
                                     PTHREAD_MUTEX_INITIALIZER};
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static int pipe_ends[2], socket_ends[2], file, slow_disk;
static bool is_signalled, must_end;

/* For the builds without C++. */
__attribute__((weak)) void std_mutex_with(void (*action)(void))
{
    pthread_mutex_lock(&mutexes[2]);
    if (action)
        action();
    pthread_mutex_unlock(&mutexes[2]);
}

static int own_tid(void)
{
    return (int)syscall(SYS_gettid);
}

static NOT_INLINED void dawdle(void)
{
    pthread_barrier_wait(&barrier);
    usleep(PLANTED_US);
    NO_TAIL_CALL();
}

static NOT_INLINED void hold_mutex(void)
{
    pthread_mutex_lock(&mutexes[0]);
    dawdle();
    pthread_mutex_unlock(&mutexes[0]);
}

static NOT_INLINED void await_mutex(void)
{
    pthread_mutex_lock(&mutexes[0]);
    pthread_mutex_unlock(&mutexes[0]);
}

static NOT_INLINED void hold_std_mutex(void)
{
    std_mutex_with(dawdle);
    NO_TAIL_CALL();
}

static NOT_INLINED void await_std_mutex(void)
{
    std_mutex_with(NULL);
    NO_TAIL_CALL();
}

static NOT_INLINED void hold_rwlock(void)
{
    pthread_rwlock_wrlock(&rwlock);
    dawdle();
    pthread_rwlock_unlock(&rwlock);
}

/* As a reader and as a writer in turn. */
static NOT_INLINED void await_rwlock(void)
{
    static unsigned turn;
    (turn++ % 2 ? pthread_rwlock_rdlock : pthread_rwlock_wrlock)(&rwlock);
    pthread_rwlock_unlock(&rwlock);
}

static void signal_condition(void)
{
    dawdle();
    pthread_mutex_lock(&mutexes[0]);
    is_signalled = true;
    pthread_mutex_unlock(&mutexes[0]);
    pthread_cond_signal(&condition);
}

static NOT_INLINED void await_condition(void)
{
    pthread_mutex_lock(&mutexes[0]);
    while (!is_signalled)
        pthread_cond_wait(&condition, &mutexes[0]);
    is_signalled = false;
    pthread_mutex_unlock(&mutexes[0]);
}

static void fill_pipe(void)
{
    dawdle();
    CHECK(write(pipe_ends[1], "x", 1) == 1);
}

static NOT_INLINED void await_pipe(void)
{
    char byte;
    CHECK(read(pipe_ends[0], &byte, 1) == 1);
}

static void fill_socket(void)
{
    dawdle();
    CHECK(write(socket_ends[1], "x", 1) == 1);
}

/* A frame of varying size needs the frame pointer in any build. */
static NOT_INLINED void await_socket(void)
{
    char bytes[socket_ends[0]];
    CHECK(recv(socket_ends[0], bytes, sizeof bytes, 0) == 1);
}

static void finish_fsync(void)
{
    dawdle();
    CHECK(filter_let_through(slow_disk));
}

static NOT_INLINED void await_fsync(void)
{
    CHECK(fsync(file) == 0);
}

static void stand_by(void)
{
    pthread_barrier_wait(&barrier);
}

static NOT_INLINED void await_sleep(void)
{
    CHECK(usleep(PLANTED_US) == 0);
}

static NOT_INLINED void await_poll(void)
{
    CHECK(poll(&(struct pollfd){pipe_ends[0], POLLIN}, 1, PLANTED_US / 1000) == 0);
}

static const struct planted {
    const char *name;
    void (*other_side)(void), (*await)(void);
} planted[] = {
    {"mutex", hold_mutex, await_mutex},    {"std_mutex", hold_std_mutex, await_std_mutex},
    {"rwlock", hold_rwlock, await_rwlock}, {"condition", signal_condition, await_condition},
    {"pipe", fill_pipe, await_pipe},       {"socket", fill_socket, await_socket},
    {"fsync", finish_fsync, await_fsync},  {"sleep", stand_by, await_sleep},
    {"poll", stand_by, await_poll}};

static const struct planted *planted_at(long turn)
{
    return &planted[(size_t)turn % (sizeof planted / sizeof *planted)];
}

/* It has no scope. */
static void *be_the_other_side(void *unused)
{
    prctl(PR_SET_NAME, "other side");
    say("%d", own_tid());
    for (long turn = 0; turn < number_argument(0); turn++) {
        planted_at(turn)->other_side();
        pthread_barrier_wait(&barrier);
    }
    return unused;
}

/* COUNT: each wait is in a scope of its own name, as "mutex 9". Says the other side's id. */
SCENARIO(planted_waits)
{
    file = open("waited-for", O_CREAT | O_WRONLY, 0600);
    CHECK(file >= 0 && pipe(pipe_ends) == 0 &&
          socketpair(AF_UNIX, SOCK_STREAM, 0, socket_ends) == 0);
    pthread_barrier_init(&barrier, NULL, 2);
    checkpoint();
    slow_disk = filter_hold_up(SYS_fsync);
    CHECK(slow_disk >= 0);
    pthread_t other = spawn(be_the_other_side, NULL);
    for (long turn = 0; turn < number_argument(0); turn++) {
        char name[32];
        int length = snprintf(name, sizeof name, "%s %ld", planted_at(turn)->name, turn);
        pthread_barrier_wait(&barrier);
        {
            RINGPROF_SCOPE_NAMED(name, (size_t)length);
            planted_at(turn)->await();
        }
        pthread_barrier_wait(&barrier);
    }
    pthread_join(other, NULL);
}

static NOT_INLINED void *lock_two(void *index)
{
    long own = *(long *)index;
    ringprof_thread_name("a member of the ring");
    say("%d", own_tid());
    pthread_mutex_lock(&mutexes[own]);
    pthread_barrier_wait(&barrier);
    pthread_mutex_lock(&mutexes[(own + 1) % number_argument(0)]);
    NO_TAIL_CALL();
    return NULL;
}

static NOT_INLINED void *queue_behind(void *unused)
{
    RINGPROF_SCOPE("bystander");
    pthread_mutex_lock(&mutexes[0]);
    return unused;
}

/* THREADS: each says its id, and they wait in a ring. Two more wait for one of them. */
SCENARIO(deadlock)
{
    static long indexes[] = {0, 1, 2};
    pthread_barrier_init(&barrier, NULL, (unsigned)number_argument(0) + 1);
    for (long i = 0; i < number_argument(0); i++)
        spawn(lock_two, &indexes[i]);
    pthread_barrier_wait(&barrier);
    spawn(queue_behind, NULL);
    spawn(queue_behind, NULL);
    checkpoint();
    _exit(0);
}

/* Each pair of threads waits for each other in turn, but never both at once. */
static void *contend(void *index)
{
    for (unsigned turn = (unsigned)*(long *)index; !is_set(&must_end); turn++) {
        RINGPROF_SCOPE("request");
        unsigned first = turn % 2, second = first + 1 + turn / 2 % (2 - first);
        pthread_mutex_lock(&mutexes[first]);
        sched_yield();
        pthread_mutex_lock(&mutexes[second]);
        pthread_mutex_unlock(&mutexes[first]);
        if (turn % 4)
            spin_ns(2000);
        else
            usleep(20);
        pthread_mutex_unlock(&mutexes[second]);
    }
    return NULL;
}

static void *end_at_checkpoint(void *unused)
{
    checkpoint();
    set_flag(&must_end);
    return unused;
}

SCENARIO(contended)
{
    pthread_t ender = spawn(end_at_checkpoint, NULL);
    run_threads(4, contend);
    pthread_join(ender, NULL);
}

static NOT_INLINED void *idle_in_pool(void *unused)
{
    pthread_mutex_lock(&mutexes[1]);
    while (!is_set(&must_end))
        pthread_cond_wait(&condition, &mutexes[1]);
    pthread_mutex_unlock(&mutexes[1]);
    return unused;
}

static NOT_INLINED void *hog_mutex(void *unused)
{
    prctl(PR_SET_NAME, "hog");
    while (!is_set(&must_end)) {
        pthread_mutex_lock(&mutexes[0]);
        usleep(7000);
        pthread_mutex_unlock(&mutexes[0]);
        usleep(1000);
    }
    return unused;
}

/* IDLE_THREADS REQUESTS: says how long the requests waited for a lock, and how long they slept. */
SCENARIO(pool)
{
    uint64_t locked_ns = 0, slept_ns = 0;
    static pthread_t threads[1024];
    long count = 0;
    while (count < number_argument(0))
        threads[count++] = spawn(idle_in_pool, NULL);
    threads[count++] = spawn(hog_mutex, NULL);
    checkpoint();
    for (long i = 0; i < number_argument(1); i++) {
        RINGPROF_SCOPE("request");
        uint64_t start_ns = now_ns();
        await_mutex();
        uint64_t middle_ns = now_ns();
        usleep(1500 + (unsigned)i * 997 % 3000);
        locked_ns += middle_ns - start_ns;
        slept_ns += now_ns() - middle_ns;
    }
    say("%llu %llu", (unsigned long long)locked_ns, (unsigned long long)slept_ns);
    checkpoint();
    pthread_mutex_lock(&mutexes[1]);
    set_flag(&must_end);
    pthread_cond_broadcast(&condition);
    pthread_mutex_unlock(&mutexes[1]);
    while (count)
        pthread_join(threads[--count], NULL);
}

static uint64_t queued_ns(void)
{
    char text[80] = "";
    FILE *times = fopen("/proc/thread-self/schedstat", "r");
    CHECK(times && fgets(text, sizeof text, times));
    fclose(times);
    return strtoull(strchr(text, ' '), NULL, 10);
}

/* Says how long its requests were blocked, and how long they waited for a processor. */
SCENARIO(queues_after_sleeping)
{
    uint64_t start_ns = now_ns(), first_ns = queued_ns();
    clock_t cpu = clock();
    while (now_ns() < start_ns + 2000000000) {
        RINGPROF_SCOPE("request");
        for (long round = number_argument(0); round; round--) {
            for (clock_t end = clock() + 2000; clock() < end;) {
            }
            usleep(1000);
        }
    }
    uint64_t in_queue_ns = queued_ns() - first_ns;
    say("%lld %llu", (long long)(now_ns() - start_ns - in_queue_ns) - 1000 * (clock() - cpu),
        (unsigned long long)in_queue_ns);
}

/* Outside libc, through which musl's stacks do not lead. */
static NOT_INLINED void compute_for(uint64_t ns)
{
    for (uint64_t end_ns = now_ns() + ns; now_ns() < end_ns;) {
        for (volatile int i = 0; i < 50000; i++)
            continue;
    }
}

static NOT_INLINED void work_briefly(void)
{
    compute_for(30000000);
    NO_TAIL_CALL();
}

static NOT_INLINED void work_long(void)
{
    compute_for(300000000);
    NO_TAIL_CALL();
}

SCENARIO(mostly_runs)
{
    checkpoint();
    RINGPROF_SCOPE("request");
    work_briefly();
    work_long();
    usleep(30000);
    work_briefly();
}

/* Hangs are looked at on the whole second, so it lets go between two looks. */
static NOT_INLINED void *hold_through_a_hang(void *unused)
{
    ringprof_thread_name("the keeper of the mutex");
    pthread_mutex_lock(&mutexes[0]);
    pthread_barrier_wait(&barrier);
    usleep(2500000);
    pthread_mutex_unlock(&mutexes[0]);
    return unused;
}

SCENARIO(hangs)
{
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_t holder = spawn(hold_through_a_hang, NULL);
    pthread_barrier_wait(&barrier);
    {
        RINGPROF_SCOPE("request");
        await_mutex();
    }
    pthread_join(holder, NULL);
    checkpoint();
}

/* The sleep is long enough to be looked at, and explains little. */
SCENARIO(hangs_briefly)
{
    RINGPROF_SCOPE("request");
    usleep(1600000);
    for (int i = 0; i < 60; i++) {
        RINGPROF_SCOPE("step");
        usleep(100000);
    }
}

static void *nap(void *unused)
{
    RINGPROF_SCOPE("nap");
    usleep(200000);
    return unused;
}

static void *meet_twice(void *unused)
{
    pthread_barrier_wait(&barrier);
    RINGPROF_SCOPE("meeting");
    pthread_barrier_wait(&barrier);
    return unused;
}

/* Two threads wait once, and end long before the host does. */
SCENARIO(waits_and_ends)
{
    checkpoint();
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_t other = spawn(meet_twice, NULL);
    pthread_barrier_wait(&barrier);
    pthread_join(spawn(nap, NULL), NULL);
    pthread_barrier_wait(&barrier);
    pthread_join(other, NULL);
    usleep(1200000);
}

/* Downloads that take long and little work, and among them one request that is all work. */
SCENARIO(throttled)
{
    ringprof_span downloads[40];
    for (size_t i = 0; i < sizeof downloads / sizeof *downloads; i++) {
        downloads[i] = RINGPROF_SPAN_BEGIN("request");
        ringprof_span_tag(&downloads[i], "/download", strlen("/download"));
        RINGPROF_SPAN_RESUME(&downloads[i]);
        call("send", 1);
    }
    ringprof_span search = RINGPROF_SPAN_BEGIN("request");
    ringprof_span_tag(&search, "/search", strlen("/search"));
    {
        RINGPROF_SPAN_RESUME(&search);
        RINGPROF_SCOPE("handler");
        {
            RINGPROF_SCOPE("work");
            work_briefly();
        }
        ringprof_span_end(&search);
    }
    usleep(100000);
    for (size_t i = 0; i < sizeof downloads / sizeof *downloads; i++)
        ringprof_span_end(&downloads[i]);
    checkpoint();
}
