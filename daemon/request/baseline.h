/* Works out what `diff` and the page compare with. Callers: the daemon and the command line. */
#pragma once

#include "request/request.h"

/* The baseline of a window: as long a time just before. The window's own numbers were widened to
 * begin at `covered_from_unix_ns`, if that is not 0, and the two share none of that time. */
struct interval baseline_before(struct interval window, uint64_t now_unix_ns,
                                uint64_t covered_from_unix_ns);

/* These are for a diff. */
bool baseline_check(struct request *diff, uint64_t now_unix_ns, struct failure *failure);

/* What it asks for its later side, and once that has been loaded, for its earlier one. */
struct request baseline_later_side(const struct request *diff);
struct request baseline_earlier_side(const struct request *diff, uint64_t covered_from_unix_ns);
