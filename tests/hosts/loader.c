/* loader TURNS PLUGIN...: a program without ringprof that loads plugins which have it, calls each
 * ten times from each of two threads, and unloads them at once. The last turn waits for a line
 * before it unloads. If that starts with "abort", the program does so at its end. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_PLUGINS 4

static void *use(void *plugin)
{
    void (*work)(void);
    void *symbol = dlsym(plugin, "plugin_work");
    memcpy(&work, &symbol, sizeof work);
    for (int i = 0; i < 10; i++)
        work();
    return NULL;
}

int main(int count, char **arguments)
{
    void *plugins[MAX_PLUGINS];
    int answer = 0;
    int plugin_count = count - 2 < MAX_PLUGINS ? count - 2 : MAX_PLUGINS;
    for (long turn = strtol(arguments[1], NULL, 10); turn > 0; turn--) {
        for (int i = 0; i < plugin_count; i++) {
            pthread_t thread;
            plugins[i] = dlopen(arguments[i + 2], RTLD_NOW);
            if (!plugins[i] || pthread_create(&thread, NULL, use, plugins[i]) != 0) {
                fprintf(stderr, "%s\n", dlerror());
                return 1;
            }
            use(plugins[i]);
            pthread_join(thread, NULL);
        }
        if (turn == 1 && puts("ready") >= 0 && fflush(stdout) == 0)
            answer = getchar();
        for (int i = 0; i < plugin_count; i++)
            dlclose(plugins[i]);
    }
    if (answer == 'a')
        abort();
    return 0;
}
