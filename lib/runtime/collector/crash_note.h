/* Puts a crash into the segment, and into a snapshot if no daemon will; and takes it back if the
 * host survives it. Callers: the collector. */
#pragma once

#include "runtime/collector/crash_signal.h"
#include "runtime/collector/dump.h"

/* Whether a thread is waiting for crash_note. */
bool crash_note_is_due(void);

/* Lets the thread go on afterwards. */
void crash_note(struct dump dump);

/* Takes back a crash that the host has survived. Gives the time by which it must be called again,
 * or UINT64_MAX. */
uint64_t crash_note_review(struct segment *segment, uint64_t now_ns);

/* The host has survived the last one, if there was any. */
void crash_note_forget(struct segment *segment);

/* Now and then. */
void crash_note_follow_setting(struct segment *segment);
