#include "server/hosts/control.h"

#include "core/format/parse_value.h"
#include "query/table.h"
#include "server/hosts/function_match.h"
#include "server/hosts/worker_task.h"
#include "views/health.h"

#include <stdio.h>
#include <unistd.h>

#define TICK_MS 2
#define TIMEOUT_MS 2000

/* For a pattern, the host first lists its functions, since only we can match their names. */
enum step { STEP_LISTING, STEP_CHOOSING, STEP_SENT };

struct command {
    const struct request *request;
    struct host *host; /* NULL once it has answered or gone */
    struct identity identity;
    enum step step;
    uint32_t serial;
    uint64_t deadline_ms;
    int64_t answer; /* the number of names that match, or a negative errno */
    struct task task;
    int file; /* the worker's: the list, and then the choice */
    struct module_list modules;
};

struct control {
    struct list_link link;
    const struct request *request;
    control_done done;
    void *context;
    uv_timer_t timer;
    uint32_t count;
    struct command commands[];
};

static struct list controls;

static void ask(struct command *command, enum step step, int chosen)
{
    const struct request *request = command->request;
    const char *const given[][2] = {{"budget", request->control.budget},
                                    {"sample", request->control.sample},
                                    {"heap", request->control.heap}};
    char settings[PROTOCOL_TEXT_BYTES] = "", word[WORD_BYTES];
    for (size_t i = 0, length = 0; i < COUNT_OF(given); i++) {
        if (given[i][1] && parse_word(given[i][1], word))
            length += (size_t)snprintf(settings + length, sizeof settings - length, "%s=%s\n",
                                       given[i][0], word);
    }
    command->step = step;
    command->deadline_ms = uv_now(uv_default_loop()) + TIMEOUT_MS;
    command->serial =
        host_ask(command->host, step == STEP_LISTING ? PROTOCOL_FUNCTIONS : request->query->control,
                 request->control.pattern ? request->control.pattern : settings, chosen);
    command->answer = command->serial ? -ETIMEDOUT : -EAGAIN;
    if (!command->serial)
        command->host = NULL;
}

static void choose(void *context)
{
    struct command *command = context;
    int list = command->file;
    command->file = function_match_make(&command->identity, &command->modules, list,
                                        command->request->control.pattern);
    close(list);
}

static void after_choosing(void *context)
{
    struct command *command = context;
    command->step = STEP_SENT;
    module_list_free(&command->modules);
    if (command->host && command->file >= 0) {
        ask(command, STEP_SENT, command->file);
    } else if (command->host) {
        command->host = NULL;
        command->answer = command->file;
    }
    if (command->file >= 0)
        close(command->file);
}

/* With a serial of 0, any of the host's. */
static struct command *find_command(const struct host *host, uint32_t serial)
{
    LIST_EACH (struct control, control, &controls) {
        for (uint32_t i = 0; i < control->count; i++) {
            struct command *command = &control->commands[i];
            if (command->host == host &&
                (!serial || (command->serial == serial && command->step != STEP_CHOOSING)))
                return command;
        }
    }
    return NULL;
}

void control_on_answer(const struct host *host, const struct protocol_message *untrusted_answer,
                       int untrusted_fd)
{
    struct command *command =
        untrusted_answer->serial ? find_command(host, untrusted_answer->serial) : NULL;
    if (command && command->step == STEP_LISTING && untrusted_fd >= 0) {
        command->step = STEP_CHOOSING;
        command->file = untrusted_fd;
        command->modules = module_list_copy(&host->modules);
        command->task = (struct task){choose, after_choosing, command};
        task_start(&command->task, command->identity.uid);
        return;
    }
    if (untrusted_fd >= 0)
        close(untrusted_fd);
    if (command && command->step == STEP_LISTING) {
        ask(command, STEP_SENT, -1);
    } else if (command) {
        command->host = NULL;
        command->answer = untrusted_answer->value < -4095 ? -EPROTO : untrusted_answer->value;
    }
}

void control_on_hang_up(const struct host *host)
{
    for (struct command *command; (command = find_command(host, 0));) {
        command->host = NULL;
        command->answer = -ESRCH;
    }
}

static bool judge(const struct control *control, struct failure *failure)
{
    const struct request *request = control->request;
    bool has_answer = false, has_match = false;
    for (const struct command *command = control->commands;
         command < control->commands + control->count; command++) {
        long pid = command->identity.pid;
        if (command->answer == -ETIMEDOUT)
            return fail(failure, "no_answer", "pid %ld did not answer, and may be stopped. %s", pid,
                        command->step == STEP_SENT ? "The change takes effect when it runs again."
                                                   : "Try again when it runs.");
        if (command->answer == -EPERM)
            return fail(
                failure, "host_failed",
                "the system forbids pid %ld to patch its code, as systemd's MemoryDenyWriteExecute "
                "or SELinux may. Lift that, or use scopes or sampling.",
                pid);
        if (command->answer == -ETXTBSY)
            return fail(failure, "host_failed",
                        "pid %ld could not patch some of those functions, and they stay as they "
                        "were. `ringprof ps` says how many are switched on.",
                        pid);
        if (command->answer == -EACCES)
            return fail(failure, "host_failed",
                        "pid %ld cannot be sampled: perf events are refused, and so are timers. "
                        "`ringprof ps %ld` says why.",
                        pid, pid);
        if (command->answer == -EOPNOTSUPP)
            return fail(failure, "host_failed",
                        "pid %ld is sampled by `ringprof attach`, so it has a sample rate and no "
                        "budget or heap.",
                        pid);
        if (command->answer == -ELIBACC || command->answer == -ELIBBAD ||
            (command->answer == -ENOENT && request->control.heap))
            return fail(failure, "host_failed", "pid %ld: %s", pid,
                        health_heap_obstacle(command->answer == -ELIBBAD ? HEAP_HOOKS_PASSED_OVER
                                                                         : HEAP_HOOKS_MISSING));
        if (command->answer == -ENOSPC)
            return fail(failure, "host_failed",
                        "pid %ld holds too many patterns. Start afresh with `enable` or "
                        "`disable` and the pattern *.",
                        pid);
        if (command->answer < 0 && command->answer != -ESRCH)
            return fail(failure, "host_failed", "pid %ld could not make the change: %s.", pid,
                        strerror((int)-command->answer));
        has_answer |= command->answer >= 0;
        has_match |= command->answer > 0;
    }
    if (!has_answer)
        return targets_fail(failure, request->targets[0]);
    return has_match || !request->control.pattern ||
           fail(failure, "no_match",
                "no scope matches \"%s\", nor any function, so nothing has changed. `ringprof "
                "report` lists the scopes; functions need a build with the flags of ringprof-gcc "
                "or ringprof-xray.",
                request->control.pattern);
}

static int put_reply(struct sink *sink, void *context)
{
    const struct control *control = context;
    struct json json = json_start(sink);
    json_open(&json, "processes", '[');
    for (const struct command *command = control->commands;
         command < control->commands + control->count; command++) {
        if (command->answer < 0)
            continue;
        json_open(&json, NULL, '{');
        json_number(&json, "pid", (uint64_t)command->identity.pid);
        json_string(&json, "name", command->identity.name);
        if (control->request->control.pattern)
            json_number(&json, "matched", (uint64_t)command->answer);
        json_close(&json, '}');
    }
    json_close(&json, ']');
    return json_finish(&json);
}

static void on_closed(uv_handle_t *timer)
{
    free(timer->data);
}

static void on_tick(uv_timer_t *timer)
{
    struct control *control = timer->data;
    bool is_waiting = false;
    for (struct command *command = control->commands; command < control->commands + control->count;
         command++) {
        if (command->host)
            host_wake(command->host);
        is_waiting |= command->step == STEP_CHOOSING ||
                      (command->host && uv_now(timer->loop) < command->deadline_ms);
    }
    if (is_waiting)
        return;
    list_remove(&controls, &control->link);
    struct failure failure = {0};
    struct blob *reply = NULL;
    if (judge(control, &failure) && blob_fill(&reply, SIZE_MAX, put_reply, control) != 0)
        fail_to_answer(&failure, -ENOMEM);
    control->done(control->context, reply, &failure);
    uv_close((uv_handle_t *)timer, on_closed);
}

bool control_start(const struct request *request, const struct peer *peer,
                   const struct selection *selection, control_done done, void *context,
                   struct failure *failure)
{
    uint32_t count = selection->hosts.count;
    for (uint32_t i = 0; i < count; i++) {
        if (!peer_may_control(peer, selection->hosts.at[i]->identity.uid))
            return fail(failure, "not_permitted",
                        "pid %ld is another user's. Run this as that user, or as root.",
                        (long)selection->hosts.at[i]->identity.pid);
    }
    struct control *control = calloc(1, sizeof *control + count * sizeof *control->commands);
    if (!control)
        return fail_to_answer(failure, -ENOMEM);
    *control = (struct control){.request = request, done, context, .count = count};
    for (uint32_t i = 0; i < count; i++) {
        struct host *host = selection->hosts.at[i];
        control->commands[i] = (struct command){request, host, host->identity};
        ask(&control->commands[i], request->control.pattern ? STEP_LISTING : STEP_SENT, -1);
    }
    list_append(&controls, &control->link);
    uv_timer_init(uv_default_loop(), &control->timer);
    control->timer.data = control;
    uv_timer_start(&control->timer, on_tick, 1, TICK_MS);
    return true;
}
