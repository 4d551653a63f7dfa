/* The table of settings, and the environment. Callers: the collector while it runs, and otherwise
 * the holder of the life cycle's lock. */
#pragma once

#include "core/format/process_info.h"

/* In rising order of precedence. */
enum source { SOURCE_DEFAULT, SOURCE_PROGRAM, SOURCE_ENVIRONMENT, SOURCE_OPERATOR };

struct settings {
    bool enabled;
    bool follow_forks;
    bool hardware_clock;
    bool tries_filters;
    bool catches_crashes;
    int signal;
    uint32_t budget_ppm;
    uint32_t memory_bytes;
    uint32_t sample_hz;
    uint32_t heap_bytes;
    char name[LABEL_BYTES];
    char functions[KIB];
    char dir[PATH_BYTES];
    char dump_dir[PATH_BYTES];
    char output[PATH_BYTES];
    char run_dir[PATH_BYTES];
};

extern struct settings settings;

/* Once, at load: servers overwrite their environment and their name later. A program that
 * has not asked for the library keeps all of its signals by default. */
void settings_load(bool trust_environment, bool is_only_preloaded);

/* A change from a lower source than the last succeeds and has no effect. */
int settings_set(const char *name, const char *value, enum source source);

/* One line on standard error, so only for the host's own threads. */
void settings_complain(const char *verb, const char *variable, const char *value, const char *rest);

/* Whether anybody has set it. The name must be one of the table's. */
bool settings_is_given(const char *name);

/* The table's own spelling of a name, or NULL. */
const char *settings_find(const char *name);

bool settings_turned_off_by_environment(void);
