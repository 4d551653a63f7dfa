/* One scope's statistics, or the whole of a target's time, window by window. */
#pragma once

#include "request/request.h"
#include "server/history/range_query.h"

/* It blocks, and takes the history's lock. */
int timeseries_put_json(struct history *history, const struct range_query *query,
                        const struct request *request, struct sink *sink);
