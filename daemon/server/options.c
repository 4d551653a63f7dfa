#include "server/options.h"

#include "core/format/parse_value.h"
#include "server/hosts/history_recorder.h"
#include "server/net/peer.h"
#include "text/time_text.h"
#include "util/log.h"

#include <getopt.h>
#include <grp.h>
#include <stdio.h>

#define SHORTEST_STEP_MS 100
#define LONGEST_STEP_MS 60000

static const char usage[] =
    "Usage: ringprofd [OPTIONS]\n"
    "\n"
    "Serves live statistics of the programs that link libringprof, and keeps their\n"
    "history and the last moments of those that die. It runs in the foreground.\n"
    "\n"
    "Options:\n"
    "  --state-dir DIR      where files go; $XDG_STATE_HOME/ringprof by default\n"
    "  --http ADDRESS:PORT  serve the page, /metrics and pprof; a bare port is on loopback\n"
    "  --group GROUP        let this group's members see every user's processes\n"
    "  --history-size SIZE  the most that the history takes on disk; 1G, or 0 for none\n"
    "  --history-step TIME  the length of its shortest windows; 10s\n"
    "  --help, --version\n"
    "\n"
    "The sockets are in $RINGPROF_DIR, or else /run/ringprof, or else\n"
    "/tmp/ringprof-$UID. SIGUSR2 writes a snapshot of every process; SIGTERM stops.\n"
    "\n"
    "Example:\n"
    "  ringprofd --state-dir /var/lib/ringprof --group adm\n";

static bool trust_group(const char *name)
{
    char *end;
    const struct group *group = getgrnam(name);
    unsigned long number = strtoul(name, &end, 10);
    if (!group && (*end || name[0] < '0' || name[0] > '9' || number >= UINT32_MAX)) {
        log_line("there is no group \"%s\". Give --group a group's name or number.", name);
        return false;
    }
    peer_trust_group(group ? group->gr_gid : (gid_t)number);
    return true;
}

static bool read_size(const char *text, uint64_t *bytes)
{
    bool is_on = true;
    *bytes = 0;
    if ((parse_switch(text, &is_on) && !is_on) || parse_bytes(text, bytes))
        return true;
    log_line("cannot read the size \"%s\". Give --history-size one such as 500M, or 0.", text);
    return false;
}

static bool read_step(const char *text, uint64_t *ms)
{
    uint64_t ns = 0;
    time_parse_duration(text, &ns);
    *ms = ns / NS_PER_MS;
    if (*ms >= SHORTEST_STEP_MS && *ms <= LONGEST_STEP_MS)
        return true;
    log_line("cannot use the step \"%s\". Give --history-step a time from 100ms to 1m.", text);
    return false;
}

static bool take(int letter, const char *value, struct options *options)
{
    switch (letter) {
    case 'g':
        return trust_group(value);
    case 'p':
        return (options->serves_http = port_read(value, &options->http));
    case 'z':
        return read_size(value, &options->history_bytes);
    case 't':
        return read_step(value, &options->history_step_ms);
    default:
        options->state_dir = value;
        return true;
    }
}

int options_read(int count, char **arguments, struct options *options)
{
    static const struct option known[] = {{"state-dir", required_argument, NULL, 's'},
                                          {"http", required_argument, NULL, 'p'},
                                          {"group", required_argument, NULL, 'g'},
                                          {"history-size", required_argument, NULL, 'z'},
                                          {"history-step", required_argument, NULL, 't'},
                                          {"help", no_argument, NULL, 'h'},
                                          {"version", no_argument, NULL, 'V'},
                                          {NULL}};
    *options = (struct options){NULL, RECORDER_STEP_MS, RECORDER_CAP_BYTES};
    for (int letter; (letter = getopt_long(count, arguments, ":hV", known, NULL)) != -1;) {
        if (letter == 'h' || letter == 'V')
            return fputs(letter == 'h' ? usage : "ringprofd " RINGPROF_RELEASE "\n", stdout) < 0;
        if (letter == '?' || letter == ':') {
            log_line(letter == '?' ? "unknown option \"%s\". `ringprofd --help` lists them."
                                   : "%s needs a value. See `ringprofd --help`.",
                     arguments[optind - 1]);
            return STATUS_USAGE;
        }
        if (!take(letter, optarg, options))
            return STATUS_USAGE;
    }
    if (optind == count)
        return STATUS_RUN;
    log_line("unexpected argument \"%s\". Queries go to `ringprof`; see `ringprofd --help`.",
             arguments[optind]);
    return STATUS_USAGE;
}
