/* All the data of the one-file page, which has no daemon to ask. Callers: html.c, and those that
 * load a profile for it. */
#pragma once

#include "views/views.h"

/* What it takes besides the profile. */
struct page_sources {
    /* Those that the profile was loaded from. */
    struct blob *const *snapshots;
    size_t count;
    /* For a range: the processes as they are now, or as they ended. */
    struct blob *const *latest;
    size_t latest_count;
    /* Gives the reply to a `trend`, or NULL. It is NULL itself if there is no history. */
    struct blob *(*ask_trend)(void *context, const struct request *trend);
    void *context;
};

json_view page_file_put_json;
