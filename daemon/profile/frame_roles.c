#include "profile/frame_roles.h"

#include "util/array.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum {
    WORD_THREAD = 1 << 0,
    WORD_LOOP = 1 << 1,
    WORD_RUN = 1 << 2,
    WORD_WORK = 1 << 3,
    WORD_QUEUE = 1 << 4,
    WORD_TAKE = 1 << 5,
    WORD_WAIT = 1 << 6,
    WORD_PRIMITIVE = 1 << 7,
    WORD_BLOCK = 1 << 8,
    WORD_SLEEP = 1 << 9,
    WORD_MUTEX = 1 << 10,
    WORD_LOCK = 1 << 11,
    WORD_ENTER = 1 << 12,
    WORD_POOL = 1 << 13,
    WORD_FILLER = 1 << 14,
    WORD_UNKNOWN = 1 << 15
};

static const struct {
    unsigned meaning;
    const char *words[10];
} vocabulary[] = {{WORD_THREAD, {"thread", "worker"}},
                  {WORD_LOOP, {"loop", "main"}},
                  {WORD_RUN, {"run", "start", "entry"}},
                  {WORD_FILLER, {"service", "internal"}},
                  {WORD_WORK, {"work", "job", "jobs", "task", "tasks"}},
                  {WORD_QUEUE, {"queue"}},
                  {WORD_TAKE, {"get", "pop", "take", "next", "dequeue"}},
                  {WORD_WAIT, {"wait", "await", "timedwait"}},
                  {WORD_PRIMITIVE,
                   {"cond", "condvar", "condition", "sem", "semaphore", "futex", "monitor", "event",
                    "synchronizer"}},
                  {WORD_BLOCK, {"park", "poll", "epoll"}},
                  {WORD_SLEEP, {"sleep"}},
                  {WORD_MUTEX, {"mutex", "rwlock"}},
                  {WORD_LOCK, {"lock"}},
                  {WORD_ENTER, {"enter"}},
                  {WORD_POOL, {"pool", "exec", "executor"}}};

/* The meanings in a whole name, in its part after any class or namespace, and of its last word. */
struct meanings {
    unsigned whole, method, last;
};

static unsigned meaning_of(const char *word, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(vocabulary); i++) {
        for (const char *const *known = vocabulary[i].words; *known; known++) {
            if (strncasecmp(*known, word, length) == 0 && !(*known)[length])
                return vocabulary[i].meaning;
        }
    }
    return WORD_UNKNOWN;
}

/* `VMThread` and `vm_thread` both have two words. */
static size_t word_length(const unsigned char *word)
{
    size_t length = 1;
    while (isupper(word[0]) && isupper(word[length]) && !islower(word[length + 1]))
        length++;
    while (islower(word[length]))
        length++;
    return length;
}

/* Types of parameters and templates are left out. */
static struct meanings read_name(const char *name)
{
    struct meanings meanings = {0};
    int brackets = 0;
    for (size_t length; *name; name += length) {
        length = 1;
        brackets += (strchr("(<[", *name) != NULL) - (strchr(")>]", *name) != NULL);
        if (!brackets && *name == ':')
            meanings.method = 0;
        if (brackets || !isalpha((unsigned char)*name))
            continue;
        length = word_length((const unsigned char *)name);
        meanings.last = meaning_of(name, length);
        meanings.method |= meanings.last;
        meanings.whole |= meanings.last;
    }
    return meanings;
}

struct frame_role frame_role_of(const char *function)
{
    struct meanings name = read_name(function);
    bool waits = name.method & WORD_WAIT, takes = name.method & WORD_TAKE;
    bool is_primitive = name.whole & WORD_PRIMITIVE, sleeps = name.method & WORD_SLEEP;
    /* Not `worker_run_query`, which is work. */
    bool only_runs =
        name.last & WORD_RUN || (name.method & WORD_RUN && !(name.method & WORD_UNKNOWN));
    return (struct frame_role){
        .starts_thread = !waits && !takes &&
                         (name.method & WORD_LOOP || name.last & WORD_THREAD ||
                          (only_runs && name.whole & (WORD_THREAD | WORD_LOOP))),
        .takes_work =
            (takes && name.whole & (WORD_QUEUE | WORD_WORK)) || (waits && name.method & WORD_WORK),
        .wraps_wait = (waits && is_primitive) || sleeps || name.method & WORD_BLOCK,
        .sleeps = sleeps,
        .locks = name.whole & WORD_MUTEX || name.last & WORD_LOCK ||
                 (is_primitive && name.method & WORD_ENTER)};
}

bool frame_roles_name_pool(const char *thread)
{
    return read_name(thread).whole & WORD_POOL;
}
