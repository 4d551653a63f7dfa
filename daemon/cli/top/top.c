/* `ringprof top`: its keys, its questions to the daemon, and the frame around its tables. */
#include "cli/common/commands.h"
#include "cli/common/daemon_client.h"
#include "cli/top/model.h"
#include "cli/top/picker.h"
#include "cli/top/terminal.h"
#include "core/util/clock.h"
#include "core/util/utf8.h"
#include "text/units.h"

#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#define FRAME_ROWS 4 /* three above and one below */
#define PATIENCE_NS (3 * NS_PER_S)
/* A host's snapshots may cost this part of a core; past it, updates come further apart. */
#define COST_PARTS 400
#define ESCAPE 27

static const char *const view_names[VIEW_VIEWS] = {"flat", "tree",    "threads", "now",
                                                   "slow", "samples", "waits"};
static const char *const side_names[DIMENSIONS] = {"FUNCTION", "MODULE", "THREAD",
                                                   "SCOPE",    "LINE",   "HOLDER"};
static const enum column sorts[] = {COLUMN_SELF, COLUMN_CALLS, COLUMN_P50,
                                    COLUMN_P99,  COLUMN_MAX,   COLUMN_NAME};
static const char help[] = "1 to 7, Tab    flat, tree, threads, now, slow, samples, waits\n"
                           "s, S           sort by the next column, or the one before;\n"
                           "               count samples by function, thread, scope, line, ...\n"
                           "/              filter by a part of a name, or a pattern with *\n"
                           "c              choose the process\n"
                           "Space, p       pause, and go on\n"
                           "Up, Down, j, k, PgUp, PgDn, Home, End    scroll\n"
                           "q              quit\n"
                           "\n"
                           "The tables cover the last interval. SHARE is of all time in scopes:\n"
                           "self time in flat, and the total in the trees, where that is also the\n"
                           "order for self. TREND is that time over the last eight intervals.\n"
                           "Slow calls are those of the last five minutes.\n";

enum mode { MODE_WATCHING, MODE_FILTERING, MODE_CHOOSING, MODE_HELP };

struct top {
    struct request request;
    char target[2 * LABEL_BYTES], filter[100], pattern[104];
    enum mode mode;
    struct model_choice choice;
    bool is_paused, has_chosen_view;

    struct daemon_client client; /* its socket is -1 unless a question is under way */
    uint64_t asked_ns, due_ns;
    struct failure trouble;
    struct model model;
    struct picker picker;

    struct canvas body; /* empty if it must be made anew */
    uint32_t scroll, cursor;
};

static bool has_single_calls(enum model_view view)
{
    return view == VIEW_NOW || view == VIEW_SLOW;
}

static void ask_again(struct top *top)
{
    if (top->client.socket >= 0)
        close(top->client.socket);
    top->client.socket = -1;
    top->due_ns = 0;
}

static void ask(struct top *top, uint64_t now_ns)
{
    struct request request = top->request;
    request.ended = true;
    request.match = NULL;
    request.detail = top->mode == MODE_CHOOSING           ? DETAIL_INFO
                     : has_single_calls(top->choice.view) ? DETAIL_ALL
                                                          : DETAIL_TOTALS;
    request.target_count = top->mode == MODE_CHOOSING ? 0 : request.target_count;
    uint64_t interval_ns = request.top.interval_ns
                               ? request.top.interval_ns
                               : max_u64(NS_PER_S, COST_PARTS * top->model.answer_cpu_ns);
    top->asked_ns = now_ns;
    top->due_ns = now_ns + min_u64(interval_ns, 3600 * NS_PER_S);
    if (!daemon_client_ask_snapshot(&top->client, &request, &top->trouble))
        top->client.socket = -1;
}

static void take_answer(struct top *top)
{
    struct blob *snapshot = daemon_client_take_snapshot(&top->client, &top->trouble);
    if (!snapshot)
        return;
    int error = top->mode == MODE_CHOOSING
                    ? picker_fill(&top->picker, snapshot)
                    : model_update(&top->model, blob_keep(snapshot), top->choice.view);
    blob_drop(snapshot);
    if (!top->has_chosen_view)
        top->choice.view = top->model.has_only_samples ? VIEW_SAMPLES : VIEW_FLAT;
    top->trouble.code[0] = '\0';
    if (error)
        fail_to_answer(&top->trouble, error);
    canvas_free(&top->body);
}

static int put_body(const struct screen *screen, const void *context)
{
    const struct top *top = context;
    if (top->mode == MODE_HELP)
        sink_puts(screen->sink, help);
    else if (top->mode == MODE_CHOOSING)
        return picker_put(&top->picker, screen);
    else if (top->model.latest && top->model.taken_unix_ns)
        return model_put(&top->model, top->choice, screen);
    else if (top->model.latest)
        screen_say(screen, TONE_PLAIN,
                   "No process is attached. Start a program that links libringprof.");
    return 0;
}

static void put_status(const struct top *top, const struct screen *screen)
{
    const struct model *model = &top->model;
    uint64_t running = model->states[PROCESS_LIVE] + model->states[PROCESS_STALE];
    char who[64] = "";
    if (model->pid || running)
        snprintf(who, sizeof who, model->pid ? ", pid %llu" : ", %llu live",
                 (unsigned long long)(model->pid ? model->pid : running));
    if (!model->taken_unix_ns)
        screen_say(screen, TONE_BOLD, "ringprof top");
    else if (!running)
        screen_say(screen, TONE_ALARM,
                   "%s%s %s. Keys 4 and 5 show its last moments, and c the others.", model->title,
                   who, model->states[PROCESS_DIED] ? "died" : "has ended");
    else
        screen_say(screen, TONE_BOLD, "%s%s: %.2f %s, %s %s%s", model->title, who,
                   (double)(model->has_only_samples ? model->cpu_ns : model->busy_ns) /
                       (double)model->length_ns,
                   model->has_only_samples ? "cores busy" : "threads busy in scopes",
                   model->earlier ? "over the last" : "in all its",
                   units_time(model->length_ns).text,
                   model->states[PROCESS_STALE] ? ", stale" : "");
}

/* Four lines: the status, the views, any trouble, and the keys. */
static int put_frame(const struct screen *screen, const void *context)
{
    const struct top *top = context;
    uint64_t waited_ns = top->client.socket < 0 ? 0 : clock_ns(CLOCK_MONOTONIC) - top->asked_ns;
    put_status(top, screen);
    for (enum model_view view = 0; view < VIEW_VIEWS; view++) {
        char tab[32];
        snprintf(tab, sizeof tab, view == top->choice.view ? "[%d %s]" : " %d %s ", view + 1,
                 view_names[view]);
        screen_put(screen, view == top->choice.view ? TONE_BOLD : TONE_PLAIN, tab, strlen(tab));
    }
    screen_say(screen, TONE_PLAIN, " by %s%s",
               top->choice.view >= VIEW_SAMPLES  ? side_names[top->choice.by]
               : top->choice.sort == COLUMN_NAME ? "NAME"
                                                 : column_title(top->choice.sort),
               top->is_paused ? " PAUSED" : "");
    if (waited_ns > PATIENCE_NS)
        screen_say(screen, TONE_ALARM, "The daemon has not answered for %s.",
                   units_time(waited_ns).text);
    else if (strcmp(top->trouble.code, "no_daemon") == 0)
        screen_say(screen, TONE_ALARM,
                   "The daemon is gone. These are its last numbers, until it is back.");
    else if (top->trouble.code[0])
        screen_say(screen, TONE_ALARM, "%s", top->trouble.message);
    else if (top->filter[0])
        screen_say(screen, TONE_WARNING, "Only /%s", top->filter);
    else
        sink_puts(screen->sink, "\n");
    screen_say(screen, TONE_PLAIN, "%s%s%s",
               top->mode == MODE_FILTERING  ? "Filter: "
               : top->mode == MODE_CHOOSING ? "Up and Down choose, Enter takes it, Esc goes back"
               : top->mode == MODE_HELP
                   ? "Any key goes back"
                   : "? keys  q quit  Tab view  s sort  / filter  c choose  Space pause",
               top->mode == MODE_FILTERING ? top->filter : "",
               top->mode == MODE_FILTERING ? "_" : "");
    return 0;
}

static void draw_body(struct top *top, uint32_t rows)
{
    uint32_t fixed =
        top->mode == MODE_CHOOSING || (top->mode != MODE_HELP && top->choice.view < VIEW_NOW);
    uint32_t count = top->body.lines, room = (uint32_t)excess_u64(rows, fixed);
    top->cursor = (uint32_t)min_u64(top->cursor, excess_u64(count, 2));
    if (top->mode == MODE_CHOOSING)
        top->scroll =
            (uint32_t)max_u64(min_u64(top->scroll, top->cursor), excess_u64(top->cursor + 1, room));
    top->scroll = (uint32_t)min_u64(top->scroll, excess_u64(count, rows));
    for (uint32_t line = 0, at = 0, row = 0; line < count && row < rows; line++) {
        bool is_scrolled_off = line >= fixed && line < fixed + top->scroll;
        terminal_put_line(is_scrolled_off ? NONE : FRAME_ROWS - 1 + row++, &top->body, &at,
                          top->mode == MODE_CHOOSING && line == top->cursor + 1);
    }
}

static void draw(struct top *top)
{
    struct canvas frame = {0};
    uint32_t rows = terminal_now().rows, at = 0;
    int error =
        top->body.lines ? 0 : canvas_fill(&top->body, terminal_now().columns, put_body, top);
    if (error)
        fail_to_answer(&top->trouble, error);
    terminal_clear();
    canvas_fill(&frame, 0, put_frame, top);
    for (uint32_t row = 0; row < FRAME_ROWS - 1 && row + 1 < rows; row++)
        terminal_put_line(row, &frame, &at, false);
    if (rows >= FRAME_ROWS)
        terminal_put_line(rows - 1, &frame, &at, true);
    draw_body(top, (uint32_t)excess_u64(rows, FRAME_ROWS));
    terminal_show();
    canvas_free(&frame);
}

static void set_filter(struct top *top)
{
    snprintf(top->pattern, sizeof top->pattern, strpbrk(top->filter, "*?") ? "%s" : "*%s*",
             top->filter);
    top->choice.match = top->filter[0] ? top->pattern : NULL;
}

static void edit_filter(struct top *top, int key)
{
    size_t length = strlen(top->filter);
    if (key == '\n' || key == ESCAPE)
        top->mode = MODE_WATCHING;
    if (key == ESCAPE || (key == PRESS_ERASE && length))
        top->filter[key == ESCAPE ? 0 : utf8_clip(top->filter, length, length - 1)] = '\0';
    if (key >= ' ' && length + MB_LEN_MAX < sizeof top->filter) {
        int bytes = wctomb(top->filter + length, key);
        top->filter[length + (bytes > 0 ? (size_t)bytes : 0)] = '\0';
    }
    set_filter(top);
}

static void end_choosing(struct top *top, bool takes)
{
    if (takes && top->cursor < top->picker.choices.count) {
        memcpy(top->target, top->picker.choices.at[top->cursor].target, sizeof top->target);
        top->request.targets[0] = top->target;
        top->request.target_count = top->target[0] != 0;
        top->is_paused = false;
        model_clear(&top->model);
    }
    top->mode = MODE_WATCHING;
    ask_again(top);
}

static bool move_about(struct top *top, int key)
{
    uint32_t *place = top->mode == MODE_CHOOSING ? &top->cursor : &top->scroll;
    uint32_t page = (uint32_t)max_u64(excess_u64(terminal_now().rows, FRAME_ROWS + 1), 1);
    uint32_t up = key == PRESS_UP || key == 'k' ? 1
                  : key == PRESS_PAGE_UP        ? page
                  : key == PRESS_HOME           ? *place
                                                : 0;
    uint32_t down = key == PRESS_DOWN || key == 'j' ? 1
                    : key == PRESS_PAGE_DOWN        ? page
                    : key == PRESS_END              ? INT32_MAX / 2
                                                    : 0;
    *place = (uint32_t)excess_u64(*place + down, up);
    return up || down || key == PRESS_HOME;
}

static void command_key(struct top *top, int key)
{
    size_t sort = 0;
    while (sort < COUNT_OF(sorts) - 1 && sorts[sort] != top->choice.sort)
        sort++;
    if (key == '\t' || (key >= '1' && key < '1' + VIEW_VIEWS)) {
        bool had_calls = has_single_calls(top->choice.view);
        top->has_chosen_view = true;
        top->choice.view =
            key == '\t' ? (top->choice.view + 1) % VIEW_VIEWS : (enum model_view)(key - '1');
        if (!had_calls && has_single_calls(top->choice.view))
            ask_again(top);
        /* The same few functions do all the waiting. */
        top->choice.by = top->choice.view == VIEW_WAITS && !top->model.has_only_samples
                             ? DIMENSION_SCOPE
                             : DIMENSION_FUNCTION;
    } else if ((key == 's' || key == 'S') && top->choice.view >= VIEW_SAMPLES) {
        top->choice.by = (top->choice.by + (key == 's' ? 1 : DIMENSIONS - 1)) % DIMENSIONS;
    } else if (key == 's' || key == 'S') {
        top->choice.sort = sorts[(sort + (key == 's' ? 1 : COUNT_OF(sorts) - 1)) % COUNT_OF(sorts)];
    } else if (key == ' ' || key == 'p') {
        top->is_paused = !top->is_paused;
        ask_again(top);
        top->due_ns = top->is_paused;
    } else if (key == '/' || key == ESCAPE) {
        top->filter[0] = '\0';
        top->mode = key == '/' ? MODE_FILTERING : MODE_WATCHING;
        set_filter(top);
    } else if (key == 'c') {
        top->mode = MODE_CHOOSING;
        ask_again(top);
    } else if (key == '?' || key == 'h') {
        top->mode = MODE_HELP;
    }
}

/* False to quit. */
static bool take_key(struct top *top, int key)
{
    if (key == PRESS_END_ALL ||
        (key == 'q' && top->mode != MODE_FILTERING && top->mode != MODE_HELP))
        return false;
    if (key == PRESS_RESIZE)
        canvas_free(&top->body);
    if (key == PRESS_NONE || key == PRESS_RESIZE ||
        (top->mode != MODE_FILTERING && move_about(top, key)))
        return true;
    if (top->mode == MODE_FILTERING)
        edit_filter(top, key);
    else if (top->mode == MODE_CHOOSING)
        end_choosing(top, key == '\n');
    else if (top->mode == MODE_HELP)
        top->mode = MODE_WATCHING;
    else
        command_key(top, key);
    top->scroll = key == ' ' || key == 'p' ? top->scroll : 0;
    canvas_free(&top->body);
    return true;
}

/* While paused it asks only for what a key has called for, which makes the time due 0. */
static void run(struct top *top)
{
    for (int key = PRESS_NONE; take_key(top, key);) {
        uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        if (top->client.socket >= 0 &&
            poll(&(struct pollfd){top->client.socket, POLLIN}, 1, 0) == 1)
            take_answer(top);
        bool waits = top->client.socket >= 0 || (top->is_paused && top->due_ns);
        if (!waits && now_ns >= top->due_ns)
            ask(top, now_ns);
        draw(top);
        key = terminal_await(top->client.socket,
                             waits ? NS_PER_S : min_u64(excess_u64(top->due_ns, now_ns), NS_PER_S));
    }
}

bool command_top(const struct invocation *invocation, const struct screen *screen,
                 struct failure *failure)
{
    const struct request *request = &invocation->request;
    struct top top = {*request, .choice.sort = request->sort ? request->sort : COLUMN_SELF,
                      .client.socket = -1};
    for (uint32_t i = 0; i < request->target_count; i++) {
        if (request_target_kind(request->targets[i]) == TARGET_FILE)
            return fail(failure, "bad_request",
                        "%.500s is a file, which does not change. Use `ringprof report`.",
                        request->targets[i]);
    }
    if (invocation->wants_json)
        return fail(failure, "bad_request",
                    "`top` has no JSON. Use `ringprof report --last 10s --json`.");
    /* A slip in the command is told as by any other, before the screen is taken. */
    ask(&top, clock_ns(CLOCK_MONOTONIC));
    if (top.client.socket >= 0)
        take_answer(&top);
    *failure = top.trouble;
    bool is_open = !failure->code[0] && terminal_open(screen->set_tone != NULL, failure);
    if (is_open) {
        snprintf(top.filter, sizeof top.filter, "%s", request->match ? request->match : "");
        set_filter(&top);
        top.choice.has_unicode = terminal_now().has_unicode;
        top.due_ns = min_u64(top.due_ns, top.asked_ns + NS_PER_S / 2);
        run(&top);
        terminal_close();
    }
    ask_again(&top);
    canvas_free(&top.body);
    model_clear(&top.model);
    free(top.picker.choices.at);
    return is_open;
}
