#include "cli/top/picker.h"

#include "profile/merge.h"
#include "request/request.h"
#include "text/heading.h"
#include "text/units.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static int add(struct chooser *chooser, const struct facts *facts, uint64_t pid)
{
    struct choice *choice = array_add(&chooser->choices);
    if (!choice)
        return -ENOMEM;
    choice->facts = *facts;
    choice->facts.pid = pid;
    if (pid)
        snprintf(choice->target, sizeof choice->target, "%" PRIu64, pid);
    else
        memcpy(choice->target, facts->name, sizeof choice->target);
    return 0;
}

int chooser_fill(struct chooser *chooser, struct blob *snapshot)
{
    struct profile profile;
    int error = combine_load(&profile, FOLD_NOTHING, &snapshot, 1);
    const struct facts *all = profile.processes.at;
    chooser->choices.count = 0;
    error = error ? error : add(chooser, &(struct facts){0}, 0);
    for (uint32_t i = 0; i < profile.processes.count && !error; i++) {
        uint32_t earlier = 0, namesakes = 0;
        for (uint32_t at = 0; at < profile.processes.count; at++) {
            earlier += at < i && strcmp(all[at].name, all[i].name) == 0;
            namesakes += strcmp(all[at].name, all[i].name) == 0;
        }
        if (!earlier && (namesakes > 1 || !all[i].pid) &&
            request_target_kind(all[i].name) == TARGET_NAME)
            error = add(chooser, &all[i], 0);
        if (!error && all[i].pid && all[i].state != PROCESS_EXITED)
            error = add(chooser, &all[i], all[i].pid);
    }
    profile_free(&profile);
    return error;
}

int chooser_put(const struct chooser *chooser, const struct screen *screen)
{
    static const struct grid_column columns[] = {
        {"PID"}, {"NAME", true}, {"STATE", true}, {"THREADS"}};
    struct grid grid = {columns, COUNT_OF(columns)};
    for (uint32_t i = 0; i < chooser->choices.count; i++) {
        const struct choice *choice = &chooser->choices.at[i];
        bool is_one = choice->facts.pid != 0;
        grid_add(&grid, is_one ? choice->target : "all");
        grid_add(&grid, i ? choice->facts.name : "(every process)");
        grid_add(&grid, is_one ? heading_state(&choice->facts) : "");
        grid_add(&grid, is_one ? units_count(choice->facts.threads).text : "");
    }
    return grid_finish(&grid, screen);
}
