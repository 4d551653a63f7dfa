/* Functions that LLVM's XRay runtime patches, and its handler. Callers: the holder of the function
 * tables' lock. */
#pragma once

#include "xray/glue.h"

void xray_offer(const struct xray *xray);

/* Makes the program's table, if it has been offered and has none. */
void xray_adopt(void);
