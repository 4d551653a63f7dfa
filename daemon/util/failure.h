/* Why a request could not be answered: a code and a message. Callers: any thread. */
#pragma once

#include "core/util/sink.h"

/* The codes are public: docs/socket.md lists them. */
struct failure {
    char code[32];
    int status;         /* for the command line: the exit status of a command that it has run */
    char message[1024]; /* names the cause and the remedy; may hold any bytes of the user's */
};

/* Always gives false. */
bool fail(struct failure *failure, const char *code, const char *format, ...) PRINTF_LIKE(3, 4);

/* Adds a name to a list of those that would have been right. */
#define FAILURE_LIST_BYTES 320
void failure_list(char list[FAILURE_LIST_BYTES], const char *prefix, const char *name);

/* For an errno from building a profile or a reply. Always gives false. */
bool fail_to_answer(struct failure *failure, int error);

/* A sink_filler for a failure's line of JSON. */
int failure_put_json(struct sink *sink, void *failure);
