/* `now --stacks`: every thread's stack, what it waits for, and the deadlocks. Callers: now.c. */
#pragma once

#include "views/views.h"

/* Every field but `spans` and `crash`; and all the text below the heading. */
json_view now_stacks_put_json;
text_view now_stacks_put_text;
