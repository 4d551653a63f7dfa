/* XRay calls us between a function and its arguments or results, and saves only the lower 128 bits
 * of the vector registers. libc's string routines clear the rest. */
#pragma once

#include "core/util/base.h"

typedef void (*registers_user)(int32_t id, int event, const uintptr_t *stack);

/* Once, before the first call of the next. */
void registers_prepare(void);

/* Runs `user` with the first three, and leaves the wide registers as they were. */
void registers_keep(int32_t id, int event, const uintptr_t *stack, registers_user user);
