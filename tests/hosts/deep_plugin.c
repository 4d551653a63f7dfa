/* A plugin that frees its host's blocks, and leaks its own. */
#include <stdlib.h>

static void *volatile kept;

__attribute__((visibility("default"))) void plugin_work_here(void *block);
void plugin_work_here(void *block)
{
    free(block);
    kept = malloc(4000);
}
