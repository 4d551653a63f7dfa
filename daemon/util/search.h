/* What a person types into a search field: a part of a text, in any case. Callers: any thread. */
#pragma once

#include "core/util/base.h"

/* Letters outside ASCII have cases once the program has set a UTF-8 locale. */
bool search_finds(const char *search, const char *text, size_t length);
