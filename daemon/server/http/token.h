/* The file with the token that HTTP requests carry. Failures are logged. Callers: the loop. */
#pragma once

#include "core/util/base.h"

/* Reads it from the state folder, or makes one there. */
bool token_open(void);

const char *token_text(void);
const char *token_path(void);

/* Takes NULL. The time that it takes tells nothing of the token. */
bool token_matches(const char *untrusted_text);
