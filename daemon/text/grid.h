/* Text tables: aligned, fitted to the terminal, and safe whatever a cell holds. Callers: views. */
#pragma once

#include "core/util/sink.h"
#include "util/array.h"

#define GRID_MAX_COLUMNS 16

enum tone { TONE_PLAIN, TONE_BOLD, TONE_FAINT, TONE_WARNING, TONE_ALARM };

struct screen {
    struct sink *sink;
    uint32_t columns; /* 0 if it is no terminal, and nothing need fit */
    void (*set_tone)(struct sink *sink, enum tone tone); /* of what follows; NULL without colour */
};

struct grid_column {
    const char *title; /* NULL leaves the column out */
    bool is_text;      /* set left, and shortened if the table does not fit */
    uint32_t spare;    /* columns leave a narrow terminal from the highest down; 0 stays */
};

struct grid_cell {
    char *text;
    uint32_t width, indent;
    uint32_t remark_bytes; /* at the end of the text */
    enum tone tone;
};

/* Set `columns` and `column_count`, and leave the rest zero. */
struct grid {
    const struct grid_column *columns;
    uint32_t column_count;
    ARRAY(struct grid_cell) cells;
    enum tone tone; /* of the cells that are added from now on */
    bool is_out_of_memory;
};

/* Cells fill each row from the left, also those of a column that is left out. */
void grid_add(struct grid *grid, const char *string);
void grid_add_text(struct grid *grid, uint32_t indent, const char *text, size_t length);

/* Both add a text of our own to the last cell. A remark stays when the cell is shortened, at
 * least up to its first comma. */
void grid_append(struct grid *grid, const char *text);
void grid_remark(struct grid *grid, const char *remark);

/* Prints the grid and frees it. */
int grid_finish(struct grid *grid, const struct screen *screen);

/* Prints a text of our own. */
void screen_put(const struct screen *screen, enum tone tone, const char *text, size_t length);

/* Prints a paragraph, broken at the terminal's edge. Arguments may hold any bytes. */
void screen_say(const struct screen *screen, enum tone tone, const char *format, ...)
    PRINTF_LIKE(3, 4);
