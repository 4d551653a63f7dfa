/* The tag of a call or a span, with its marks. Callers: any thread. */
#pragma once

#include "core/format/items.h"
#include "core/format/limits.h"
#include "util/json_writer.h"

struct tag {
    uint32_t length;
    uint32_t marks;       /* an enum tag_mark */
    char text[TAG_BYTES]; /* any bytes */
};

/* Of an open call, an open span or a slow call. */
struct tag tag_of_item(const struct item *item);

/* Whether it was cut, and `whole` starts with what was kept. */
bool tag_is_cut_from(const struct tag *tag, const char *whole);

/* For people: the text, which is not yet escaped, and the marks. */
struct shown_tag {
    size_t length;
    char text[TAG_BYTES + 32];
};

struct shown_tag tag_show(const struct tag *tag);

/* `tag`, and where they are true `tag_cut` and `tag_replaced`. */
void tag_put_json(struct json *json, const struct tag *tag);
