/* forbid CALL,... COMMAND...: runs it under a filter that kills it for those calls, as systemd's
 * SystemCallFilter does. */
#include "filter.h"

#include <unistd.h>

int main(int count, char **arguments)
{
    if (count > 2 && filter_install(arguments[1], 0))
        execvp(arguments[2], arguments + 2);
    return 126;
}
