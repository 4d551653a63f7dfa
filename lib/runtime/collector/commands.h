/* Carries out the daemon's commands. Callers: the collector. */
#pragma once

#include "runtime/collector/dump.h"

/* Closes `file`, unless it is -1. */
void commands_answer(const struct protocol_message *untrusted_question, int file, struct dump dump);
