/* The limits and name ids that segments and snapshots share. Callers: any file. */
#pragma once

#define MAX_DEPTH 500
#define MAX_BEGUN 256
#define TAG_BYTES 64
/* A name keeps so many slow calls by their length, and by their work, for each of so many times. */
#define SLOW_RANKS 8
#define SLOW_WORK_RANKS 4
#define SLOW_LEAST_WORK_NS UINT64_C(100000)
#define SLOW_ROWS 5
#define SLOW_PLACES (SLOW_ROWS * (SLOW_RANKS + SLOW_WORK_RANKS))
#define MOST_TRACKS 6
#define MOST_SLICES 63
#define MOST_INLINED 32
#define MOST_KEPT_FRAMES 128
#define WAIT_CALL_BYTES 24
#define WAIT_PATH_BYTES 128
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

/* A module's name is its path, a zero byte, and the identity of its file. These have no file. */
#define IDENTITY_BYTES 72
#define MODULE_ANONYMOUS "[anonymous]"
#define MODULE_KERNEL "[kernel]"
#define MODULE_VDSO "[vdso]"
/* A kernel frame's address is this, plus how far it lies past the start of the kernel's code. */
#define KERNEL_TEXT_ADDRESS (UINT64_C(1) << 32)
#define KERNEL_TEXT_SYMBOL "_stext"
