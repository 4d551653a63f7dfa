/* Picks, from a host's list of switchable functions, those whose names match a pattern. */
#pragma once

#include "server/hosts/ingest.h"

/* Gives a file in memory with one bit for each name id, or a negative errno. It blocks. */
int function_match_make(const struct identity *identity, int untrusted_list, const char *pattern);
