/* callers WHAT: a program without ringprof whose callers no table of .eh_frame simply tells. It
 * spins for a while, or with a second argument says "ready" and waits for input. Most
 * stacks go through `turn`. */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define FUNCTION static __attribute__((noinline, used))
/* It keeps a call from becoming a jump. */
#define BARRIER() __asm__ __volatile__("" ::: "memory")
/* These are macros, so that the function that waits is the one that has them. */
#define KEEP(memory) __asm__ __volatile__("" ::"r"(memory) : "memory")
#define AWAIT_INPUT() exit(read(STDIN_FILENO, &input, 1) < 0)
#define STACK_BYTES (128 * 1024)

static bool waits;
static char input;
static volatile size_t room_bytes = 2000;
static void (*volatile work)(void), (*volatile pointer)(void);

FUNCTION void leaf(void)
{
    if (waits)
        AWAIT_INPUT();
    for (long i = 2000000; i > 0; i--)
        BARRIER();
}

FUNCTION void nothing(void)
{
    BARRIER();
}

/* It leaves a return address after a computed call, in a frame that ends where the next one's will.
 */
FUNCTION void earlier(void)
{
    char room[200];
    KEEP(room);
    pointer = nothing;
    pointer();
    KEEP(room);
}

FUNCTION void fixed(void)
{
    char room[1000];
    KEEP(room);
    AWAIT_INPUT();
}

FUNCTION void aligned(void)
{
    _Alignas(64) char room[1000];
    KEEP(room);
    AWAIT_INPUT();
}

FUNCTION void varying(void)
{
    KEEP(alloca(room_bytes));
    AWAIT_INPUT();
}

/* One call site runs both, as a server's dispatcher does. */
FUNCTION void dispatch(void (*then)(void))
{
    void (*volatile handlers[])(void) = {earlier, then};
    for (volatile int i = 0; i < 2; i++)
        handlers[i]();
}

FUNCTION void to_fixed(void)
{
    dispatch(fixed);
    BARRIER();
}

FUNCTION void to_aligned(void)
{
    dispatch(aligned);
    BARRIER();
}

FUNCTION void to_varying(void)
{
    dispatch(varying);
    BARRIER();
}

FUNCTION void direct(void)
{
    earlier();
    varying();
    BARRIER();
}

FUNCTION void *worker(void *unused)
{
    KEEP(alloca(room_bytes));
    AWAIT_INPUT();
    return unused;
}

FUNCTION void threaded(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, worker, NULL);
    pthread_join(thread, NULL);
}

FUNCTION void handler(int signal)
{
    (void)signal;
    leaf(); /* NOLINT(bugprone-signal-handler) */
    pointer = NULL;
}

/* The signal comes while its own code runs. */
FUNCTION void interrupted(void)
{
    char room[100];
    pointer = nothing;
    ualarm(100, 0);
    while (pointer)
        KEEP(room);
    nothing();
    KEEP(room);
}

FUNCTION void alternate(void)
{
    static char stack[STACK_BYTES];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    interrupted();
    BARRIER();
}

FUNCTION void session(void)
{
    leaf();
    BARRIER();
}

FUNCTION void fiber(void)
{
    static char stack[STACK_BYTES];
    static ucontext_t own, other;
    getcontext(&other);
    other.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    other.uc_link = &own;
    makecontext(&other, session, 0);
    swapcontext(&own, &other);
}

/* `switched` starts a fiber as boost.context does: its entry returns into code without a table.
 * `hidden` keeps its frame's address in the red zone, as OpenSSL's SHA-2 does. `untabled` uses the
 * frame pointer for something else, as zstd's decoder does. `thunk` makes a tail call. */
void switched(void (*entry)(void), char *top), hidden(long rounds), untabled(long rounds),
    thunk(void);
__asm__(".text\n"
        ".type switched, @function\n"
        "switched: push %rbx; mov %rsp, %rbx; mov %rsi, %rsp\n"
        "lea 1f(%rip), %rax; push %rax; jmp *%rdi\n"
        "1: mov %rbx, %rsp; pop %rbx; ret\n"
        ".size switched, . - switched\n"
        ".type hidden, @function\n"
        "hidden: .cfi_startproc\n"
        "mov %rsp, %rax; .cfi_def_cfa_register %rax\n"
        "sub $1000, %rsp; and $-256, %rsp; mov %rax, -8(%rsp)\n"
        ".cfi_escape 0x0f, 5, 0x77, 0x78, 0x06, 0x23, 8\n"
        "xor %eax, %eax; 1: dec %rdi; jnz 1b\n"
        "mov -8(%rsp), %rsp; .cfi_def_cfa %rsp, 8\n"
        "ret; .cfi_endproc\n"
        ".size hidden, . - hidden\n"
        ".type untabled, @function\n"
        "untabled: push %rbp; push %rbx; sub $400, %rsp; mov %rdi, %rbp\n"
        "1: dec %rbp; jz 2f; imul %rbx, %rbx; imul %rbx, %rbx; jmp 1b\n"
        "2: add $400, %rsp; pop %rbx; pop %rbp; ret\n"
        ".size untabled, . - untabled\n"
        ".type thunk, @function\n"
        "thunk: .cfi_startproc; jmp varying; .cfi_endproc\n"
        ".size thunk, . - thunk\n");

FUNCTION void own_fiber(void)
{
    static _Alignas(16) char stack[STACK_BYTES];
    switched(session, stack + sizeof stack);
}

FUNCTION void red_zone(void)
{
    earlier();
    hidden(2000000);
    BARRIER();
}

FUNCTION void assembly(void)
{
    earlier();
    untabled(2000000);
    BARRIER();
}

FUNCTION void tail_call(void)
{
    earlier();
    thunk();
    BARRIER();
}

FUNCTION void turn(void)
{
    while (clock() < CLOCKS_PER_SEC / 5)
        work();
    exit(0);
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*work)(void);
    } works[] = {{"to_fixed", to_fixed},           {"to_aligned", to_aligned},
                 {"to_varying", to_varying},       {"direct", direct},
                 {"tail_call", tail_call},         {"threaded", threaded},
                 {"alternate", alternate},         {"fiber", fiber},
                 {"own_fiber", own_fiber},         {"red_zone", red_zone},
                 {"assembly", assembly},           {"session", session},
                 {"direct_below_computed", direct}};
    for (size_t i = 0; count > 1 && i < sizeof works / sizeof *works; i++)
        work = strcmp(arguments[1], works[i].name) == 0 ? works[i].work : work;
    waits = count > 2;
    if (!work || (waits && (puts("ready") < 0 || fflush(stdout) != 0)))
        return 2;
    /* With no computed call further out. */
    if (work == direct && strcmp(arguments[1], "direct") == 0)
        direct();
    if (work == tail_call)
        tail_call();
    turn();
}
