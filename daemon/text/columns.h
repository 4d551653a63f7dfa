/* The statistics that `report` and `tree` show, by name. */
#pragma once

#include "profile/profile.h"
#include "text/grid.h"
#include "util/json_writer.h"

enum figure {
    FIGURE_NONE,
    FIGURE_CALLS,
    FIGURE_UNTIMED,
    FIGURE_OPEN,
    FIGURE_TOTAL,
    FIGURE_SELF,
    FIGURE_MIN,
    FIGURE_MEAN,
    FIGURE_P50,
    FIGURE_P90,
    FIGURE_P99,
    FIGURE_P999,
    FIGURE_P9999,
    FIGURE_MAX,
    FIGURE_NAME, /* only to sort by */
};

/* Takes a column's title or its JSON field, in any case. FIGURE_NONE if there is none. */
enum figure figure_named(const char *name);

const char *figure_field(enum figure figure);
const char *figure_title(enum figure figure);

/* Of a percentile, in ten thousandths; else 0. */
uint32_t figure_rank(enum figure figure);

/* Those of single calls do not exist without a placed one, and their value is then 0. */
bool figure_exists(const struct stats *stats, enum figure figure);
uint64_t figure_value(const struct stats *stats, enum figure figure);

/* Of the total or the self time; none for the others. */
struct uncertainty figure_error(const struct stats *stats, enum figure figure);

/* An estimate is marked `~`. */
void figure_add_cell(struct grid *grid, const struct stats *stats, enum figure figure);

struct figure_row {
    uint32_t scope;
    const struct stats *stats;
};

/* Largest first, or names in order. Idle scopes go last, since their time is no cost. */
int figures_compare(const struct scopes *scopes, enum figure by, struct figure_row a,
                    struct figure_row b);

/* The figures alone; and with the name, the kind and all else that a row has. */
void figures_put_numbers_json(struct json *json, const struct stats *stats);
void figures_put_json(struct json *json, const struct profile *profile, struct figure_row row);

/* The fields that describe the profile as a whole. `paths` are those that are shown: the threads'
 * estimates need not add up to the merged ones. */
void figures_put_totals_json(struct json *json, const struct profile *profile,
                             const struct paths *paths);

/* Under a table: what `~` means, and that an old library's times lack the untimed calls. */
void figures_put_estimates_note(const struct screen *screen, bool has_estimates,
                                bool is_timed_only);

/* A table of figures under way. */
struct figure_table {
    struct grid grid;
    struct grid_column columns[GRID_MAX_COLUMNS];
    const struct profile *profile;
    uint64_t busy_ns, idle_ns; /* of all */
    enum figure share_of;      /* FIGURE_SELF or FIGURE_TOTAL */
    enum figure extra;         /* the figure sorted by, if it has no column otherwise */
    uint64_t calls, untimed, unplaced, open, flags;
    uint64_t total_ns, watched_ns;
    bool has_partial, has_earlier_time, has_estimates;
};

void figures_start(struct figure_table *table, const struct profile *profile,
                   const struct paths *paths, enum figure share_of, enum figure sort);
void figures_add(struct figure_table *table, uint32_t indent, struct figure_row row);

/* A row that holds only a heading, such as a thread's name. */
void figures_add_heading(struct figure_table *table, const char *heading);

/* Prints the table, with what a reader must know to trust it. */
int figures_finish(struct figure_table *table, const struct screen *screen, uint64_t rows_left_out);
