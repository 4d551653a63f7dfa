/* The slow path of enter and exit, for calls that the inline code did not record. It is safe in
 * signal handlers and keeps errno. Callers: the host's threads. */
#pragma once

#include "core/util/base.h"

#include <ringprof/probe.h>

/* Opens a call for ringprof_exit_ to close. `gate` is the value of its name's gate. */
struct ringprof_scope_ probe_enter(uint64_t gate, uint64_t fingerprint);

/* Opens a call that is not tied to a block. */
void probe_begin(uint32_t name, uint64_t gate, uint64_t stack);

/* Closes the innermost such call of that name, or of any name for NAME_NONE. */
void probe_end(uint32_t name);
