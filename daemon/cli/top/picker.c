#include "cli/top/picker.h"

#include "profile/merge.h"
#include "request/request.h"
#include "text/heading.h"
#include "text/units.h"

#include <inttypes.h>
#include <stdio.h>

static int add(struct picker *picker, const struct process_info *info, uint64_t pid)
{
    struct choice *choice = array_add(&picker->choices);
    if (!choice)
        return -ENOMEM;
    choice->info = *info;
    choice->info.pid = pid;
    if (pid)
        snprintf(choice->target, sizeof choice->target, "%" PRIu64, pid);
    else
        snprintf(choice->target, sizeof choice->target, "%s%s",
                 *info->name ? TARGET_NAME_PREFIX : "", info->name);
    return 0;
}

int picker_fill(struct picker *picker, struct blob *snapshot)
{
    struct profile profile;
    int error = merge_load(&profile, FOLD_NOTHING, &snapshot, 1);
    const struct process_info *all = profile.processes.at;
    picker->choices.count = 0;
    error = error ? error : add(picker, &(struct process_info){0}, 0);
    for (uint32_t i = 0; i < profile.processes.count && !error; i++) {
        uint32_t earlier = 0, namesakes = 0;
        for (uint32_t at = 0; at < profile.processes.count; at++) {
            earlier += at < i && strcmp(all[at].name, all[i].name) == 0;
            namesakes += strcmp(all[at].name, all[i].name) == 0;
        }
        if (!earlier && (namesakes > 1 || !all[i].pid))
            error = add(picker, &all[i], 0);
        if (!error && all[i].pid)
            error = add(picker, &all[i], all[i].pid);
    }
    profile_free(&profile);
    return error;
}

int picker_put(const struct picker *picker, const struct screen *screen)
{
    static const struct grid_column columns[] = {
        {"PID"}, {"NAME", true}, {"STATE", true}, {"THREADS"}};
    struct grid grid = {columns, COUNT_OF(columns)};
    for (uint32_t i = 0; i < picker->choices.count; i++) {
        const struct choice *choice = &picker->choices.at[i];
        bool is_one = choice->info.pid != 0;
        grid_add(&grid, is_one ? choice->target : "all");
        grid_add(&grid, i ? choice->info.name : "(every process)");
        grid_add(&grid, is_one ? heading_state(&choice->info) : "");
        grid_add(&grid, is_one ? units_count(choice->info.threads).text : "");
    }
    return grid_finish(&grid, screen);
}
