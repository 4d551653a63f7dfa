/* operators_host PLUGIN now|lazy local|global: loads the plugin, and calls it. Built as C++, it
 * then makes its own first calls of new and delete. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#ifdef __cplusplus
#include <new>

static void use_operators()
{
    long *volatile several = new long[3];
    delete[] several;
    volatile size_t too_many = size_t{1} << 60;
    try {
        several = static_cast<long *>(operator new(too_many));
    } catch (const std::bad_alloc &) {
        puts("thrown in the host");
    }
}
#endif

int main(int count, char **arguments)
{
    void (*work)(void);
    if (count != 4)
        return 2;
    int binding = strcmp(arguments[2], "lazy") == 0 ? RTLD_LAZY : RTLD_NOW;
    int scope = strcmp(arguments[3], "global") == 0 ? RTLD_GLOBAL : RTLD_LOCAL;
    void *plugin = dlopen(arguments[1], binding | scope);
    void *symbol = plugin ? dlsym(plugin, "plugin_work") : NULL;
    if (!symbol) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    memcpy(&work, &symbol, sizeof work);
    work();
#ifdef __cplusplus
    use_operators();
#endif
    return 0;
}
