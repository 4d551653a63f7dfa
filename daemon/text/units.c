#include "text/units.h"

#include "core/format/process_info.h"
#include "core/format/sample_kind.h"

#include <inttypes.h>
#include <stdio.h>

static struct shown three_digits(double value, const char *unit)
{
    struct shown shown;
    int decimals = value < 9.995 ? 2 : value < 99.95 ? 1 : 0;
    snprintf(shown.text, sizeof shown.text, "%.*f %s", decimals, value, unit);
    return shown;
}

static struct shown two_units(uint64_t small, uint64_t per_large, const char *letters)
{
    struct shown shown;
    snprintf(shown.text, sizeof shown.text, "%" PRIu32 "%c %02" PRIu32 "%c",
             (uint32_t)(small / per_large), letters[0], (uint32_t)(small % per_large), letters[1]);
    return shown;
}

struct shown units_time(uint64_t ns)
{
    struct shown shown;
    uint64_t seconds = ns / NS_PER_S;
    if (seconds >= 86400)
        return two_units(seconds / 3600, 24, "dh");
    if (seconds >= 3600)
        return two_units(seconds / 60, 60, "hm");
    if (seconds >= 100)
        return two_units(seconds, 60, "ms");
    if (ns >= 999500000)
        return three_digits((double)ns / 1e9, "s");
    if (ns >= 999500)
        return three_digits((double)ns / 1e6, "ms");
    if (ns >= 1000)
        return three_digits((double)ns / 1e3, "us");
    snprintf(shown.text, sizeof shown.text, "%" PRIu64 " ns", ns);
    return shown;
}

struct shown units_count(uint64_t count)
{
    struct shown shown = {""};
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    for (int from = 0, to = 0; from < length; from++) {
        if (from && (length - from) % 3 == 0)
            shown.text[to++] = ',';
        shown.text[to++] = digits[from];
    }
    return shown;
}

struct shown units_bytes(uint64_t bytes)
{
    if (bytes < 1000 * (uint64_t)KIB)
        return three_digits((double)bytes / KIB, "KiB");
    if (bytes < 1000 * (uint64_t)MIB)
        return three_digits((double)bytes / MIB, "MiB");
    return three_digits((double)bytes / MIB / KIB, "GiB");
}

struct shown units_share(uint64_t part, uint64_t whole)
{
    double percent = whole ? 100 * (double)part / (double)whole : 0;
    if (part && part == whole)
        return (struct shown){"100%"};
    if (part && whole && percent < 0.05)
        return (struct shown){"<0.1%"};
    struct shown shown;
    snprintf(shown.text, sizeof shown.text, "%.1f%%",
             part < whole && percent > 99.9 ? 99.9 : percent);
    return shown;
}

struct shown units_budget(uint64_t ppm)
{
    struct shown shown = {"exact"};
    if (ppm != BUDGET_EXACT)
        snprintf(shown.text, sizeof shown.text, "%g%%", (double)ppm / 10000);
    return shown;
}

const char *units_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

struct shown units_value(uint32_t sample_kind, uint64_t value)
{
    return sample_kinds[sample_kind].unit == SAMPLE_UNIT_BYTES ? units_bytes(value)
                                                               : units_time(value);
}
