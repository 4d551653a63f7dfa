/* The page as a document, from its built-in files. Callers: HTTP and `export`. */
#pragma once

#include "core/util/sink.h"

#define PAGE_POLICY_BYTES 256

/* The page that asks a daemon, and its content security policy. */
int page_put_live(struct sink *sink, char policy[PAGE_POLICY_BYTES]);
