/* Names a host's functions. Each user's files are parsed by a symbolizer of their own, which has no
 * rights but theirs. Callers: workers. */
#pragma once

#include "ingest/ingest.h"
#include "server/hosts/module_store.h"

/* Replaces the snapshot by one with names, if it can. It blocks. */
void ingest_names_add(struct ingest *ingest, const struct module_list *modules);

/* Once no worker is left. */
void ingest_names_stop(void);
