/* Over a range, `heap` is a difference. Nodes keep what they have lost apart from what they have
 * gained, so that the two can cancel before anything is cut off at zero. Callers: the loading and
 * finishing of a profile, and views that add nodes up. */
#pragma once

#include "profile/sample_tree.h"

/* Takes an earlier level out of a node. */
void growth_subtract(struct sample_node *node, const struct item_sample *earlier);

/* Lets gains and losses cancel among the nodes of each stack, whatever their threads and scopes.
 * False if memory is out. */
bool growth_settle(struct samples *samples);

/* The same within a sum of nodes, which is a part of `all`. */
void growth_settle_row(struct sample_node *row, struct sample_node *all);
