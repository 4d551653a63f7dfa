/* For a build without ncursesw. */
#include "cli/common/commands.h"

bool command_top(const struct invocation *invocation, const struct screen *screen,
                 struct failure *failure)
{
    (void)invocation;
    (void)screen;
    return fail(failure, "not_built",
                "this ringprof was built without libncurses-dev, so it has no `top`. Use `watch "
                "ringprof report --last 10s`.");
}
