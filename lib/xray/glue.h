/* Hands the calls of LLVM's XRay runtime, which hides them from shared libraries, over to ours.
 * This is ABI. Callers: a program that links ringprof-xray, at load. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define XRAY_ENTRY 0
#define XRAY_EXIT 1
#define XRAY_TAIL_EXIT 2
#define XRAY_SUCCESS 1

struct xray {
    size_t (*last_id)(void);
    uintptr_t (*address)(int32_t id);
    int (*patch)(int32_t id);
    int (*unpatch)(int32_t id);
    int (*set_handler)(void (*handler)(int32_t id, int event));
    /* NULL in a C program. */
    char *(*demangle)(const char *symbol, char *room, size_t *bytes, int *status);
};

__attribute__((visibility("default"))) void ringprof_xray_offer_(const struct xray *xray);
