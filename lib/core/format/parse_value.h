/* Parses settings as people type them: any case, spaces before a unit, quotes from a unit file.
 * Each gives false and changes nothing if it cannot. Callers: settings and options. */
#pragma once

#include "core/util/base.h"

#define WORD_BYTES 64

/* Lower case, without the spaces and quotes around it. False if it is too long. */
bool parse_word(const char *text, char word[WORD_BYTES]);

/* Reads a decimal number into millionths, and gives what follows its spaces; NULL for none. */
const char *parse_decimal(const char *at, uint64_t *millionths);

bool parse_switch(const char *text, bool *on);

/* A share up to 100%, with or without the sign, in millionths; or BUDGET_EXACT. */
bool parse_budget(const char *text, uint32_t *ppm);

/* Samples a second, up to SAMPLE_MAX_HZ; `off` is 0. */
bool parse_rate(const char *text, uint32_t *hz);

/* K, M and G are powers of 1,024 however they are spelled. A bare number is bytes, or MiB if it is
 * too small to mean bytes. */
bool parse_bytes(const char *text, uint64_t *bytes);

#define HEAP_USUAL_INTERVAL (512 * KIB)
#define HEAP_MOST_INTERVAL (1024 * (uint64_t)MIB)

/* The mean bytes between samples of the heap, from 1K; `on` is the usual, and `off` is 0. */
bool parse_heap(const char *text, uint32_t *bytes);

/* A signal that can be caught and that no fault raises; 0 for `none`. */
bool parse_signal(const char *text, int *signal);
void signal_name(int signal, char name[WORD_BYTES]);
