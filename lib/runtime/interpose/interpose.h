/* A few functions of libc would fail, or answer otherwise, because we are there. We define them
 * too, and pass each call on. That works where the library comes before libc in the loader's order:
 * when the program is linked with it, or it is preloaded. Callers: this folder. */
#pragma once

#include "core/util/base.h"

#include <dlfcn.h>

/* Weak, so that a program's own definition is no clash. */
#define INTERPOSED __attribute__((visibility("default"), weak, no_sanitize("address", "thread")))

/* Where libc comes before us, nothing comes after; yet a call that the linker has bound to us still
 * gets here. It goes on to the definition that the program has. RTLD_DEFAULT would find ours in a
 * library that was linked with -Bsymbolic, and naming dlopen would make a static link warn. */
__attribute__((no_sanitize("address", "thread"))) static inline void *
interpose_find(const char *name, void *otherwise)
{
    void *found = dlsym(RTLD_NEXT, name), *(*open_module)(const char *, int);
    if (found)
        return found;
    if (!otherwise && (*(void **)&open_module = dlsym(RTLD_DEFAULT, "dlopen")))
        otherwise = dlsym(open_module(NULL, RTLD_LAZY), name);
    dlerror();
    return otherwise;
}

/* Defines next_NAME(), which gives the definition after ours, or in a static program `otherwise`;
 * NULL if there is none at all. Looking up takes the loader's lock, so it is done at load, before
 * the collector starts; but another constructor may come first.
 */
#define NEXT(name, otherwise)                                                                    \
    __attribute__((no_sanitize("address", "thread"))) static __typeof__(name) *next_##name(void) \
    {                                                                                            \
        static __typeof__(name) *known;                                                          \
        __typeof__(name) *next = load_relaxed(&known);                                           \
        if (likely(next))                                                                        \
            return next;                                                                         \
        next = otherwise;                                                                        \
        *(void **)&next = interpose_find(#name, *(void **)&next);                                \
        store_relaxed(&known, next);                                                             \
        return next;                                                                             \
    }                                                                                            \
    static void find_##name(void)                                                                \
    {                                                                                            \
        next_##name();                                                                           \
    }                                                                                            \
    __attribute__((section(".init_array.00100"), used)) static void (*at_load_##name)(void) =    \
        find_##name;
