/* Formats numbers for people. Each result lasts until the end of its statement. Callers: views. */
#pragma once

#include "core/util/base.h"

struct shown {
    char text[32];
};

/* Three digits and a unit: 812 ns, 1.25 ms, 14.0 s; then 5m 03s, 2h 10m, 12d 04h. */
struct shown units_time(uint64_t ns);

/* 1,234,567 */
struct shown units_count(uint64_t count);

struct shown units_bytes(uint64_t bytes);

/* The value of samples of that kind. */
struct shown units_value(uint32_t sample_kind, uint64_t value);

/* 12.5%. Only none is 0.0% and only all is 100%. */
struct shown units_share(uint64_t part, uint64_t whole);

/* As the budget setting is written: 2%, 0.5% or exact. */
struct shown units_budget(uint64_t ppm);

/* Gives "s" unless `count` is 1. */
const char *units_plural(uint64_t count);
