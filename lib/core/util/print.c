#include "core/util/print.h"

#include "core/util/utf8.h"

#include <stdio.h>
#include <unistd.h>

void print_complaint(const char *program, const char *message)
{
    struct sink sink;
    sink_open_fd(&sink, STDERR_FILENO);
    sink_printf(&sink, "%s: ", program);
    utf8_put_escaped(&sink, message, strlen(message));
    sink_puts(&sink, "\n");
    sink_flush(&sink);
}

size_t print_hex(char *text, uint64_t value, size_t fewest_digits)
{
    size_t length = max_u64(fewest_digits, (size_t)(67 - __builtin_clzll(value | 1)) / 4);
    for (size_t at = length; at-- > 0; value >>= 4)
        text[at] = "0123456789abcdef"[value & 15];
    return length;
}

size_t print_file_identity(char *text, const struct stat *status)
{
    size_t length = print_hex(text, (uint64_t)status->st_size, 1);
    text[length++] = '-';
    return length + print_hex(text + length,
                              (uint64_t)status->st_mtim.tv_sec * NS_PER_S +
                                  (uint64_t)status->st_mtim.tv_nsec,
                              1);
}

size_t print_location(char location[PRINT_LOCATION_BYTES], const char *module, size_t module_length,
                      const char *hex, size_t hex_length)
{
    size_t end = strnlen(module, module_length), start = end;
    while (start && module[start - 1] != '/')
        start--;
    return (size_t)snprintf(location, PRINT_LOCATION_BYTES, "%.*s%s%.*s",
                            (int)min_u64(end - start, 255), module + start, hex_length ? "+0x" : "",
                            (int)min_u64(hex_length, 16), hex);
}

static unsigned days_in_year(unsigned year)
{
    return 365U + (year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
}

/* gmtime_r would take libc's time zone lock, which a forked child may inherit held. */
void print_time(uint64_t unix_ns, char text[PRINT_TIME_BYTES])
{
    uint64_t seconds = unix_ns / NS_PER_S;
    unsigned day = (unsigned)(seconds / 86400), second = (unsigned)(seconds % 86400);
    unsigned year = 1970, month = 0;
    while (day >= days_in_year(year))
        day -= days_in_year(year++);
    const unsigned lengths[] = {31, days_in_year(year) - 337, 31, 30, 31, 30, 31, 31, 30, 31, 30};
    while (month < COUNT_OF(lengths) && day >= lengths[month])
        day -= lengths[month++];
    snprintf(text, PRINT_TIME_BYTES, "%04u-%02u-%02uT%02u:%02u:%02u.%03uZ", year % 10000,
             month % 12 + 1, day % 31 + 1, second / 3600, second / 60 % 60, second % 60,
             (unsigned)(unix_ns / NS_PER_MS % 1000));
}
