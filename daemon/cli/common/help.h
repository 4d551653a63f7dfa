/* --help, from the tables of queries and options. */
#pragma once

#include "query/table.h"

/* For the whole program if `query` is NULL. */
void help_put(struct sink *sink, const struct query *query);
