/* The daemon's messages, on standard error. Callers: any of its threads. */
#pragma once

#include "core/util/base.h"

/* One line. Arguments may hold any bytes. */
void log_line(const char *format, ...) PRINTF_LIKE(1, 2);
