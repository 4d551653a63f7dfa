/* The full screen, through ncursesw. However the program ends, the terminal is left as it was.
 * Callers: top.c. */
#pragma once

#include "text/grid.h"
#include "util/failure.h"

#include <wchar.h>

/* Keys that are no characters. */
enum {
    PRESS_NONE = -1,
    PRESS_END_ALL = -2, /* a signal, or the terminal has gone */
    PRESS_RESIZE = -3,
    PRESS_UP = -4,
    PRESS_DOWN = -5,
    PRESS_PAGE_UP = -6,
    PRESS_PAGE_DOWN = -7,
    PRESS_HOME = -8,
    PRESS_END = -9,
    PRESS_ERASE = -10,
};

struct terminal {
    uint32_t rows, columns;
    bool has_unicode;
};

bool terminal_open(bool has_colour, struct failure *failure);
void terminal_close(void);

struct terminal terminal_now(void);

/* Gives a key; or PRESS_NONE after the time, or once `fd` can be read, unless that is -1. */
int terminal_await(int fd, uint64_t timeout_ns);

/* Lines of text, with a tone for each byte. All zero has none. */
struct canvas {
    ARRAY(char) text;
    ARRAY(uint8_t) tones;
    enum tone tone; /* of the bytes to come */
    uint32_t lines;
};

/* Fills an empty canvas with what `draw` prints. Free it whatever this gives. */
int canvas_fill(struct canvas *canvas, uint32_t columns,
                int (*draw)(const struct screen *screen, const void *context), const void *context);
void canvas_free(struct canvas *canvas);

/* A screen is a clear, its lines and a show. A line begins at `*at`, which moves on to the next.
 * With a row of NONE it is only passed over. */
void terminal_clear(void);
void terminal_put_line(uint32_t row, const struct canvas *canvas, uint32_t *at, bool is_reversed);
void terminal_show(void);
