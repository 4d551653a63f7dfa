/* One scope's statistics, or the whole of a target's time, window by window. */
#pragma once

#include "request/request.h"
#include "server/history/range_query.h"

/* It blocks, and takes the archive's lock. */
int trend_put_json(struct archive *archive, const struct recall *recall,
                   const struct request *request, struct sink *sink);
