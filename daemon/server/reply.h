/* Makes the reply to a question from the snapshots that were gathered for it. It blocks. */
#pragma once

#include "server/gather.h"
#include "server/query.h"

#define REPLY_MAX_BYTES (64 * (size_t)MIB)
#define DUMP_REPLY_MAX_BYTES (192 * (size_t)MIB)

/* What is asked of the processes, and their snapshots. A diff has a second, for its baseline. */
struct side_gathered {
    struct request request;
    struct gathering gathering;
    uint64_t asked_ns;
};

/* NULL after a failure. */
struct blob *reply_make(const struct question *question, const struct side_gathered sides[2],
                        struct failure *failure);
