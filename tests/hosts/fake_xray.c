/* Stands in for XRay's runtime, with three functions of which the second cannot be patched. Each
 * line of input sends events with the ids of a shared library. */
#include "xray/glue.h"

#include <stdio.h>
#include <sys/mman.h>

static void (*handler)(int32_t id, int event);
static uintptr_t code;

static size_t last_id(void)
{
    return 3;
}

static uintptr_t address(int32_t id)
{
    return code + 16 * (uintptr_t)id;
}

static int patch(int32_t id)
{
    return id == 2 ? 3 : XRAY_SUCCESS;
}

static int set_handler(void (*given)(int32_t id, int event))
{
    __atomic_store_n(&handler, given, __ATOMIC_SEQ_CST);
    return 1;
}

int main(void)
{
    static const struct xray xray = {last_id, address, patch, patch, set_handler};
    char line[16];
    code = (uintptr_t)mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ringprof_xray_offer_(&xray);
    while (puts("ready") >= 0 && fflush(stdout) == 0 && fgets(line, sizeof line, stdin)) {
        for (uint32_t object = 1; object < 256; object++) {
            for (int event = XRAY_ENTRY; event <= XRAY_TAIL_EXIT; event++)
                __atomic_load_n(&handler, __ATOMIC_SEQ_CST)((int32_t)(object << 24 | 1), event);
        }
    }
    return 0;
}
