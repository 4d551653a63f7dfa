/* The columns of statistics, such as TOTAL and P99, as text and JSON. Callers: views. */
#pragma once

#include "profile/profile.h"
#include "text/grid.h"
#include "util/json_writer.h"

enum column {
    COLUMN_NONE,
    COLUMN_CALLS,
    COLUMN_UNTIMED,
    COLUMN_OPEN,
    COLUMN_TOTAL,
    COLUMN_SELF,
    COLUMN_MIN,
    COLUMN_MEAN,
    COLUMN_P50,
    COLUMN_P90,
    COLUMN_P99,
    COLUMN_P999,
    COLUMN_P9999,
    COLUMN_MAX,
    COLUMN_NAME, /* only to sort by */
};

/* Takes a column's title or its JSON field, in any case. COLUMN_NONE if there is none. */
enum column column_named(const char *name);

const char *column_field(enum column column);
const char *column_title(enum column column);

/* Of a percentile, in ten thousandths; else 0. */
uint32_t column_rank(enum column column);

/* Those of single calls do not exist without an assigned one, or if only the first few were seen.
 * Their value is then 0. */
bool column_exists(const struct stats *stats, enum column column);
uint64_t column_value(const struct stats *stats, enum column column);

/* Of the total or the self time; none for the others. */
struct uncertainty column_error(const struct stats *stats, enum column column);

/* "~" for an estimate, ">" for a lower bound, or else "". */
const char *column_mark(const struct stats *stats, enum column column);

/* The value, with that mark. */
void column_add_cell(struct grid *grid, const struct stats *stats, enum column column);

struct column_row {
    uint32_t scope;
    const struct stats *stats;
};

/* Largest first, or names in order. Idle scopes go last, since their time is no cost. */
int columns_compare(const struct name_table *scopes, enum column by, struct column_row a,
                    struct column_row b);

/* The figures alone; and with the name, the kind and all else that a row has. */
void columns_put_numbers_json(struct json *json, const struct stats *stats);
void columns_put_json(struct json *json, const struct profile *profile, struct column_row row);

/* The fields that describe the profile as a whole. `paths` are those that are shown: the threads'
 * estimates need not add up to the merged ones. */
void columns_put_totals_json(struct json *json, const struct profile *profile,
                             const struct paths *paths);

/* Under a table: what `~` means, and that an old library's times lack the untimed calls. */
void columns_put_estimates_note(const struct screen *screen, bool has_estimates,
                                bool is_timed_only);

/* A table of figures under way. */
struct column_table {
    struct grid grid;
    struct grid_column columns[GRID_MAX_COLUMNS];
    const struct profile *profile;
    uint64_t busy_ns, idle_ns; /* of all */
    enum column share_of;      /* COLUMN_SELF or COLUMN_TOTAL */
    enum column extra;         /* the figure sorted by, if it has no column otherwise */
    uint64_t calls, untimed, unassigned, open, flags;
    uint64_t total_ns, watched_ns;
    bool has_estimated_calls, has_too_hot, has_earlier_time, has_estimates;
};

void columns_start(struct column_table *table, const struct profile *profile,
                   const struct paths *paths, enum column share_of, enum column sort);
void columns_add(struct column_table *table, uint32_t indent, struct column_row row);

/* A row that holds only a heading, such as a thread's name. */
void columns_add_heading(struct column_table *table, const char *heading);

/* Prints the table, with what a reader must know to trust it. */
int columns_finish(struct column_table *table, const struct screen *screen, uint64_t rows_left_out);
