/* Picks the functions whose symbols match a pattern. Callers: control.c's worker. */
#pragma once

#include "ingest/ingest.h"
#include "server/hosts/module_store.h"

/* Gives a file in memory with one bit for each name id, or a negative errno. It blocks. */
int function_match_make(const struct identity *identity, const struct module_list *modules,
                        int untrusted_list, const char *pattern);
