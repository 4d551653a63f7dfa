/* A query's option, and the parser of each type of value. Callers: the table of queries. */
#pragma once

#include "request/request.h"

/* How a request arrives. HTTP takes the options of the socket. */
enum transport { TRANSPORT_SOCKET = 1, TRANSPORT_COMMAND_LINE = 2, TRANSPORT_HTTP = 4 };

struct query_option;

/* Stores the value in `field`, which has the reader's type. A switch takes "true" or "false". */
typedef bool option_reader(void *field, const char *value, const struct query_option *option,
                           struct failure *failure);

option_reader option_switch, option_text, option_time, option_pattern, option_count, option_sort,
    option_metric, option_rise, option_interval, option_duration, option_detail, option_budget,
    option_rate, option_heap, option_dimension, option_format, option_sample_kind;

struct query_option {
    const char *name;
    const char *value; /* what --help calls it; NULL for a switch */
    unsigned transports;
    option_reader *read;
    size_t offset; /* of its field in a request */
    const char *help;
    char letter;
};

extern const char *const option_details[DETAIL_STACKS + 1];

static inline bool option_set(struct request *request, const struct query_option *option,
                              const char *value, struct failure *failure)
{
    return option->read((char *)request + option->offset, value, option, failure);
}

struct option_name {
    char text[16];
};

/* The command line has - where the socket has _, though both take either. */
struct option_name option_name(const struct query_option *option, enum transport transport);
