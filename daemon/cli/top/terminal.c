#include "cli/top/terminal.h"

#include "core/util/utf8.h"

#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#define NCURSES_WIDECHAR 1
#include <curses.h>

enum { PAIR_WARNING = 1, PAIR_ALARM };

static SCREEN *display;
static bool is_coloured, has_unicode;
static volatile sig_atomic_t must_end;

static void on_end(int number)
{
    (void)number;
    must_end = true;
}

/* No longer safe, but the process is lost anyway. */
static void on_fault(int number)
{
    endwin(); /* NOLINT(bugprone-signal-handler) */
    raise(number);
}

bool terminal_open(bool has_colour, struct failure *failure)
{
    static const int ends[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT},
                     faults[] = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE};
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return fail(failure, "bad_request",
                    "`top` needs a terminal. In a script, use `ringprof report --last 10s`.");
    has_unicode = setlocale(LC_CTYPE, "") && strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
    setlocale(LC_CTYPE, "C.UTF-8");
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        sigaction(ends[i], &(struct sigaction){.sa_handler = on_end}, NULL);
        sigaction(faults[i],
                  &(struct sigaction){.sa_handler = on_fault, .sa_flags = (int)SA_RESETHAND}, NULL);
    }
    /* These would pin the size. */
    unsetenv("COLUMNS");
    unsetenv("LINES");
    display = newterm(NULL, stdout, stdin);
    const char *move = display ? tigetstr("cup") : NULL;
    if (!move) {
        terminal_close();
        return fail(failure, "bad_terminal",
                    "cannot draw on a terminal of type \"%.100s\". Try TERM=xterm.",
                    getenv("TERM") ? getenv("TERM") : "");
    }
    cbreak();
    noecho();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(50);
    curs_set(0);
    is_coloured = has_colour && has_colors() && start_color() == OK && use_default_colors() == OK;
    if (is_coloured) {
        init_pair(PAIR_WARNING, COLOR_YELLOW, -1);
        init_pair(PAIR_ALARM, COLOR_RED, -1);
    }
    return true;
}

void terminal_close(void)
{
    if (!display)
        return;
    endwin();
    delscreen(display);
    display = NULL;
}

struct terminal terminal_now(void)
{
    return (struct terminal){(uint32_t)LINES, (uint32_t)COLS, has_unicode};
}

static int read_key(void)
{
    static const int keys[][2] = {
        {KEY_RESIZE, PRESS_RESIZE}, {KEY_UP, PRESS_UP},           {KEY_DOWN, PRESS_DOWN},
        {KEY_PPAGE, PRESS_PAGE_UP}, {KEY_NPAGE, PRESS_PAGE_DOWN}, {KEY_HOME, PRESS_HOME},
        {KEY_END, PRESS_END},       {KEY_BACKSPACE, PRESS_ERASE}, {KEY_ENTER, '\n'}};
    wint_t key;
    int kind = get_wch(&key);
    if (kind == OK)
        return key == '\b' || key == 127 ? PRESS_ERASE : key == '\r' ? '\n' : (int)key;
    for (size_t i = 0; kind == KEY_CODE_YES && i < COUNT_OF(keys); i++) {
        if (keys[i][0] == (int)key)
            return keys[i][1];
    }
    return PRESS_NONE;
}

int terminal_await(int fd, uint64_t timeout_ns)
{
    struct pollfd both[] = {{STDIN_FILENO, POLLIN}, {fd, POLLIN}};
    sigset_t all, before;
    int key = read_key();
    /* So that a signal cannot come between the look at the flag and the wait. */
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    if (key == PRESS_NONE && !must_end)
        ppoll(both, COUNT_OF(both),
              &(struct timespec){(time_t)(timeout_ns / NS_PER_S), (long)(timeout_ns % NS_PER_S)},
              &before);
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (must_end || both[0].revents & (POLLHUP | POLLERR | POLLNVAL))
        return PRESS_END_ALL;
    return key == PRESS_NONE ? read_key() : key;
}

void terminal_clear(void)
{
    erase();
}

static int add_to_canvas(struct sink *sink, const void *bytes, size_t length)
{
    struct canvas *canvas = sink->context;
    for (const char *at = bytes; length--; at++) {
        if (!array_push(&canvas->tones, (uint8_t)canvas->tone) || !array_push(&canvas->text, *at))
            return -ENOMEM;
        canvas->lines += *at == '\n';
    }
    return 0;
}

static void set_canvas_tone(struct sink *sink, enum tone tone)
{
    sink_flush(sink);
    ((struct canvas *)sink->context)->tone = tone;
}

int canvas_fill(struct canvas *canvas, uint32_t columns,
                int (*draw)(const struct screen *screen, const void *context), const void *context)
{
    struct sink sink = {add_to_canvas, canvas};
    int error = draw(&(struct screen){&sink, columns, set_canvas_tone}, context);
    return error ? error : sink_flush(&sink);
}

void canvas_free(struct canvas *canvas)
{
    free(canvas->text.at);
    free(canvas->tones.at);
    *canvas = (struct canvas){0};
}

static attr_t attributes_of(enum tone tone)
{
    if (tone == TONE_WARNING || tone == TONE_ALARM)
        return is_coloured ? (attr_t)COLOR_PAIR(tone == TONE_WARNING ? PAIR_WARNING : PAIR_ALARM)
                           : A_BOLD;
    return tone == TONE_BOLD ? A_BOLD : tone == TONE_FAINT && is_coloured ? A_DIM : A_NORMAL;
}

static void use_attributes(attr_t attributes)
{
    (void)(wattrset)(stdscr, (int)attributes);
}

void terminal_put_line(uint32_t row, const struct canvas *canvas, uint32_t *at, bool is_reversed)
{
    attr_t base = is_reversed ? A_REVERSE : A_NORMAL;
    int used = row == NONE || move((int)row, 0) != OK ? COLS : 0;
    for (size_t bytes; *at < canvas->text.count && canvas->text.at[*at] != '\n';
         *at += (uint32_t)max_u64(bytes, 1)) {
        uint32_t code_point = '?';
        bytes = utf8_decode(&canvas->text.at[*at], canvas->text.count - *at, &code_point);
        int width = wcwidth((wchar_t)code_point);
        used += width < 0 ? 1 : width;
        use_attributes(base | attributes_of(canvas->tones.at[*at]));
        if (used <= COLS && row != NONE)
            addnwstr((const wchar_t[]){width < 0 ? L'?' : (wchar_t)code_point}, 1);
    }
    for (use_attributes(base); is_reversed && used < COLS; used++)
        addch(' ');
    ++*at;
}

void terminal_show(void)
{
    refresh();
}
