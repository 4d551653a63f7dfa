#include "text/grid.h"

#include "core/util/utf8.h"

#include <stdarg.h>
#include <stdio.h>
#include <wchar.h>

#define GAP 2
/* Before a column is dropped, text gives way down to the first; after the last, to the second. */
#define COMFORTABLE_TEXT_WIDTH 32
#define NARROWEST_TEXT_WIDTH 8
#define READABLE_NAME_WIDTH 20
/* Off the terminal, one long name pushes its own row aside and not the whole table. */
#define WIDEST_PADDED_TEXT 64

/* `text` is valid UTF-8. Gives the bytes of its longest start that takes at most `*width`
 * columns, and sets `*width` to what that takes. */
static size_t measure(const char *text, uint32_t *width)
{
    size_t at = 0;
    uint32_t used = 0, code_point = 0;
    while (text[at]) {
        size_t bytes = utf8_decode(text + at, strnlen(text + at, 4), &code_point);
        int columns = code_point < 128 ? 1 : wcwidth((wchar_t)code_point);
        uint32_t more = columns < 0 ? 1 : (uint32_t)columns;
        if (used + more > *width)
            break;
        used += more;
        at += max_u64(bytes, 1);
    }
    *width = used;
    return at;
}

static char *make_printable(const char *text, size_t length)
{
    char *printable = malloc(4 * length + UTF8_ESCAPE_BYTES);
    if (!printable)
        return NULL;
    char *fitted = realloc(printable, utf8_escape(text, length, printable) + 1);
    return fitted ? fitted : printable;
}

void grid_add_text(struct grid *grid, uint32_t indent, const char *text, size_t length)
{
    char *printable = make_printable(text, length);
    struct grid_cell *cell = printable ? array_add(&grid->cells) : NULL;
    if (!cell) {
        free(printable);
        grid->is_out_of_memory = true;
        return;
    }
    *cell = (struct grid_cell){printable, UINT32_MAX / 2, indent, 0, grid->tone};
    measure(printable, &cell->width);
}

void grid_add(struct grid *grid, const char *string)
{
    grid_add_text(grid, 0, string, strlen(string));
}

void grid_append(struct grid *grid, const char *text)
{
    struct grid_cell *cell = grid->cells.count ? &grid->cells.at[grid->cells.count - 1] : NULL;
    char *longer;
    if (!cell || asprintf(&longer, "%s%s", cell->text, text) < 0) {
        grid->is_out_of_memory = true;
        return;
    }
    free(cell->text);
    cell->text = longer;
    cell->width += (uint32_t)strlen(text);
}

void grid_remark(struct grid *grid, const char *remark)
{
    grid_append(grid, remark);
    if (!grid->is_out_of_memory)
        grid->cells.at[grid->cells.count - 1].remark_bytes += (uint32_t)strlen(remark);
}

static uint32_t excess_width(const struct grid *grid, const uint32_t *widths, uint32_t columns,
                             uint32_t text_limit)
{
    uint64_t sum = 0;
    for (uint32_t i = 0; i < grid->column_count; i++) {
        if (widths[i])
            sum += GAP + (grid->columns[i].is_text ? min_u64(widths[i], text_limit) : widths[i]);
    }
    return (uint32_t)excess_u64(sum, columns + GAP);
}

/* A width of 0 leaves the column out. */
static void fit(const struct grid *grid, uint32_t *widths, uint32_t columns)
{
    for (uint32_t spare = GRID_MAX_COLUMNS; columns && spare; spare--) {
        for (uint32_t i = 0; i < grid->column_count; i++) {
            if (grid->columns[i].spare == spare &&
                excess_width(grid, widths, columns, COMFORTABLE_TEXT_WIDTH))
                widths[i] = 0;
        }
    }
    uint32_t limit = columns ? columns : WIDEST_PADDED_TEXT;
    while (columns && limit > NARROWEST_TEXT_WIDTH && excess_width(grid, widths, columns, limit))
        limit--;
    for (uint32_t i = 0; i < grid->column_count; i++) {
        if (grid->columns[i].is_text && widths[i] > limit)
            widths[i] = limit;
    }
}

void screen_put(const struct screen *screen, enum tone tone, const char *text, size_t length)
{
    bool is_toned = screen->set_tone && tone != TONE_PLAIN;
    if (is_toned)
        screen->set_tone(screen->sink, tone);
    sink_put(screen->sink, text, length);
    if (is_toned)
        screen->set_tone(screen->sink, TONE_PLAIN);
}

static uint32_t width_of(const char *text)
{
    uint32_t width = UINT32_MAX / 2;
    measure(text, &width);
    return width;
}

/* Puts `..` in the place of a function's parameters and then of the middle, since it is the end
 * of a name that tells it from its neighbours. Works in place. */
static void shorten(char *name, uint32_t room)
{
    char *open = strrchr(name, '('), *close = open ? strchr(open, ')') : NULL;
    if (width_of(name) > room && close && open > name && open[-1] != ' ' &&
        close - open > (long)strlen("(..") && (!close[1] || strcmp(close, ") const") == 0))
        memcpy(open, "(..)", sizeof "(..)");
    uint32_t width = width_of(name), head = (uint32_t)excess_u64(room, strlen("..")) / 3;
    if (width <= room || room < strlen(".."))
        return;
    size_t head_bytes = measure(name, &head);
    uint32_t least = width - (room - head - (uint32_t)strlen("..")), dropped = least;
    size_t tail_at = measure(name, &dropped);
    if (dropped < least) /* a wide character lies on the edge */
        tail_at = measure(name, &(uint32_t){least + 1});
    memmove(name + head_bytes + strlen(".."), name + tail_at, strlen(name + tail_at) + 1);
    name[head_bytes] = name[head_bytes + 1] = '.';
}

/* The indent gives way first, then the remark's end, then the name. */
static void fit_cell(struct grid_cell *cell, uint32_t room)
{
    char remark[64];
    size_t name_bytes = strlen(cell->text) - cell->remark_bytes;
    snprintf(remark, sizeof remark, "%s", cell->text + name_bytes);
    cell->text[name_bytes] = '\0';
    uint32_t readable = (uint32_t)min_u64(width_of(cell->text), READABLE_NAME_WIDTH);
    if (cell->indent + readable + strlen(remark) > room)
        remark[strcspn(remark, ",")] = '\0';
    if (strlen(remark) + NARROWEST_TEXT_WIDTH > room)
        remark[0] = '\0';
    room -= (uint32_t)strlen(remark);
    cell->indent = (uint32_t)min_u64(cell->indent, excess_u64(room, readable));
    shorten(cell->text, room - cell->indent);
    memcpy(cell->text + strlen(cell->text), remark, strlen(remark) + 1);
    cell->width = width_of(cell->text);
}

/* Spaces are held back in `*owed`, so that no line ends in them. */
static void put_cell(const struct screen *screen, struct grid_cell cell, bool is_text,
                     uint32_t room, uint32_t *owed)
{
    char *copy = screen->columns && cell.indent + cell.width > room ? strdup(cell.text) : NULL;
    if (copy) {
        cell.text = copy;
        fit_cell(&cell, room);
    }
    uint32_t padding = (uint32_t)excess_u64(room, cell.indent + cell.width);
    *owed += cell.indent + (is_text ? 0 : padding);
    for (; *owed && cell.width; --*owed)
        sink_put(screen->sink, " ", 1);
    if (cell.width)
        screen_put(screen, cell.tone, cell.text, strlen(cell.text));
    *owed += GAP + (is_text ? padding : 0);
    free(copy);
}

static void put_row(const struct grid *grid, const struct screen *screen,
                    const struct grid_cell *cells, const uint32_t *widths)
{
    uint32_t owed = 0;
    for (uint32_t i = 0; i < grid->column_count; i++) {
        if (widths[i])
            put_cell(screen, cells[i], grid->columns[i].is_text, widths[i], &owed);
    }
    sink_put(screen->sink, "\n", 1);
}

static void put_grid(const struct grid *grid, const struct screen *screen)
{
    struct grid_cell titles[GRID_MAX_COLUMNS];
    uint32_t widths[GRID_MAX_COLUMNS] = {0}, count = grid->column_count;
    for (uint32_t i = 0; i < count; i++) {
        char *title = (char *)grid->columns[i].title;
        widths[i] = title ? (uint32_t)strlen(title) : 0;
        titles[i] = (struct grid_cell){title, widths[i], 0, 0, TONE_BOLD};
        for (uint32_t at = i; title && at < grid->cells.count; at += count)
            widths[i] =
                (uint32_t)max_u64(widths[i], grid->cells.at[at].indent + grid->cells.at[at].width);
    }
    fit(grid, widths, screen->columns);
    put_row(grid, screen, titles, widths);
    for (uint32_t at = 0; at + count <= grid->cells.count; at += count)
        put_row(grid, screen, &grid->cells.at[at], widths);
}

int grid_finish(struct grid *grid, const struct screen *screen)
{
    if (!grid->is_out_of_memory && grid->cells.count)
        put_grid(grid, screen);
    for (uint32_t i = 0; i < grid->cells.count; i++)
        free(grid->cells.at[i].text);
    free(grid->cells.at);
    return grid->is_out_of_memory ? -ENOMEM : 0;
}

void screen_say(const struct screen *screen, enum tone tone, const char *format, ...)
{
    char text[2 * PATH_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    char *printable = make_printable(text, strlen(text));
    for (const char *line = printable; line && *line;) {
        uint32_t width = screen->columns ? screen->columns : UINT32_MAX / 2;
        size_t length = measure(line, &width);
        /* A word that is wider than the terminal, such as a path, stays whole. */
        const char *space = line[length] ? memrchr(line, ' ', length + 1) : NULL;
        length = space ? (size_t)(space - line) : length + strcspn(line + length, " ");
        screen_put(screen, tone, line, length);
        sink_put(screen->sink, "\n", 1);
        line += length + strspn(line + length, " ");
    }
    free(printable);
}
