#include "export/html.h"

#include "core/util/clock.h"
#include "core/util/print.h"
#include "export/formats.h"
#include "export/page_file.h"

#include <stdio.h>
#include <sys/random.h>

/* From daemon/web. */
extern const char web_body[], web_style[], web_script[];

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
        error = page_file_put_json(profile, request, &json);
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
    return put_page(sink, policy, profile, request);
}
