/* Takes away every right that parsing other people's files can do without. Callers: the
 * symbolizer's child. */
#pragma once

#include "symbolize/child_protocol.h"

/* Root becomes that user. False if the process would be left with more than was meant. */
bool confine(uid_t uid, gid_t gid, enum child_rights rights);

/* Switches the capabilities that were kept off, or on again. They must be off while a path is
 * opened that another user's file has named. */
void confine_lend_capabilities(bool on);
