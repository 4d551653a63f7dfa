#include "xray/glue.h"

#include "core/util/base.h"

/* NOLINTBEGIN(bugprone-reserved-identifier) */
size_t __xray_max_function_id(void);
uintptr_t __xray_function_address(int32_t id);
int __xray_patch_function(int32_t id);
int __xray_unpatch_function(int32_t id);
int __xray_set_handler(void (*handler)(int32_t id, int event));
char *__cxa_demangle(const char *, char *, size_t *, int *)
    __attribute__((weak, visibility("default")));
/* NOLINTEND(bugprone-reserved-identifier) */

/* ringprof-xray.pc asks the linker for this name. */
__attribute__((constructor)) void ringprof_xray_glue_(void)
{
    static const struct xray xray = {__xray_max_function_id, __xray_function_address,
                                     __xray_patch_function,  __xray_unpatch_function,
                                     __xray_set_handler,     __cxa_demangle};
    ringprof_xray_offer_(&xray);
}
