#include "profile/tag.h"

#include "core/util/utf8.h"

/* The host cuts at a byte, which may lie inside a character. */
static uint32_t without_partial_character(const char *text, uint32_t length)
{
    uint32_t code_point, last = (uint32_t)utf8_clip(text, length, length - 1);
    bool is_first_of_several = (unsigned char)text[last] >= 0xc0;
    return is_first_of_several && !utf8_decode(text + last, length - last, &code_point) ? last
                                                                                        : length;
}

struct tag tag_of_item(const struct item *item)
{
    uint64_t marks = item->type == ITEM_SLOW   ? item->slow.flags >> SLOW_TAG_MARKS_SHIFT
                     : item->type == ITEM_SPAN ? item->span.tag_marks
                                               : item->open.tag_marks;
    struct tag tag = {(uint32_t)utf8_clip(item->text, item->text_length, TAG_BYTES)};
    if (!tag.length)
        return tag;
    tag.marks = marks & (TAG_CUT | TAG_REPLACED);
    if (tag.marks & TAG_CUT && tag.length == TAG_BYTES)
        tag.length = without_partial_character(item->text, tag.length);
    memcpy(tag.text, item->text, tag.length);
    return tag;
}

bool tag_is_cut_from(const struct tag *tag, const char *whole)
{
    return tag->marks & TAG_CUT && strlen(whole) >= tag->length &&
           memcmp(whole, tag->text, tag->length) == 0;
}

struct shown_tag tag_show(const struct tag *tag)
{
    struct shown_tag shown;
    char *end = mempcpy(shown.text, tag->text, tag->length);
    end = stpcpy(end, tag->marks & TAG_CUT ? "... (cut)" : "");
    end = stpcpy(end, tag->marks & TAG_REPLACED ? " (replaced another)" : "");
    shown.length = (size_t)(end - shown.text);
    return shown;
}

void tag_put_json(struct json *json, const struct tag *tag)
{
    json_text(json, "tag", tag->length ? tag->text : NULL, tag->length);
    if (tag->marks & TAG_CUT)
        json_bool(json, "tag_cut", true);
    if (tag->marks & TAG_REPLACED)
        json_bool(json, "tag_replaced", true);
}
