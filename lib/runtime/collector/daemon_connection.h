/* The host's connection to the daemon. Nothing here waits. Callers: the collector. */
#pragma once

#include "runtime/collector/dump.h"
#include "runtime/process/private_fd.h"

/* Once, at load. */
void daemon_connection_prepare(void);

/* Tries once to reach a daemon, unless one has the segment. */
void daemon_connection_attach(const struct process_info *info, struct private_fd *segment_file);

/* Under `ringprof run`, gives it the segment, for when the host ends without writing a snapshot. */
void daemon_connection_tell_run(struct private_fd *segment_file);

/* Has each question end a doze. False the first time, since one may have come just before. */
bool daemon_connection_can_end_doze(void);

/* False if no question is waiting. `fd` gets the file that came with it, or -1. */
bool daemon_connection_receive(struct protocol_message *untrusted_question, int *fd);

/* Tells the daemon of the modules that are new, also those that only have functions. */
void daemon_connection_offer_modules(struct segment *segment, bool is_thorough);

/* Sends the file of the module with that identity. */
void daemon_connection_send_module(struct segment *segment, const char *identity);

/* Sends, unasked, those of the modules whose functions can be switched. */
void daemon_connection_send_function_modules(struct segment *segment);

/* Sends the files of all modules unasked, for a host that will not hear the question. False if
 * there is no daemon. */
bool daemon_connection_hand_over_modules(struct segment *segment);

/* Closes `fd`, if it is not negative. */
void daemon_connection_answer(const struct protocol_message *question, int64_t value, int fd);

void daemon_connection_say_goodbye(struct dump last, bool only_stopping);

/* In the child of a fork. */
void daemon_connection_forget(void);
