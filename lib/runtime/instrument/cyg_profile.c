#include "runtime/instrument/cyg_profile.h"

#include "runtime/instrument/shadow_stack.h"
#include "runtime/process/os.h"
#include "runtime/process/session.h"
#include "runtime/process/settings.h"
#include "runtime/record/module_names.h"

#define MAX_PROBES 16
#define LARGEST_FRAME_WORDS (MIB / sizeof(uintptr_t))

#define FRAME_BY_POINTER (UINT64_MAX - 1)
#define FRAME_UNKNOWN UINT64_MAX

/* Weak, so that a program's own hooks win. */
#define HOOK __attribute__((visibility("default"), weak))

/* One for each call site of a hook. `meaning` is a module's version << 32 | a name, or 0. */
static struct known {
    uintptr_t fingerprint;
    uint64_t meaning;
    uint64_t frame_words; /* from the stack pointer past the return address; 0 at first */
} * table;
static uint32_t table_mask;

void cyg_profile_prepare(void)
{
    uint32_t capacity = UINT32_C(1) << (31 - __builtin_clz(settings.memory_bytes / (2 * KIB)));
    if (table)
        return;
    table = pages_map(capacity * sizeof *table);
    table_mask = capacity - 1;
}

static struct known *find(uintptr_t fingerprint)
{
    for (uint64_t i = 0; table && i < MAX_PROBES; i++) {
        struct known *known =
            &table[((fingerprint * UINT64_C(0x9e3779b97f4a7c15) >> 40) + i) & table_mask];
        uintptr_t seen = load_relaxed(&known->fingerprint);
        if (seen == fingerprint ||
            (!seen && swap_if_relaxed(&known->fingerprint, &seen, fingerprint)))
            return known;
    }
    return NULL;
}

/* A plugin may have been unloaded since, and another loaded at its address. */
static uint32_t name_of(struct known *known, uintptr_t function)
{
    /* order(meaning): acquire, so the name's entry is whole. */
    uint64_t meaning = load_acquire(&known->meaning);
    uint32_t version = (uint32_t)(meaning >> 32);
    if (likely(meaning && (!version || version == module_version(function))))
        return (uint32_t)meaning;
    uint32_t name = module_function_name(function, &version);
    store_relaxed(&known->frame_words, 0);
    store_release(&known->meaning, name ? (uint64_t)version << 32 | name : 0); /* order(meaning) */
    return name;
}

#if defined(__x86_64__)

/* Gives what `frame_words` is to hold. A frame whose size changes always has a frame pointer, and
 * `pointed` is where the frame ends if this one has. */
__attribute__((noinline, no_sanitize("address", "thread"))) static uint64_t
measure_frame(struct function_call call, uintptr_t pointed)
{
    const uintptr_t *words = (const uintptr_t *)call.stack;
    for (size_t i = 0; i < LARGEST_FRAME_WORDS && os_may_read(words + i, words + i - 1); i++) {
        if (words[i] != call.call_site)
            continue;
        uintptr_t frame = shadow_stack_confirm_frame(call, (uintptr_t)&words[i + 1]);
        return frame == pointed ? FRAME_BY_POINTER : (frame - call.stack) / sizeof *words;
    }
    return shadow_stack_has_frame(call, pointed) ? FRAME_BY_POINTER : FRAME_UNKNOWN;
}

/* Finds the function's return address. The stack pointer alone will not do: after an exception, a
 * sibling with a larger frame would seem to be inside the call that threw. What has been measured
 * is checked only where that cannot fault, on the page that we are running on. */
__attribute__((no_sanitize("address", "thread"))) static uintptr_t
frame_of(struct known *known, struct function_call call, const uintptr_t *hook_frame)
{
    uintptr_t pointed = hook_frame[0] + 2 * sizeof(uintptr_t), ours = call.stack - sizeof ours;
    uint64_t count = load_relaxed(&known->frame_words);
    for (bool is_fresh = false; count != FRAME_UNKNOWN; is_fresh = true) {
        uintptr_t frame = count == FRAME_BY_POINTER ? pointed : call.stack + count * sizeof frame;
        uintptr_t slot = frame - sizeof slot;
        if (is_fresh || (frame > call.stack && frame % sizeof frame == 0 &&
                         ((slot ^ ours) >= 4 * KIB || *(const uintptr_t *)slot == call.call_site)))
            return frame;
        count = measure_frame(call, pointed);
        store_relaxed(&known->frame_words, count);
    }
    return 0;
}

#else

__attribute__((no_sanitize("address", "thread"))) static uintptr_t
frame_of(struct known *known, struct function_call call, const uintptr_t *hook_frame)
{
    (void)known;
    (void)call;
    return hook_frame[0];
}

#endif

/* NOLINTBEGIN(bugprone-reserved-identifier) */
HOOK void __cyg_profile_func_enter(void *function, void *call_site)
{
    struct function_call call = {(uintptr_t)function, (uintptr_t)call_site,
                                 (uintptr_t)__builtin_dwarf_cfa()};
    if (!session_is_running(session_get()))
        return;
    uintptr_t fingerprint = (uintptr_t)__builtin_return_address(0);
    struct known unkept = {0}, *known = find(fingerprint);
    known = known ? known : &unkept;
    uint32_t name = name_of(known, call.function);
    shadow_stack_enter(name, call, frame_of(known, call, __builtin_frame_address(0)), fingerprint);
}

/* The compiler may make this a tail call. */
HOOK void __cyg_profile_func_exit(void *function, void *call_site)
{
    shadow_stack_exit((struct function_call){(uintptr_t)function, (uintptr_t)call_site,
                                             (uintptr_t)__builtin_dwarf_cfa()},
                      __builtin_return_address(0) == call_site);
}
/* NOLINTEND(bugprone-reserved-identifier) */
