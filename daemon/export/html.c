#include "export/html.h"

#include "core/util/clock.h"
#include "core/util/print.h"
#include "export/formats.h"
#include "profile/flame_tree.h"
#include "request/baseline.h"
#include "text/heading.h"

#include <stdio.h>
#include <sys/random.h>

#define MOST_ROWS 2000
#define MOST_CALLS 200
#define MOST_PATHS 200000

/* From daemon/web. */
extern const char web_body[], web_style[], web_script[];

static bool wants(const struct request *request, const char *part)
{
    size_t length = strlen(part);
    for (const char *at = request->page.parts; at && *at; at += strspn(at, ",")) {
        if (strcspn(at, ",") == length && strncmp(at, part, length) == 0)
            return true;
        at += strcspn(at, ",");
    }
    return !request->page.parts;
}

bool page_wants_calls(const struct request *request)
{
    return wants(request, "slow") || wants(request, "now") || wants(request, "recent");
}

static int compare_names(const struct path *a, const struct path *b, const void *scopes)
{
    return name_table_compare(scopes, a->scope, b->scope);
}

/* Five numbers for each path, depth first and by name: depth, name, total, self and calls. */
static int put_flame(struct json *json, const char *key, struct profile *profile,
                     struct flame_tree_choice choice)
{
    struct paths stacks;
    int error = flame_tree_make(&stacks, profile, choice);
    error =
        error ? error : flame_tree_fold(&stacks, choice, &profile->names, MOST_PATHS, UINT64_MAX);
    error = error || paths_sort(&stacks, compare_names, &profile->names) ? error : -ENOMEM;
    json_open(json, key, '[');
    for (uint32_t index = 0; !error && (index = flame_tree_next(&stacks, index)) != NONE;) {
        const struct path *path = &stacks.list.at[index];
        const uint64_t numbers[] = {path->depth, path->scope, path->stats.total_ns,
                                    path->stats.self_ns, path->stats.calls};
        for (size_t i = 0; i < COUNT_OF(numbers) && path->stats.total_ns; i++)
            json_number(json, NULL, numbers[i]);
    }
    json_close(json, ']');
    paths_free(&stacks);
    return error;
}

/* The keys are `scopes`, `samples` for the first kind and `samples_NAME` for the others; each also
 * with `_by_thread`. */
static int put_flames(struct json *json, struct profile *profile, const struct request *request)
{
    int error = 0;
    bool has_any = false;
    for (uint32_t i = 0; !error && (i < 2 || sample_kinds[i / 2 - 1].name); i++) {
        struct flame_tree_choice choice = {i >= 2, i % 2, request->page.idle,
                                           i < 2 ? 0 : i / 2 - 1};
        char key[64];
        snprintf(key, sizeof key, "%s%s%s",
                 i < 2   ? "scopes"
                 : i < 4 ? "samples"
                         : "samples_",
                 i < 4 ? "" : sample_kinds[choice.sample_kind].name,
                 choice.threads ? "_by_thread" : "");
        has_any |= wants(request, key);
        error = wants(request, key) ? put_flame(json, key, profile, choice) : 0;
    }
    json_open(json, "sample_kinds", '[');
    for (uint32_t kind = 0; sample_kinds[kind].name; kind++) {
        if (!sample_kinds[kind].pprof_route)
            continue;
        json_open(json, NULL, '{');
        json_string(json, "name", sample_kinds[kind].name);
        json_string(json, "unit",
                    sample_kinds[kind].is_shown_as_count ? "samples"
                                                         : sample_kind_unit(kind, false));
        json_close(json, '}');
    }
    json_close(json, ']');
    json_open(json, "names", '[');
    for (uint32_t i = 0; has_any && i < profile->names.list.count; i++)
        json_text(json, NULL, profile->names.list.at[i].text, profile->names.list.at[i].length);
    json_close(json, ']');
    return error;
}

/* Three numbers for each bucket: its lowest time, its width and its calls. */
static int put_histograms(struct json *json, const struct profile *profile, const char *name)
{
    struct stats *sums = paths_sum(&profile->merged, profile->names.list.count);
    json_open(json, "histograms", '[');
    for (uint32_t i = 0, count = 0; sums && i < profile->names.list.count && count < MOST_ROWS;
         i++) {
        const struct name_entry *scope = &profile->names.list.at[i];
        if (!sums[i].bucket_count || (name && !name_table_is_spelled(scope, name)))
            continue;
        json_open(json, NULL, '{');
        json_text(json, "name", scope->text, scope->length);
        json_string(json, "kind", name_table_kind(&profile->names, i));
        json_open(json, "buckets", '[');
        for (const struct bucket *at = sums[i].buckets; at < sums[i].buckets + sums[i].bucket_count;
             at++) {
            json_number(json, NULL, histogram_lowest_ns(at->index));
            json_number(json, NULL, UINT64_C(1) << histogram_shift(at->index));
            json_number(json, NULL, at->count);
        }
        json_close(json, ']');
        json_close(json, '}');
        count++;
    }
    json_close(json, ']');
    paths_free_sums(sums, profile->names.list.count);
    return sums ? 0 : -ENOMEM;
}

/* The range that `diff` would compare this one with. */
static void put_baseline(struct json *json, struct interval covered, struct interval asked)
{
    struct interval base = baseline_before(asked.from_unix_ns ? asked : covered, covered.to_unix_ns,
                                           covered.from_unix_ns);
    json_time(json, "base_from", base.from_unix_ns);
    json_time(json, "base_to", base.to_unix_ns);
}

int page_put_json(struct profile *profile, const struct request *request, struct json *json)
{
    static const struct {
        const char *name;
        json_view *put;
        uint64_t limit;
    } views[] = {{"ps", ps_put_json, MOST_ROWS},
                 {"report", report_put_json, MOST_ROWS},
                 {"slow", slow_put_json, MOST_CALLS},
                 {"now", now_put_json, MOST_CALLS},
                 {"recent", recent_put_json, 20}};
    uint64_t answer_cpu_ns = 0;
    int error = 0;
    for (uint32_t i = 0; i < profile->processes.count; i++)
        answer_cpu_ns = max_u64(answer_cpu_ns, profile->processes.at[i].answer_cpu_ns);
    json_number(json, "answer_cpu_ns", answer_cpu_ns);
    if (request_has_window(request))
        put_baseline(json, profile_interval(profile), request->window);
    for (size_t i = 0; i < COUNT_OF(views) && !error; i++) {
        if (i && !wants(request, views[i].name))
            continue;
        json_open(json, views[i].name, '{');
        error = views[i].put(
            profile, &(struct request){.match = i ? request->match : NULL, .limit = views[i].limit},
            json);
        json_close(json, '}');
    }
    if (!error && wants(request, "histograms"))
        error = put_histograms(json, profile, request->page.name);
    return error ? error : put_flames(json, profile, request);
}

static int put_page(struct sink *sink, char policy[PAGE_POLICY_BYTES], struct profile *profile,
                    const struct request *request)
{
    uint64_t random[2] = {clock_ns(CLOCK_REALTIME)};
    char nonce[33] = "";
    int error = getrandom(random, sizeof random, 0) == sizeof random ? 0 : -errno;
    print_hex(nonce + print_hex(nonce, random[0], 16), random[1], 16);
    snprintf(policy, PAGE_POLICY_BYTES,
             "default-src 'none'; script-src 'nonce-%s'; style-src 'nonce-%s'; img-src data:; "
             "connect-src %s; base-uri 'none'; form-action 'none'",
             nonce, nonce, profile ? "'none'" : "'self'");
    sink_printf(
        sink,
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
        "<meta http-equiv=\"Content-Security-Policy\" content=\"%s\">\n<style nonce=\"%s\">\n",
        policy, nonce);
    sink_puts(sink, web_style);
    sink_puts(sink, "</style>\n");
    sink_puts(sink, web_body);
    if (profile && !error) {
        sink_puts(sink, "<script type=\"application/json\" id=\"data\">");
        struct json json = json_start(sink);
        json.is_in_html = true;
        heading_put_window_json(&json, profile);
        error = page_put_json(profile, request, &json);
        json_finish(&json);
        sink_puts(sink, "</script>\n");
    }
    sink_printf(sink, "<script nonce=\"%s\">\n", nonce);
    sink_puts(sink, web_script);
    sink_puts(sink, "</script>\n</body>\n</html>\n");
    return error ? error : sink->error;
}

int page_put_live(struct sink *sink, char policy[PAGE_POLICY_BYTES])
{
    return put_page(sink, policy, NULL, NULL);
}

int page_put_html(struct profile *profile, const struct request *request, struct sink *sink)
{
    char policy[PAGE_POLICY_BYTES];
    return put_page(sink, policy, profile, &(struct request){.page.idle = request->export.idle});
}
