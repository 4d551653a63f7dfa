/* The limits and name ids that segments and snapshots share. Callers: any file. */
#pragma once

#define MAX_DEPTH 500
#define MAX_BEGUN 256
#define TAG_BYTES 64
#define MOST_TRACKS 6
#define MOST_SLICES 63
#define WORD_NAME_LIMIT (UINT32_C(1) << 20)

enum { NAME_NONE, NAME_OTHER, NAME_UNTIMED, NAME_FIRST_FREE };
enum name_kind {
    NAME_SCOPE,
    NAME_IDLE,
    NAME_ADDRESS, /* a function: its text is its address in hex, and its number its module's name */
    NAME_FUNCTION, /* the same once its text is its symbol */
    NAME_SPAN,
    NAME_KINDS
};
#define NAME_MAX_BYTES 1024
