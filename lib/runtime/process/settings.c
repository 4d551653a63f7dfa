#include "runtime/process/settings.h"

#include "core/format/parse_value.h"
#include "core/shm/segment.h"
#include "core/util/utf8.h"
#include "runtime/process/rules.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* Our mappings take a few times the cap in addresses, which a host's `ulimit -v` counts. */
#define ADDRESS_LIMIT_SHARE 64

struct settings settings;

static bool read_enabled(const char *value, struct settings *into)
{
    return parse_switch(value, &into->enabled);
}

static bool read_fork(const char *value, struct settings *into)
{
    return parse_switch(value, &into->follow_forks);
}

static bool read_budget(const char *value, struct settings *into)
{
    return parse_budget(value, &into->budget_ppm);
}

static bool read_sample(const char *value, struct settings *into)
{
    return parse_rate(value, &into->sample_hz);
}

static bool read_heap(const char *value, struct settings *into)
{
    return parse_heap(value, &into->heap_bytes);
}

static bool read_signal(const char *value, struct settings *into)
{
    return parse_signal(value, &into->signal);
}

static bool read_memory(const char *value, struct settings *into)
{
    uint64_t bytes = 0;
    if (!parse_bytes(value, &bytes) || bytes < SEGMENT_MIN_CAP_BYTES ||
        bytes > (uint64_t)SEGMENT_MAX_CAP_BYTES)
        return false;
    into->memory_bytes = (uint32_t)bytes;
    return true;
}

static bool read_trial(const char *value, struct settings *into)
{
    return parse_switch(value, &into->tries_filters);
}

static bool read_crash(const char *value, struct settings *into)
{
    return parse_switch(value, &into->catches_crashes);
}

static bool read_clock(const char *value, struct settings *into)
{
    char word[WORD_BYTES];
    if (!parse_word(value, word) || (strcmp(word, "auto") != 0 && strcmp(word, "monotonic") != 0))
        return false;
    into->hardware_clock = word[0] == 'a';
    return true;
}

static const char *trim(const char *value, size_t *length)
{
    value += strspn(value, " \t");
    *length = strlen(value);
    while (*length && strchr(" \t\r\n", value[*length - 1]))
        --*length;
    return value;
}

static bool read_name(const char *value, struct settings *into)
{
    size_t length;
    value = trim(value, &length);
    if (length)
        snprintf(into->name, sizeof into->name, "%.*s",
                 (int)utf8_clip(value, length, sizeof into->name - 1), value);
    return length != 0;
}

static bool read_functions(const char *value, struct settings *into)
{
    size_t length, commas = 0;
    value = trim(value, &length);
    for (size_t i = 0; i + 1 < length; i++)
        commas += value[i] == ',';
    if (length >= sizeof into->functions || commas >= MAX_RULES)
        return false;
    snprintf(into->functions, sizeof into->functions, "%.*s", (int)length, value);
    return true;
}

/* Made absolute now, since servers change their folder. Empty is for unset. */
static bool read_path(const char *value, char into[PATH_BYTES])
{
    char path[PATH_BYTES] = "";
    size_t length;
    value = trim(value, &length);
    if (length && value[0] != '/' && !getcwd(path, sizeof path))
        path[0] = '\0';
    size_t used = strlen(path);
    if (used + length + 2 > sizeof path)
        return false;
    if (used && length == 1 && value[0] == '.')
        length = 0;
    else if (used > 1)
        path[used++] = '/';
    memcpy(path + used, value, length);
    path[used + length] = '\0';
    memcpy(into, path, used + length + 1);
    return true;
}

static bool read_dir(const char *value, struct settings *into)
{
    return read_path(value, into->dir);
}

static bool read_dump_dir(const char *value, struct settings *into)
{
    return read_path(value[0] ? value : ".", into->dump_dir);
}

static bool read_output(const char *value, struct settings *into)
{
    return read_path(value, into->output);
}

static bool read_run_dir(const char *value, struct settings *into)
{
    return read_path(value, into->run_dir);
}

static const struct setting {
    const char *name, *variable, *preset, *wanted;
    bool (*read)(const char *value, struct settings *into);
    bool is_live; /* `ringprof set` may change it */
} table[] = {
    {"enabled", "RINGPROF", "on", "on or off", read_enabled, false},
    {"dir", "RINGPROF_DIR", "", "a shorter path", read_dir, false},
    {"name", "RINGPROF_NAME", "", "a name", read_name, false},
    {"budget", "RINGPROF_BUDGET", "2%", "a share up to 100%, or exact", read_budget, true},
    {"memory", "RINGPROF_MEMORY", "64M", "a size from 1M to 1G", read_memory, false},
    {"signal", "RINGPROF_SIGNAL", "USR2", "a signal such as USR1 or RTMIN+3, or none", read_signal,
     false},
    {"dump_dir", "RINGPROF_DUMP_DIR", "", "a shorter path", read_dump_dir, false},
    {"output", "RINGPROF_OUTPUT", "", "a shorter path", read_output, false},
    {"run_dir", "RINGPROF_RUN_DIR", "", "a shorter path", read_run_dir, false},
    {"fork", "RINGPROF_FORK", "on", "on or off", read_fork, false},
    {"sample", "RINGPROF_SAMPLE", "0", "samples a second, from 0 to 10000", read_sample, true},
    {"clock", "RINGPROF_CLOCK", "auto", "auto or monotonic", read_clock, false},
    {"seccomp_trial", "RINGPROF_SECCOMP_TRIAL", "on", "on or off", read_trial, false},
    {"crash", "RINGPROF_CRASH", "off", "on or off", read_crash, false},
    {"heap", "RINGPROF_HEAP", "off", "on, off, or a size from 1K to 1G", read_heap, true},
    {"functions", "RINGPROF_FUNCTIONS", "", "up to 32 patterns in 1,000 bytes", read_functions,
     false},
};

static enum source sources[COUNT_OF(table)];

static const struct setting *find(const char *name)
{
    char word[WORD_BYTES];
    if (!parse_word(name, word))
        return NULL;
    for (char *dash; (dash = strchr(word, '-'));)
        *dash = '_';
    const char *bare = strncmp(word, "ringprof_", 9) == 0 ? word + 9 : word;
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        if (strcmp(table[i].name, strcmp(bare, "ringprof") == 0 ? "enabled" : bare) == 0)
            return &table[i];
    }
    return NULL;
}

const char *settings_find(const char *name)
{
    const struct setting *setting = find(name);
    return setting ? setting->name : NULL;
}

bool settings_is_given(const char *name)
{
    return sources[find(name) - table] != SOURCE_DEFAULT;
}

int settings_set(const char *name, const char *value, enum source source)
{
    static struct settings overruled;
    const struct setting *setting = find(name);
    if (!setting || (source == SOURCE_OPERATOR && !setting->is_live))
        return -ENOENT;
    bool wins = source >= sources[setting - table];
    if (!setting->read(value, wins ? &settings : &overruled))
        return -EINVAL;
    if (wins)
        sources[setting - table] = source;
    return 0;
}

/* A closed pipe or a full file on stderr must not end the host, and stdio's state is the host's. */
void settings_complain(const char *verb, const char *variable, const char *value, const char *rest)
{
    sigset_t fatal, before, pending;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGPIPE);
    sigaddset(&fatal, SIGXFSZ);
    sigpending(&pending);
    pthread_sigmask(SIG_BLOCK, &fatal, &before);

    struct sink sink;
    sink_open_fd(&sink, STDERR_FILENO);
    sink_printf(&sink, "ringprof: cannot %s %s=\"", verb, variable);
    utf8_put_escaped(&sink, value, utf8_clip(value, strlen(value), 60));
    sink_printf(&sink, "\"; %s.\n", rest);
    int error = sink_flush(&sink), raised = error == -EPIPE ? SIGPIPE : SIGXFSZ;
    sigdelset(&fatal, raised == SIGPIPE ? SIGXFSZ : SIGPIPE);
    if ((error == -EPIPE || error == -EFBIG) && !sigismember(&pending, raised))
        sigtimedwait(&fatal, NULL, &(struct timespec){0, 0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void settings_load(bool trust_environment, bool is_only_preloaded)
{
    if (!read_name(program_invocation_short_name ? program_invocation_short_name : "", &settings))
        read_name("unnamed", &settings);
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        table[i].read(table[i].preset, &settings);
        const char *value = trust_environment ? getenv(table[i].variable) : NULL;
        if (value && value[strspn(value, " \t\r\n")] &&
            settings_set(table[i].name, value, SOURCE_ENVIRONMENT) != 0 && settings.enabled) {
            char rest[256];
            snprintf(rest, sizeof rest, "give %s. Using %s", table[i].wanted,
                     table[i].preset[0] ? table[i].preset : "the default");
            settings_complain("read", table[i].variable, value, rest);
        }
    }
    if (is_only_preloaded && !settings_is_given("signal"))
        settings.signal = 0;
    struct rlimit addresses;
    if (settings.enabled && !settings_is_given("memory") && getrlimit(RLIMIT_AS, &addresses) == 0)
        settings.memory_bytes = (uint32_t)min_u64(
            settings.memory_bytes,
            max_u64(addresses.rlim_cur / ADDRESS_LIMIT_SHARE / MIB * MIB, SEGMENT_MIN_CAP_BYTES));
}

bool settings_turned_off_by_environment(void)
{
    return !settings.enabled && sources[0] == SOURCE_ENVIRONMENT;
}
