/* A race detector in the host sees what we ask of libc, but not the atomics that order it, unless
 * the library was built for that detector too. So it is told to look away. */
#pragma once

#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define UNSEEN_IS_NEEDLESS
#endif
#endif

#if defined(UNSEEN_IS_NEEDLESS) || defined(__SANITIZE_THREAD__)

#define unseen_begin() ((void)0)
#define unseen_end() ((void)0)

#else

extern void AnnotateIgnoreWritesBegin(const char *file, int line) __attribute__((weak));
extern void AnnotateIgnoreWritesEnd(const char *file, int line) __attribute__((weak));

/* They nest, cover reads too, and must balance before the thread ends. */
#define unseen_begin() (AnnotateIgnoreWritesBegin ? AnnotateIgnoreWritesBegin("", 0) : (void)0)
#define unseen_end() (AnnotateIgnoreWritesEnd ? AnnotateIgnoreWritesEnd("", 0) : (void)0)

#endif
