#include "text/time_text.h"

#include "core/format/parse_value.h"

#include <stdio.h>
#include <time.h>

#define DAY_S 86400
#define LONGEST_S (100.0 * 366 * DAY_S)
#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyz"

static double unit_s(const char *at, size_t length)
{
    static const struct {
        const char *names;
        double seconds;
    } units[] = {{"|ms|msec|millisecond|milliseconds|", 0.001},
                 {"|s|sec|secs|second|seconds|", 1},
                 {"|m|min|mins|minute|minutes|", 60},
                 {"|h|hr|hrs|hour|hours|", 3600},
                 {"|d|day|days|", DAY_S},
                 {"|w|week|weeks|", 7 * DAY_S}};
    char wanted[WORD_BYTES + 2];
    snprintf(wanted, sizeof wanted, "|%.*s|", (int)length, at);
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (strstr(units[i].names, wanted))
            return units[i].seconds;
    }
    return 0;
}

bool time_parse_duration(const char *text, uint64_t *ns)
{
    char word[WORD_BYTES];
    double seconds = 0;
    if (!parse_word(text, word) || !word[0])
        return false;
    for (const char *at = word; *at; at += strspn(at, " ")) {
        uint64_t millionths = 0;
        at = parse_decimal(at, &millionths);
        size_t length = at ? strspn(at, LETTERS) : 0;
        if (!length || unit_s(at, length) == 0)
            return false;
        seconds += (double)millionths / 1e6 * unit_s(at, length);
        at += length;
    }
    *ns = (uint64_t)((seconds < LONGEST_S ? seconds : LONGEST_S) * 1e9 + 0.5);
    return true;
}

/* A moment as it was written. */
struct moment {
    enum { MOMENT_AGO, MOMENT_UNIX, MOMENT_CLOCK, MOMENT_DAYS_AGO, MOMENT_DATE } kind;
    uint64_t ns; /* ago, since 1970, or past the second */
    int days_ago;
    struct tm fields;
    bool has_zone;
    int zone_s;
};

static bool skip(const char **at, const char *word)
{
    bool is_there = strncmp(*at, word, strlen(word)) == 0;
    *at += is_there ? strlen(word) : 0;
    return is_there;
}

static bool take_number(const char **at, size_t most_digits, int highest, int *value)
{
    size_t length = min_u64(strspn(*at, DIGITS), most_digits);
    *value = 0;
    for (size_t i = 0; i < length; i++)
        *value = *value * 10 + (*(*at)++ - '0');
    return length && *value <= highest;
}

static bool take_date(const char **at, struct tm *fields)
{
    int year, month, day;
    const char *next = *at;
    if (strspn(next, DIGITS) != 4 || !take_number(&next, 4, 2500, &year) || year < 1970 ||
        !(skip(&next, "-") || skip(&next, "/")) || !take_number(&next, 2, 12, &month) ||
        !(skip(&next, "-") || skip(&next, "/")) || !take_number(&next, 2, 31, &day))
        return false;
    struct tm check = *fields =
        (struct tm){.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    timegm(&check);
    *at = next;
    return check.tm_mday == day && check.tm_mon == month - 1;
}

static bool take_clock(const char **at, struct moment *moment)
{
    struct tm *fields = &moment->fields;
    if (!take_number(at, 2, 23, &fields->tm_hour))
        return false;
    bool has_minutes = skip(at, ":");
    if (has_minutes && (strspn(*at, DIGITS) != 2 || !take_number(at, 2, 59, &fields->tm_min)))
        return false;
    if (has_minutes && skip(at, ":") && !take_number(at, 2, 59, &fields->tm_sec))
        return false;
    if (has_minutes && (skip(at, ".") || skip(at, ","))) {
        for (uint64_t unit = NS_PER_S / 10; strspn(*at, DIGITS); unit /= 10)
            moment->ns += (uint64_t)(*(*at)++ - '0') * unit;
    }
    *at += strspn(*at, " ");
    bool is_morning = skip(at, "am"), is_afternoon = !is_morning && skip(at, "pm");
    if (!is_morning && !is_afternoon)
        return has_minutes;
    bool is_valid = fields->tm_hour >= 1 && fields->tm_hour <= 12;
    fields->tm_hour = fields->tm_hour % 12 + (is_afternoon ? 12 : 0);
    return is_valid;
}

static bool take_zone(const char **at, struct moment *moment)
{
    int hours = 0, minutes = 0;
    *at += strspn(*at, " ");
    moment->has_zone = skip(at, "z") || skip(at, "utc") || skip(at, "gmt");
    int sign = skip(at, "+") ? 1 : skip(at, "-") ? -1 : 0;
    if (sign && !take_number(at, 2, 23, &hours))
        return false;
    if (sign && (skip(at, ":") || **at) && !take_number(at, 2, 59, &minutes))
        return false;
    moment->has_zone |= sign != 0;
    moment->zone_s = sign * (hours * 3600 + minutes * 60);
    return true;
}

static bool read_moment(const char *text, struct moment *moment)
{
    char word[WORD_BYTES];
    *moment = (struct moment){MOMENT_AGO};
    if (!parse_word(text, word))
        return false;
    size_t length = strlen(word);
    if (length > strlen("ago") && strcmp(word + length - strlen("ago"), "ago") == 0) {
        word[length - strlen("ago")] = '\0';
        return time_parse_duration(word, &moment->ns);
    }
    const char *at = word;
    bool is_now = skip(&at, "now");
    if ((is_now && !*at) || time_parse_duration(at + (*at == '-'), &moment->ns))
        return true;
    at = word + (word[0] == '@');
    if (strspn(at, DIGITS) == 10 && !at[10]) {
        *moment = (struct moment){MOMENT_UNIX, strtoull(at, NULL, 10) * NS_PER_S};
        return true;
    }
    at = word;
    moment->days_ago = skip(&at, "yesterday");
    moment->kind = moment->days_ago || skip(&at, "today") ? MOMENT_DAYS_AGO
                   : take_date(&at, &moment->fields)      ? MOMENT_DATE
                                                          : MOMENT_CLOCK;
    if (moment->kind != MOMENT_CLOCK && !*at)
        return true;
    if (moment->kind == MOMENT_CLOCK && at != word)
        return false;
    at += moment->kind == MOMENT_CLOCK ? 0 : strspn(at, " t");
    return take_clock(&at, moment) && take_zone(&at, moment) && !*at;
}

bool time_is_readable(const char *text)
{
    struct moment moment;
    return read_moment(text, &moment);
}

/* Gives how many moments have these fields: none or two when the clocks change. */
static int count_moments(const struct moment *moment, struct tm fields, int64_t *unix_s)
{
    int count = 0;
    *unix_s = timegm(&fields) - moment->zone_s;
    for (int is_summer = 0; is_summer < 2 && !moment->has_zone; is_summer++) {
        struct tm local = fields;
        local.tm_isdst = is_summer;
        time_t seconds = mktime(&local);
        bool fits = local.tm_hour == fields.tm_hour && local.tm_min == fields.tm_min;
        count += fits && !(count && seconds == *unix_s);
        *unix_s = fits || !count ? seconds : *unix_s;
    }
    return moment->has_zone ? 1 : count;
}

static int place_on_day(const struct moment *moment, uint64_t day_unix_ns, int days_later,
                        uint64_t *unix_ns)
{
    struct tm fields = moment->fields, day;
    time_t day_s = (time_t)(day_unix_ns / NS_PER_S) + moment->zone_s;
    int64_t unix_s;
    if (moment->kind != MOMENT_DATE && (moment->has_zone ? gmtime_r : localtime_r)(&day_s, &day)) {
        fields.tm_year = day.tm_year;
        fields.tm_mon = day.tm_mon;
        fields.tm_mday = day.tm_mday + days_later;
    }
    int count = count_moments(moment, fields, &unix_s);
    *unix_ns = unix_s > 0 ? (uint64_t)unix_s * NS_PER_S + moment->ns : 1;
    return count;
}

/* A time of day is the first such after `after_ns` if that is given, and else the last that has
 * passed. */
static bool place(const char *text, uint64_t now_ns, uint64_t after_ns, uint64_t *unix_ns,
                  struct failure *failure)
{
    struct moment moment;
    if (!read_moment(text, &moment))
        return fail(failure, "bad_request",
                    "cannot read the time \"%.100s\". Give one such as 03:00, \"10m ago\" or "
                    "2026-03-01T03:00:00Z.",
                    text);
    *unix_ns = moment.kind == MOMENT_UNIX ? moment.ns : max_u64(excess_u64(now_ns, moment.ns), 1);
    if (moment.kind <= MOMENT_UNIX)
        return true;
    bool follows = moment.kind == MOMENT_CLOCK && after_ns;
    int count = place_on_day(&moment, follows ? after_ns : now_ns, -moment.days_ago, unix_ns);
    /* 23:55 to 00:05 crosses midnight, while 03:05 to 03:00 is a slip. */
    if (follows && *unix_ns + DAY_S / 2 * NS_PER_S < after_ns)
        count = place_on_day(&moment, after_ns, 1, unix_ns);
    else if (!follows && moment.kind == MOMENT_CLOCK && *unix_ns > now_ns)
        count = place_on_day(&moment, now_ns, -1, unix_ns);
    return count == 1 ||
           fail(failure, "bad_request",
                "the time \"%.100s\" is ambiguous: the clocks changed, and it %s. Add its offset "
                "from UTC, as in 02:30+02:00.",
                text, count ? "came twice" : "never came");
}

bool time_range_resolve(struct time_range when, uint64_t now_unix_ns, struct interval *interval,
                        struct failure *failure)
{
    uint64_t last_ns = 0, *from = &interval->from_unix_ns, *to = &interval->to_unix_ns;
    *interval = (struct interval){0, now_unix_ns};
    if (when.last && when.from)
        return fail(failure, "bad_request",
                    "the range is ambiguous: `last` and `from` both say when it begins. Give one.");
    if (when.last && !time_parse_duration(when.last, &last_ns))
        return fail(failure, "bad_request",
                    "cannot read the length of time \"%.100s\". Give it with a unit, as in 90s, "
                    "5m or 1h30m.",
                    when.last);
    if ((when.from && !place(when.from, now_unix_ns, 0, from, failure)) ||
        (when.to && !place(when.to, now_unix_ns, *from, to, failure)))
        return false;
    if (when.last)
        *from = max_u64(excess_u64(*to, last_ns), 1);
    if (*from > now_unix_ns)
        return fail(failure, "bad_request", "the range is empty: it begins in the future, at %s.",
                    time_show_moment(*from, false).text);
    if (*from >= *to)
        return fail(failure, "bad_request",
                    "the range is empty: it runs from %s. Give an end "
                    "that is after its start.",
                    time_show_interval(*interval).text);
    *to = *to >= now_unix_ns ? UINT64_MAX : *to;
    return true;
}

static struct time_text format(uint64_t unix_ns, const char *pattern)
{
    struct time_text result = {""};
    struct tm fields;
    time_t seconds = (time_t)(unix_ns / NS_PER_S);
    if (localtime_r(&seconds, &fields))
        strftime(result.text, sizeof result.text, pattern, &fields);
    return result;
}

struct time_text time_show_moment(uint64_t unix_ns, bool is_fine)
{
    char pattern[32];
    snprintf(pattern, sizeof pattern, is_fine ? "%%F %%T.%03u %%Z" : "%%F %%T %%Z",
             (unsigned)(unix_ns / NS_PER_MS % 1000));
    return format(unix_ns, pattern);
}

struct time_text time_show_interval(struct interval interval)
{
    struct time_text result;
    uint64_t from_ns = interval.from_unix_ns, to_ns = interval.to_unix_ns;
    bool is_one_day = strcmp(format(from_ns, "%F").text, format(to_ns, "%F").text) == 0;
    snprintf(result.text, sizeof result.text, "%.40s to %.50s", format(from_ns, "%F %T").text,
             format(to_ns, is_one_day ? "%T %Z" : "%F %T %Z").text);
    return result;
}
