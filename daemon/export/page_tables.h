/* The page's tables of scopes and samples. They are whole, so that it can search and sort them, and
 * so are flat arrays of numbers in which a name is its index. Callers: page_data.c. */
#pragma once

#include "profile/flame_tree.h"
#include "request/request.h"

/* Five numbers for each path, depth first and by name: depth, name, total, self and calls. Beside
 * it, KEY_errors has the place and the error of each total that is an estimate, and KEY_folded how
 * many paths were too many. */
int page_put_flame(struct json *json, const char *key, struct profile *profile,
                   struct flame_tree_choice choice);

/* For each scope: its name and kind; calls, untimed, open, total, self, mean, p50, p99 and max;
 * the errors of the total, the self time and the calls; and 1 if the calls are a lower bound. */
int page_put_scope_rows(struct json *json, const char *key, const struct profile *profile);

/* For the samples that are alike on all sides: function and module; line and its function; thread
 * and id; scope; holder and id; and then their number and weight. A function that only calls others
 * has a row without samples. */
int page_put_sample_rows(struct json *json, const char *key, struct profile *profile,
                         uint32_t kind);

/* Of one name, or for NULL of all. Three numbers for each bucket: its lowest time, its width and
 * its calls. */
int page_put_histograms(struct json *json, const struct profile *profile, const char *name);
