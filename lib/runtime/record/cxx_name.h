/* Finds a C++ function's qualified name in __PRETTY_FUNCTION__. Callers: names.c. */
#pragma once

#include <stddef.h>

/* "static int net::Pool<T>::take(int) const [with T = char]" gives "net::Pool<T>::take". */
const char *cxx_name(const char *signature, size_t *length);
