/* Hides the collector from a race detector in the host, which would see its calls of libc but not
 * the atomics that order them. Callers: the collector. */
#pragma once

#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define RACE_DETECTOR_SEES_US
#endif
#endif

#if defined(RACE_DETECTOR_SEES_US) || defined(__SANITIZE_THREAD__)

#define race_detector_ignore_begin() ((void)0)
#define race_detector_ignore_end() ((void)0)

#else

extern void AnnotateIgnoreWritesBegin(const char *file, int line) __attribute__((weak));
extern void AnnotateIgnoreWritesEnd(const char *file, int line) __attribute__((weak));

/* They nest, cover reads too, and must balance before the thread ends. */
#define race_detector_ignore_begin() \
    (AnnotateIgnoreWritesBegin ? AnnotateIgnoreWritesBegin("", 0) : (void)0)
#define race_detector_ignore_end() \
    (AnnotateIgnoreWritesEnd ? AnnotateIgnoreWritesEnd("", 0) : (void)0)

#endif
