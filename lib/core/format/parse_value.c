#include "core/format/parse_value.h"

#include "core/format/process_info.h"

#include <signal.h>
#include <stdio.h>

#define MILLION UINT64_C(1000000)
#define SPACES " \t\r\n\"'"

static const struct {
    const char *name;
    int number;
    bool usable;
} signals[] = {
    {"usr1", SIGUSR1, true},  {"usr2", SIGUSR2, true},  {"hup", SIGHUP, true},
    {"int", SIGINT, true},    {"quit", SIGQUIT, true},  {"term", SIGTERM, true},
    {"alrm", SIGALRM, true},  {"urg", SIGURG, true},    {"winch", SIGWINCH, true},
    {"pwr", SIGPWR, true},    {"prof", SIGPROF, true},  {"vtalrm", SIGVTALRM, true},
    {"io", SIGIO, true},      {"ttin", SIGTTIN, true},  {"ttou", SIGTTOU, true},
    {"tstp", SIGTSTP, true},  {"cont", SIGCONT, true},  {"xcpu", SIGXCPU, true},
    {"kill", SIGKILL, false}, {"stop", SIGSTOP, false}, {"segv", SIGSEGV, false},
    {"bus", SIGBUS, false},   {"fpe", SIGFPE, false},   {"ill", SIGILL, false},
    {"abrt", SIGABRT, false}, {"trap", SIGTRAP, false}, {"sys", SIGSYS, false},
    {"pipe", SIGPIPE, false}, {"chld", SIGCHLD, false}, {"xfsz", SIGXFSZ, false},
};

bool parse_word(const char *text, char word[WORD_BYTES])
{
    text += strspn(text, SPACES);
    size_t length = strlen(text);
    while (length && strchr(SPACES, text[length - 1]))
        length--;
    if (length >= WORD_BYTES)
        return false;
    for (size_t i = 0; i < length; i++)
        word[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] + 'a' - 'A' : text[i]);
    word[length] = '\0';
    return true;
}

/* `choices` is words between bars, with one at each end. */
static bool is_one_of(const char *word, const char *choices)
{
    char wanted[WORD_BYTES + 2];
    snprintf(wanted, sizeof wanted, "|%s|", word);
    return !strchr(word, '|') && strstr(choices, wanted);
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* strtod would follow the host's locale. */
const char *parse_decimal(const char *at, uint64_t *millionths)
{
    uint64_t value = 0;
    bool any = false;
    for (at += *at == '+'; is_digit(*at); at++, any = true) {
        value = value * 10 + (uint64_t)(*at - '0') * MILLION;
        if (value > MILLION * MILLION * 100000)
            return NULL;
    }
    if (*at == '.' || *at == ',') {
        /* 1,000 is a thousand to some and one to others. */
        if (*at == ',' && value && strspn(at + 1, "0123456789") == 3)
            return NULL;
        for (uint64_t unit = MILLION / 10; is_digit(*++at); unit /= 10, any = true)
            value += (uint64_t)(*at - '0') * unit;
    }
    *millionths = value;
    return any ? at + strspn(at, " \t") : NULL;
}

bool parse_switch(const char *text, bool *on)
{
    char word[WORD_BYTES];
    if (!parse_word(text, word))
        return false;
    bool is_on = is_one_of(word, "|on|1|yes|true|enable|enabled|");
    if (!is_on && !is_one_of(word, "|off|0|no|false|disable|disabled|none|"))
        return false;
    *on = is_on;
    return true;
}

bool parse_budget(const char *text, uint32_t *ppm)
{
    char word[WORD_BYTES];
    uint64_t millionths = 0;
    if (!parse_word(text, word))
        return false;
    if (strcmp(word, "exact") == 0) {
        *ppm = BUDGET_EXACT;
        return true;
    }
    const char *unit = parse_decimal(word, &millionths);
    if (!unit || !is_one_of(unit, "||%|percent|") || millionths > 100 * MILLION)
        return false;
    *ppm = (uint32_t)(millionths / 100);
    return true;
}

bool parse_rate(const char *text, uint32_t *hz)
{
    char word[WORD_BYTES];
    uint64_t millionths = 0;
    if (!parse_word(text, word))
        return false;
    const char *unit = is_one_of(word, "|off|no|none|") ? "" : parse_decimal(word, &millionths);
    if (!unit || !is_one_of(unit, "||hz|/s|k|khz|") || millionths > SAMPLE_MAX_HZ * MILLION)
        return false;
    millionths *= unit[0] == 'k' ? 1000 : 1;
    if (millionths % MILLION || millionths > SAMPLE_MAX_HZ * MILLION)
        return false;
    *hz = (uint32_t)(millionths / MILLION);
    return true;
}

bool parse_bytes(const char *text, uint64_t *bytes)
{
    char word[WORD_BYTES];
    uint64_t millionths = 0;
    const char *unit = parse_word(text, word) ? parse_decimal(word, &millionths) : NULL;
    if (!unit)
        return false;
    int shift;
    if (is_one_of(unit, "|g|gb|gi|gib|"))
        shift = 30;
    else if (is_one_of(unit, "|m|mb|mi|mib|") || (!*unit && millionths <= KIB * MILLION))
        shift = 20;
    else if (is_one_of(unit, "|k|kb|ki|kib|"))
        shift = 10;
    else if (is_one_of(unit, "||b|bytes|"))
        shift = 0;
    else
        return false;
    if (millionths / MILLION > UINT64_MAX >> 31)
        return false;
    *bytes = (millionths / MILLION << shift) + (millionths % MILLION << shift) / MILLION;
    return true;
}

/* A whole number up to 128 and nothing else, or -1. */
static int small_number(const char *at)
{
    uint64_t millionths = 0;
    at = parse_decimal(at + strspn(at, " "), &millionths);
    bool fits = at && !*at && millionths % MILLION == 0 && millionths <= 128 * MILLION;
    return fits ? (int)(millionths / MILLION) : -1;
}

static int realtime_number(const char *word)
{
    bool from_min = strncmp(word, "rtmin", 5) == 0;
    if (!from_min && strncmp(word, "rtmax", 5) != 0)
        return -1;
    const char *rest = word + 5 + strspn(word + 5, " ");
    int steps = !*rest ? 0 : *rest == (from_min ? '+' : '-') ? small_number(rest + 1) : -1;
    int number = from_min ? SIGRTMIN + steps : SIGRTMAX - steps;
    return steps >= 0 && number >= SIGRTMIN ? number : -1;
}

bool parse_signal(const char *text, int *signal)
{
    char word[WORD_BYTES];
    if (!parse_word(text, word))
        return false;
    if (is_one_of(word, "|none|off|no|0|")) {
        *signal = 0;
        return true;
    }
    const char *name = word + (word[0] == '-');
    name += strncmp(name, "sig", 3) == 0 ? 3 : 0;
    int number = is_digit(*word) ? small_number(word) : realtime_number(name);
    bool usable = number >= SIGRTMIN && number <= SIGRTMAX;
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        if (signals[i].number == number || strcmp(signals[i].name, name) == 0) {
            number = signals[i].number;
            usable = signals[i].usable;
        }
    }
    if (usable)
        *signal = number;
    return usable;
}

void signal_name(int signal, char name[WORD_BYTES])
{
    if (signal >= SIGRTMIN && signal <= SIGRTMAX)
        snprintf(name, WORD_BYTES, signal == SIGRTMIN ? "RTMIN" : "RTMIN+%d", signal - SIGRTMIN);
    else
        snprintf(name, WORD_BYTES, signal ? "%d" : "none", signal);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        if (signals[i].number != signal)
            continue;
        snprintf(name, WORD_BYTES, "%s", signals[i].name);
        for (char *c = name; *c; c++)
            *c = (char)(is_digit(*c) ? *c : *c - 'a' + 'A');
    }
}

bool parse_heap(const char *text, uint32_t *bytes)
{
    char word[WORD_BYTES];
    uint64_t given = 0;
    bool is_on;
    if (parse_switch(text, &is_on)) {
        *bytes = is_on ? HEAP_USUAL_INTERVAL : 0;
        return true;
    }
    const char *unit = parse_word(text, word) ? parse_decimal(word, &given) : NULL;
    given /= 1000000;
    if (!unit || (*unit && !parse_bytes(text, &given)) || given < KIB || given > HEAP_MOST_INTERVAL)
        return false;
    *bytes = (uint32_t)given;
    return true;
}
