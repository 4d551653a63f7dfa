/* ringprof: scopes that stay switched on in production.
 *
 * Linking the library starts it. Functions return 0 or a negative errno and leave `errno` alone.
 * With -DRINGPROF_DISABLE everything here compiles to nothing and no library is needed. */
#ifndef RINGPROF_RINGPROF_H
#define RINGPROF_RINGPROF_H

#include <stddef.h>
#include <stdint.h>

#define RINGPROF_VERSION "0.3.0"

/* A request that lives across callbacks and threads. It is a value, which may be copied and passed
 * on. All zero is no span, and the calls below do nothing with that. */
typedef struct ringprof_span {
    uint64_t id_;
    uint32_t name_, process_;
} ringprof_span;

/* The open scopes of a coroutine that is not running. It starts as all zero. */
typedef struct ringprof_fiber {
    void *writer_;
    uint32_t process_, reserved_[5];
} ringprof_fiber;

#ifndef RINGPROF_DISABLE

#include "probe.h"

/* The scope macros work in any thread and in signal handlers. Each declares a variable, and its
 * call ends when the enclosing block is left. `name` is a string constant. */
#define RINGPROF_SCOPE(name) RINGPROF_SITE_SCOPE_(name, 0)

/* A scope that waits for work. It is shown, but left out of shares. */
#define RINGPROF_IDLE_SCOPE(name) RINGPROF_SITE_SCOPE_(name, RINGPROF_SITE_IDLE_)

/* A scope named after its function, with namespace and class in C++. */
#ifdef __cplusplus
#define RINGPROF_FUNCTION() RINGPROF_SITE_SCOPE_(__PRETTY_FUNCTION__, RINGPROF_SITE_SIGNATURE_)
#else
#define RINGPROF_FUNCTION() RINGPROF_SITE_SCOPE_(__func__, 0)
#endif

/* A scope whose name is known only at run time. The text is copied and needs no terminator. */
#define RINGPROF_SCOPE_NAMED(text, length)                        \
    RINGPROF_HUSH_ RINGPROF_HOLD_(__COUNTER__) RINGPROF_UNHUSH_ = \
        ringprof_enter_named_(text, length, ringprof_place_())

/* For a call that does not fit a block. END closes the thread's innermost open BEGIN. */
#define RINGPROF_BEGIN(name)                                  \
    do {                                                      \
        RINGPROF_SITE_(ringprof_begun_, name, 0);             \
        ringprof_begin_(&ringprof_begun_, ringprof_stack_()); \
    } while (0)
#define RINGPROF_END() ringprof_end_()

/* An expression that gives a new span. `name` is a string constant. */
#define RINGPROF_SPAN_BEGIN(name)                                     \
    __extension__({                                                   \
        RINGPROF_SITE_(ringprof_span_at_, name, RINGPROF_SITE_SPAN_); \
        ringprof_span_begin_(&ringprof_span_at_);                     \
    })

/* Resumes the span, given by its address, until the block is left. The span may end before. */
#define RINGPROF_SPAN_RESUME(span) \
    RINGPROF_HUSH_ RINGPROF_RESUME_(span, __COUNTER__) RINGPROF_UNHUSH_
#define RINGPROF_RESUME_(span, n) RINGPROF_RESUME_AS_(span, n)
#define RINGPROF_RESUME_AS_(span, n)          \
    const ringprof_span ringprof_before##n##_ \
        __attribute__((cleanup(ringprof_resume_again_), unused)) = ringprof_resume_for_now_(span)

#ifdef __cplusplus
extern "C" {
#endif

RINGPROF_API_ ringprof_span ringprof_span_begin_(struct ringprof_site_ *site);
RINGPROF_API_ ringprof_span ringprof_resume_for_now_(const ringprof_span *span);
RINGPROF_API_ void ringprof_resume_again_(const ringprof_span *before);

/* The next seven are probes: for any thread, and for signal handlers. */

/* Labels the innermost open scope's call, with a request's id or key. Copies up to 64 bytes. */
RINGPROF_API_ void ringprof_tag(const char *text, size_t length);

/* Both clear `*span`, and a cancelled span is not counted. With a copy of a span that has ended
 * they do nothing; but one that found no room is known as ended only for the next 4,096 such spans.
 */
RINGPROF_API_ void ringprof_span_end(ringprof_span *span);
RINGPROF_API_ void ringprof_span_cancel(ringprof_span *span);

/* As ringprof_tag, for a span. */
RINGPROF_API_ void ringprof_span_tag(const ringprof_span *span, const char *text, size_t length);

/* The span counts under the last name that it was given. Copies `text`. */
RINGPROF_API_ void ringprof_span_rename(ringprof_span *span, const char *text, size_t length);

/* The scopes that the calling thread enters from now on are part of the span's timeline, until it
 * suspends, resumes another span or ends this one. */
RINGPROF_API_ void ringprof_span_resume(const ringprof_span *span);
RINGPROF_API_ void ringprof_span_suspend(void);

/* Call just before each switch of stacks, with the fiber that is about to run, or with NULL for
 * the thread's own stack. A fiber must stay at its address while it runs. Not for signal handlers.
 */
RINGPROF_API_ void ringprof_fiber_switch(ringprof_fiber *next);

/* For a fiber that will not run again, and is not running on another thread. Its open scopes count
 * as untimed. Not for signal handlers. */
RINGPROF_API_ void ringprof_fiber_end(ringprof_fiber *fiber);

/* Labels the calling thread in every report. Copies `name`, up to 63 bytes. NULL or "" goes back
 * to the name that the kernel has for the thread. */
RINGPROF_API_ void ringprof_thread_name(const char *name);

/* Writes a snapshot, and returns when the file is whole. NULL picks NAME-PID-TIME.ringprof in the
 * dump folder. -ESRCH if profiling never started. Any thread; not for signal handlers. */
RINGPROF_API_ int ringprof_dump(const char *path);

/* Changes a setting, unless the environment has set it. -ENOENT for an unknown setting, -EINVAL
 * for a value that cannot be read, -EBUSY for `memory` once a scope has been recorded. Any thread;
 * not for signal handlers. */
RINGPROF_API_ int ringprof_set(const char *setting, const char *value);

/* Starts profiling after ringprof_stop, or in a setuid program. 0 if it already runs, -EPERM under
 * RINGPROF=off. Any thread; not for signal handlers. */
RINGPROF_API_ int ringprof_start(void);

/* Ends the collector thread and gives the dump signal back, within a second. The numbers are kept
 * for ringprof_dump and for the next start. Any thread; not for signal handlers. */
RINGPROF_API_ void ringprof_stop(void);

#ifdef __cplusplus
}
#endif

#else /* RINGPROF_DISABLE */

/* sizeof uses its operand without evaluating it, so nothing is reported as unused. */
#define RINGPROF_SCOPE(name) ((void)sizeof(name))
#define RINGPROF_IDLE_SCOPE(name) ((void)sizeof(name))
#define RINGPROF_FUNCTION() ((void)0)
#define RINGPROF_SCOPE_NAMED(text, length) ((void)sizeof(text), (void)sizeof(length))
#define RINGPROF_BEGIN(name) ((void)sizeof(name))
#define RINGPROF_END() ((void)0)
#define RINGPROF_SPAN_BEGIN(name) ((void)sizeof(name), ringprof_no_span_())
#define RINGPROF_SPAN_RESUME(span) ((void)sizeof(span))

#define RINGPROF_NOTHING_ static inline __attribute__((always_inline, unused))

RINGPROF_NOTHING_ ringprof_span ringprof_no_span_(void)
{
    ringprof_span none = {0, 0, 0};
    return none;
}

/* clang-format off */
#define RINGPROF_UNUSED_ __attribute__((unused))
RINGPROF_NOTHING_ void ringprof_tag(RINGPROF_UNUSED_ const char *text,
                                    RINGPROF_UNUSED_ size_t length) {}
RINGPROF_NOTHING_ void ringprof_span_end(RINGPROF_UNUSED_ ringprof_span *span) {}
RINGPROF_NOTHING_ void ringprof_span_cancel(RINGPROF_UNUSED_ ringprof_span *span) {}
RINGPROF_NOTHING_ void ringprof_span_tag(RINGPROF_UNUSED_ const ringprof_span *span,
                                         RINGPROF_UNUSED_ const char *text,
                                         RINGPROF_UNUSED_ size_t length) {}
RINGPROF_NOTHING_ void ringprof_span_rename(RINGPROF_UNUSED_ ringprof_span *span,
                                            RINGPROF_UNUSED_ const char *text,
                                            RINGPROF_UNUSED_ size_t length) {}
RINGPROF_NOTHING_ void ringprof_span_resume(RINGPROF_UNUSED_ const ringprof_span *span) {}
RINGPROF_NOTHING_ void ringprof_span_suspend(void) {}
RINGPROF_NOTHING_ void ringprof_fiber_switch(RINGPROF_UNUSED_ ringprof_fiber *next) {}
RINGPROF_NOTHING_ void ringprof_fiber_end(RINGPROF_UNUSED_ ringprof_fiber *fiber) {}
/* clang-format on */

RINGPROF_NOTHING_ void ringprof_thread_name(const char *name)
{
    (void)name;
}

RINGPROF_NOTHING_ int ringprof_dump(const char *path)
{
    (void)path;
    return 0;
}

RINGPROF_NOTHING_ int ringprof_set(const char *setting, const char *value)
{
    (void)setting;
    (void)value;
    return 0;
}

RINGPROF_NOTHING_ int ringprof_start(void)
{
    return 0;
}

RINGPROF_NOTHING_ void ringprof_stop(void)
{
}

#endif /* RINGPROF_DISABLE */
#endif
