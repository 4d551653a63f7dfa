/* unwound WHAT MILLISECONDS [ARGUMENT...]: a program without ringprof that spends that much CPU
 * time in code that is hard to unwind or to name. With 0 it says "ready", and runs until its input
 * is closed. Every stack goes through `turn`. */
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* The barrier keeps a call from becoming a jump. */
#define FUNCTION __attribute__((noinline, used))
#define BARRIER() __asm__ __volatile__("" ::: "memory")
#define CODE_PAGE_BYTES 4096

static long milliseconds, rounds = 200000;
static char **words;
static void (*work)(void);

static inline __attribute__((always_inline)) void inlined(void)
{
    for (long i = rounds; i > 0; i--) /* the hot line */
        BARRIER();
}

FUNCTION void leaf(void);
FUNCTION void leaf(void)
{
    inlined();
}

static FUNCTION void plain(void)
{
    volatile char room[rounds % 7 + 100];
    room[0] = 0;
    leaf();
    room[1] = room[0];
}

static FUNCTION void handler(int signal)
{
    (void)signal;
    leaf(); /* NOLINT(bugprone-signal-handler) */
    BARRIER();
}

static FUNCTION void signalled(void)
{
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
    BARRIER();
}

static void do_nothing(int signal)
{
    (void)signal;
}

/* Much of its time is the kernel's return from the handler. */
static FUNCTION void bounced(void)
{
    signal(SIGUSR1, do_nothing);
    for (int i = 0; i < 100; i++)
        raise(SIGUSR1);
    BARRIER();
}

static volatile sig_atomic_t is_awaited, is_handled;

static FUNCTION void on_alarm(int signal)
{
    for (int i = 0; is_awaited && i < 50; i++)
        leaf(); /* NOLINT(bugprone-signal-handler) */
    is_handled = signal;
}

/* The handler works only if it has interrupted the program's own code, since musl's has no tables.
 */
static FUNCTION void interrupted(void)
{
    is_awaited = is_handled = 0;
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 1000}, NULL);
    is_awaited = 1;
    while (!is_handled)
        BARRIER();
}

static int compare(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static FUNCTION void libc(void)
{
    char *texts[8];
    for (int i = 0; i < 8; i++) {
        if (asprintf(&texts[i], "%g %ld", i * 37 % 11 / 3.0, (long)time(NULL) % 2) < 0)
            abort();
    }
    qsort((void *)texts, 8, sizeof *texts, compare);
    for (int i = 0; i < 8; i++)
        free(texts[i]);
}

static FUNCTION void vdso(void)
{
    for (long i = rounds / 50; i > 0; i--)
        clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0});
}

static FUNCTION void plt(void)
{
    for (long i = rounds / 5; i > 0; i--)
        pthread_testcancel();
}

static FUNCTION void recurse(long depth) /* NOLINT(misc-no-recursion) */
{
    volatile char room[4000];
    room[0] = 0;
    depth ? recurse(depth - 1) : leaf();
    room[1] = room[0];
}

static FUNCTION void deep(void)
{
    recurse(strtol(words[0], NULL, 10));
    BARRIER();
}

static void (*find_spin(void *plugin))(long rounds)
{
    void (*spin)(long rounds), *symbol = dlsym(plugin, "plugin_spin");
    memcpy((void *)&spin, (void *)&symbol, sizeof spin);
    return spin;
}

/* Two libraries take turns at one address. */
static FUNCTION void plugins(void)
{
    for (int i = 0; i < 2; i++) {
        void *plugin = dlopen(words[i], RTLD_NOW);
        find_spin(plugin)(rounds * (i ? 1000 : 3000));
        dlclose(plugin);
    }
}

/* Loads one path anew at each line of input. */
static FUNCTION void reloaded(void)
{
    while (getchar() != EOF) {
        void *plugin = dlopen(words[0], RTLD_NOW);
        while (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 0) == 0)
            find_spin(plugin)(rounds);
        dlclose(plugin);
    }
}

#if defined(__x86_64__)
/* `realigned` finds its frame by an expression, as OpenSSL's assembly does. `pointed` has a frame
 * pointer and no table, and `bare` has neither. */
void realigned(long rounds);
__asm__(".text\n"
        ".type realigned, @function\n"
        "realigned: .cfi_startproc\n"
        "mov %rsp, %rax; .cfi_def_cfa_register %rax\n"
        "sub $200, %rsp; and $-64, %rsp; mov %rax, 16(%rsp)\n"
        ".cfi_escape 0x0f, 5, 0x77, 16, 0x06, 0x23, 8\n"
        "mov %rdi, %rax; 1: dec %rax; jnz 1b\n"
        "call pointed\n"
        "mov 16(%rsp), %rsp; .cfi_def_cfa %rsp, 8\n"
        "ret; .cfi_endproc\n"
        ".size realigned, . - realigned\n"
        ".type pointed, @function\n"
        "pointed: push %rbp; mov %rsp, %rbp; push %rdi; push %rdi\n"
        "mov %rdi, %rax; 1: dec %rax; jnz 1b\n"
        "call bare; leave; ret\n"
        ".size pointed, . - pointed\n"
        ".type bare, @function\n"
        "bare: dec %rdi; jnz bare; ret\n"
        ".size bare, . - bare\n");

static FUNCTION void assembly(void)
{
    realigned(rounds);
    BARRIER();
}

/* It makes as many other mappings of code as its argument says, and then its own. Every 50
 * turns it compiles that again, to a new place. */
static FUNCTION void jit(void)
{
    static const unsigned char count_down[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff,
                                               0xcf, 0x75, 0xfb, 0x5d, 0xc3};
    static void (*compiled)(long rounds);
    static long turns;
    long others = turns ? 0 : strtol(words[0], NULL, 10);
    for (long i = turns++ % 50 ? -1 : others; i >= 0; i--) {
        char path[64],
            *code = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (!i)
            memcpy(code, count_down, sizeof count_down);
        mprotect(code, 4096, PROT_READ | PROT_EXEC);
        memcpy((void *)&compiled, (void *)&code, sizeof compiled);
        snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
        FILE *map = i ? NULL : fopen(path, turns > 1 ? "a" : "w");
        if (map && fprintf(map, "%lx %zx JS:compiled filter\n", (long)code, sizeof count_down) > 0)
            fclose(map);
    }
    compiled(rounds); /* NOLINT(clang-analyzer-core.CallAndMessage) */
    libc();
}
#endif

/* As servers do to get their code into huge pages. */
static FUNCTION void moved(void)
{
    static bool is_moved;
    char *page = (char *)((uintptr_t)leaf / CODE_PAGE_BYTES * CODE_PAGE_BYTES);
    if (!is_moved) {
        char *copy =
            mmap(NULL, CODE_PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(copy, page, CODE_PAGE_BYTES);
        mprotect(copy, CODE_PAGE_BYTES, PROT_READ | PROT_EXEC);
        if (mremap(copy, CODE_PAGE_BYTES, CODE_PAGE_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, page) !=
            page)
            abort();
    }
    is_moved = true;
    leaf();
    BARRIER();
}

static bool goes_on(void)
{
    return milliseconds ? clock() < milliseconds * (CLOCKS_PER_SEC / 1000)
                        : poll(&(struct pollfd){STDIN_FILENO, 0}, 1, 0) == 0;
}

static FUNCTION void *turn(void *unused)
{
    do {
        for (int i = 0; i < (work == plugins ? 1 : 10); i++)
            work();
    } while (goes_on());
    return unused;
}

/* For each line of input a child works for as many milliseconds as that says, or with 0 for good.
 * The parent prints its pid, at its end if it has one. */
static void family(void)
{
    for (char line[32]; fgets(line, sizeof line, stdin);) {
        pthread_t thread;
        milliseconds = strtol(line, NULL, 10);
        pid_t child = fork();
        work = plain;
        if (!child)
            _exit(pthread_create(&thread, NULL, turn, NULL) || pthread_join(thread, NULL));
        if (milliseconds)
            waitpid(child, NULL, 0);
        printf("%d\n", child);
        fflush(stdout);
    }
    exit(0);
}

#define POOL_THREADS 24
#define POOL_BURSTS 4
static sem_t turns[POOL_THREADS];

static void *take_turns(void *own)
{
    for (int i = 0; i < POOL_BURSTS; i++) {
        sem_wait(own);
        for (clock_t end =
                 clock() + milliseconds * (CLOCKS_PER_SEC / 1000) / POOL_THREADS / POOL_BURSTS;
             clock() < end;)
            plain();
        sem_post(&turns[((sem_t *)own - turns + 1) % POOL_THREADS]);
    }
    return NULL;
}

/* Threads that run one after the other, and rest in between. */
static void pool(void)
{
    pthread_t threads[POOL_THREADS];
    for (int i = 0; i < POOL_THREADS; i++)
        sem_init(&turns[i], 0, 0);
    for (int i = 0; i < POOL_THREADS; i++)
        pthread_create(&threads[i], NULL, take_turns, &turns[i]);
    sem_post(turns);
    for (int i = 0; i < POOL_THREADS; i++)
        pthread_join(threads[i], NULL);
    exit(0);
}

/* Once, briefly, for one who follows each instruction. */
static void steps(void)
{
    rounds = 5;
    raise(SIGSTOP);
    plain(), signalled(), libc(), plt();
    exit(0);
}

int main(int count, char **arguments)
{
#define WORK(name)  \
    {               \
#name, name \
    }
    static const struct {
        const char *name;
        void (*work)(void);
    } works[] = {
        WORK(plain),
        WORK(signalled),
        WORK(bounced),
        WORK(interrupted),
        WORK(libc),
        WORK(vdso),
        WORK(plt),
        WORK(deep),
        WORK(plugins),
        WORK(reloaded),
        WORK(moved),
        WORK(family),
        WORK(pool),
        WORK(steps),
#if defined(__x86_64__)
        WORK(assembly),
        WORK(jit)
#endif
    };
    for (size_t i = 0; count > 2 && i < sizeof works / sizeof *works; i++)
        work = strcmp(arguments[1], works[i].name) == 0 ? works[i].work : work;
    if (!work)
        return 2;
    milliseconds = strtol(arguments[2], NULL, 10);
    words = arguments + 3;
    if (!milliseconds && (puts("ready") < 0 || fflush(stdout) != 0))
        return 1;
    return turn(NULL) != NULL;
}
