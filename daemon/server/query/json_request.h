/* Parses a line of JSON into a request. Callers: the loop alone, since cJSON has global state. */
#pragma once

#include "request/request.h"

#define REQUEST_MAX_BYTES (64 * (size_t)KIB)
#define REQUEST_MAX_NESTING 8

struct json_request {
    struct request request;
    struct cJSON *tree; /* owns the request's strings */
};

/* Call json_request_free whatever this gives. */
bool json_request_parse(const char *untrusted_line, size_t length,
                        struct json_request *json_request, struct failure *failure);
void json_request_free(struct json_request *json_request);

/* Whether a line holds nothing but spaces and a byte order mark. */
bool json_request_is_blank(const char *untrusted_line, size_t length);
