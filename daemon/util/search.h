/* What a person types into a search field: a part of a text, in any case. Callers: any thread. */
#pragma once

#include "core/util/base.h"

#include <strings.h>

static inline bool search_finds(const char *search, const char *text, size_t length)
{
    for (size_t at = 0, wanted = strlen(search); at + wanted <= length; at++) {
        if (strncasecmp(text + at, search, wanted) == 0)
            return true;
    }
    return false;
}
