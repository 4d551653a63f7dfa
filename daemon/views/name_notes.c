#include "views/name_notes.h"

#include "core/util/glob.h"
#include "symbolize/debug_info.h"

#include <stdio.h>

/* A note is given if it is about more than this part of the samples. */
#define LEAST_PART 5

enum note {
    NOTE_NONE,
    NOTE_STRIPPED,
    NOTE_NO_FILE,
    NOTE_FROM_MEMORY,
    NOTE_GO_NAMES,
    NOTE_NO_PERF_MAP,
    NOTE_NOT_IN_PERF_MAP,
    NOTE_NO_LINES,
    NOTE_GO_LINES,
    NOTE_JIT_LINES,
    NOTE_ZSTD,
    NOTE_DEBUG_PART,
    NOTES
};
_Static_assert(NOTES == NAME_NOTES, "each has a weight");

static const char *const texts[NOTES] = {
    [NOTE_STRIPPED] = "A function of a stripped file is shown by its address. Install the file's "
                      "debug symbols, or let RINGPROF_DEBUGINFOD=on fetch them.",
    [NOTE_NO_FILE] = "Some functions are shown by their addresses, since their file has been "
                     "replaced or removed, is on another machine, or may not be read. While the "
                     "process runs, `ringprof attach` as root can read it.",
    [NOTE_FROM_MEMORY] = "A file has been replaced, or may not be read, so only its exported "
                         "functions have names, and none has lines. Root can read the file that "
                         "the process still has: run `ringprof attach` with sudo.",
    [NOTE_GO_NAMES] = "This Go program is stripped, and its runtime's table of functions cannot be "
                      "used. Build it without -ldflags=-s, and do not strip it.",
    [NOTE_NO_PERF_MAP] = "Code that a JIT has made, [anonymous], has no names unless the process "
                         "lists them in /tmp/perf-PID.map.",
    [NOTE_NOT_IN_PERF_MAP] = "Some code that a JIT has made, [anonymous], is not in the last GiB "
                             "of /tmp/perf-PID.map, so it has no names.",
    [NOTE_NO_LINES] = "Lines need debug information. Build with -g, or install the debug symbols.",
    [NOTE_GO_LINES] = "This Go program has no debug information, which lines need. Build it "
                      "without -ldflags=-s or -w, and do not strip it.",
    [NOTE_JIT_LINES] = "Code that a JIT has made has no lines, since a perf map holds only names.",
    [NOTE_ZSTD] =
        "Debug information that is compressed with zstd gives no lines with this libdw. "
        "Link with -gz=zlib, or run `objcopy --compress-debug-sections=zlib` on the file.",
    [NOTE_DEBUG_PART] = "Inlined functions count as their callers, since a .dwo file or dwz's "
                        "shared file is missing, is of another build, or may not be read. Put it "
                        "where the build left it. A daemon of another user reads no .dwo files.",
};

static enum note note_for(const struct profile *profile, const struct sample_node *node,
                          bool is_by_line)
{
    const char *module = profile->names.list.at[node->detail].text;
    bool is_jit = strcmp(module, MODULE_ANONYMOUS) == 0;
    if (node->type != SAMPLE_NODE_FRAME || node->is_remainder || node->detail < NAME_FIRST_FREE ||
        strcmp(module, MODULE_VDSO) == 0 || (node->has_symbol && !is_by_line))
        return NOTE_NONE;
    if (is_jit)
        return node->has_symbol                      ? NOTE_JIT_LINES
               : node->lack == LACK_LINE_IN_PERF_MAP ? NOTE_NOT_IN_PERF_MAP
                                                     : NOTE_NO_PERF_MAP;
    if (node->line)
        return node->lack == LACK_DEBUG_PART ? NOTE_DEBUG_PART : NOTE_NONE;
    switch (node->lack) {
    case LACK_FILE:
        return NOTE_NO_FILE;
    case LACK_SECTIONS:
        return NOTE_FROM_MEMORY;
    case LACK_GO_DEBUG_INFO:
        return node->has_symbol ? NOTE_GO_LINES : NOTE_GO_NAMES;
    case LACK_ZSTD:
        return NOTE_ZSTD;
    default:
        return node->has_symbol ? NOTE_NO_LINES : NOTE_STRIPPED;
    }
}

void name_notes_add(struct name_notes *notes, const struct profile *profile,
                    const struct sample_node *node, bool is_by_line)
{
    if (node->type != SAMPLE_NODE_FRAME || node->is_remainder || !debug_info_is_possible())
        return;
    notes->all += samples_weight(node);
    notes->weights[note_for(profile, node, is_by_line)] += samples_weight(node);
}

static bool is_due(const struct name_notes *notes, enum note note)
{
    return note != NOTE_NONE && notes->weights[note] > notes->all / LEAST_PART;
}

bool name_notes_exist(const struct name_notes *notes)
{
    for (enum note note = 0; note < NOTES; note++) {
        if (is_due(notes, note))
            return true;
    }
    return false;
}

/* By the name of a process, or of a module. */
static bool runs(const struct profile *profile, const char *program, const char *library)
{
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        const char *name = profile->processes.at[i].name;
        if (glob_matches(program, name, strlen(name)))
            return true;
    }
    for (uint32_t i = 0; i < profile->samples.nodes.count; i++) {
        const struct sample_node *node = &profile->samples.nodes.at[i];
        const struct name_entry *module =
            node->type == SAMPLE_NODE_FRAME ? &profile->names.list.at[node->detail] : NULL;
        if (module && (glob_matches(program, module->text, module->length) ||
                       glob_matches(library, module->text, module->length)))
            return true;
    }
    return false;
}

static const char *how_to_list(const struct profile *profile, bool has_map)
{
    if (runs(profile, "java", "libjvm.so"))
        return " Java 17 and later write that file on `jcmd PID Compiler.perfmap`, with the code "
               "that they have then, or at their exit with -XX:+UnlockDiagnosticVMOptions "
               "-XX:+DumpPerfMapAtExit. Whole stacks need -XX:+PreserveFramePointer.";
    if (runs(profile, "node", "libnode.so*"))
        return " Start node with --perf-basic-prof.";
    return has_map ? "" : " Most runtimes have a switch for that, which they offer for perf.";
}

struct note_text {
    char text[1024];
};

static struct note_text note_in_words(const struct profile *profile, enum note note)
{
    struct note_text words;
    snprintf(words.text, sizeof words.text, "%s%s", texts[note],
             note == NOTE_NO_PERF_MAP || note == NOTE_NOT_IN_PERF_MAP
                 ? how_to_list(profile, note == NOTE_NOT_IN_PERF_MAP)
                 : "");
    return words;
}

void name_notes_put_text(const struct name_notes *notes, const struct profile *profile,
                         const struct screen *screen)
{
    for (enum note note = 0; note < NOTES; note++) {
        if (is_due(notes, note))
            screen_say(screen, TONE_WARNING, "%s", note_in_words(profile, note).text);
    }
}

void name_notes_put_json(struct json *json, const char *key, const struct profile *profile,
                         uint32_t sample_kind, bool is_by_line)
{
    struct name_notes notes = {0};
    for (uint32_t i = 0; i < profile->samples.nodes.count; i++) {
        const struct sample_node *node = &profile->samples.nodes.at[i];
        if (node->kind == sample_kind && node->samples)
            name_notes_add(&notes, profile, node, is_by_line);
    }
    json_open(json, key, '[');
    for (enum note note = 0; note < NOTES; note++) {
        if (is_due(&notes, note))
            json_string(json, NULL, note_in_words(profile, note).text);
    }
    json_close(json, ']');
}
