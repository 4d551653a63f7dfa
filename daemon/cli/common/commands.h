/* The commands, which are in the folders beside this one. Callers: main.c. */
#pragma once

#include "cli/common/arguments.h"

/* False with a failure that has no code if the command has said all there is to say. */
typedef bool command(const struct invocation *invocation, const struct screen *screen,
                     struct failure *failure);

command command_view, command_dump, command_export, command_top, command_control, command_doctor,
    command_run, command_attach, command_now;
