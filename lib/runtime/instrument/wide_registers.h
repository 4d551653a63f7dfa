/* XRay calls us between a function and its arguments or results, and saves only the lower 128 bits
 * of the vector registers. libc's string routines clear the rest. */
#pragma once

#include "core/util/base.h"

typedef void (*wide_registers_user)(int32_t id, int event, const uintptr_t *stack);

/* Once, before the first call of the next. */
void wide_registers_prepare(void);

/* Runs `user` with the first three, and leaves the wide registers as they were. */
void wide_registers_keep(int32_t id, int event, const uintptr_t *stack, wide_registers_user user);
