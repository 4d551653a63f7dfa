/* Reads one line from the query socket. cJSON keeps global state, so only on the loop's thread. */
#pragma once

#include "request/request.h"

#define REQUEST_MAX_BYTES (64 * (size_t)KIB)
#define REQUEST_MAX_NESTING 8

struct parsed {
    struct request request;
    struct cJSON *tree; /* owns the request's strings */
};

/* Call parse_free whatever this gives. */
bool parse_request(const char *untrusted_line, size_t length, struct parsed *parsed,
                   struct failure *failure);
void parse_free(struct parsed *parsed);

/* Whether a line holds nothing but spaces and a byte order mark. */
bool parse_is_blank(const char *untrusted_line, size_t length);
