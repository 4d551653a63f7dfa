/* Prints what `doctor` finds, as it goes. Callers: its checks. */
#pragma once

#include "cli/common/daemon_client.h"

enum verdict { VERDICT_OK, VERDICT_NOTE, VERDICT_PROBLEM };

struct findings {
    const struct screen *screen;
    struct json json; /* without a sink for text */
    uint32_t problems;
};

struct findings findings_start(const struct screen *screen, bool as_json);

void findings_add(struct findings *findings, enum verdict verdict, const char *code,
                  const char *format, ...) PRINTF_LIKE(4, 5);

/* True if there was no problem. */
bool findings_finish(struct findings *findings);

/* `daemon` is NULL if there is none. */
void not_attached_explain(struct findings *findings, pid_t pid, const struct daemon_client *daemon);

/* For a process that is sampled from outside: says so if it is known to lack the library. */
void not_attached_note_library(struct findings *findings, pid_t pid);
