#include "cli/doctor/findings.h"

#include <stdarg.h>
#include <stdio.h>

struct findings findings_start(const struct screen *screen, bool as_json)
{
    struct findings findings = {screen};
    if (as_json) {
        findings.json = json_start(screen->sink);
        json_open(&findings.json, "findings", '[');
    }
    return findings;
}

void findings_add(struct findings *findings, enum verdict verdict, const char *code,
                  const char *format, ...)
{
    static const char *const verdicts[] = {"ok", "note", "problem"};
    static const enum tone tones[] = {TONE_PLAIN, TONE_WARNING, TONE_ALARM};
    char message[2 * PATH_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    findings->problems += verdict == VERDICT_PROBLEM;
    if (!findings->json.sink) {
        screen_say(findings->screen, tones[verdict], "%s: %s", verdicts[verdict], message);
        return;
    }
    json_open(&findings->json, NULL, '{');
    json_string(&findings->json, "verdict", verdicts[verdict]);
    json_string(&findings->json, "code", code);
    json_string(&findings->json, "message", message);
    json_close(&findings->json, '}');
}

bool findings_finish(struct findings *findings)
{
    if (findings->json.sink) {
        json_close(&findings->json, ']');
        json_number(&findings->json, "problems", findings->problems);
        json_finish(&findings->json);
    }
    return !findings->problems;
}
