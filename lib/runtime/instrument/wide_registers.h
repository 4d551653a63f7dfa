/* Saves the upper parts of the vector registers, which the trampolines do not and libc's string
 * routines clear. Callers: the handlers of switched functions. */
#pragma once

#include "core/util/base.h"

typedef void (*wide_registers_user)(uintptr_t id, int event, const uintptr_t *stack);

/* Once, before the first call of the next. */
void wide_registers_prepare(void);

/* Runs `user` with the first three, and leaves the wide registers as they were. */
void wide_registers_keep(uintptr_t id, int event, const uintptr_t *stack, wide_registers_user user);
