/* Puts a crash into the segment, and into a snapshot if no daemon will. Callers: the collector. */
#pragma once

#include "runtime/collector/crash_signal.h"
#include "runtime/collector/dump.h"

/* Lets the thread go on afterwards. */
void crash_note(struct dump dump, const struct crash *crash);

/* Now and then: follows the setting, and drops a crash that the host has survived. */
void crash_note_review(struct segment *segment);

/* The host has survived the last one, if there was any. */
void crash_note_forget(struct segment *segment);
