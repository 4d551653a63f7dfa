#include "server/hosts/targets.h"

#include "query/table.h"
#include "server/hosts/missing.h"

struct search {
    const struct request *request;
    const struct peer *peer;
    bool is_found[REQUEST_MAX_TARGETS];
};

bool targets_cover_ended(const struct request *request)
{
    return !request->query->control && (request->target_count || request->ended ||
                                        !request->detail || request_has_window(request));
}

bool targets_include(const struct request *request, uint64_t pid, const char *name)
{
    for (uint32_t i = 0; i < request->target_count; i++) {
        if (request_target_names(request->targets[i], pid, name))
            return true;
    }
    return !request->target_count;
}

bool targets_fail(struct failure *failure, const char *target)
{
    if (request_target_kind(target) == TARGET_PID)
        return fail(failure, "no_such_target",
                    "no process with pid %.100s is attached. `ringprof ps` lists those that are, "
                    "and `ringprof doctor %.100s` says why this one is not. `ringprof attach "
                    "%.100s` samples any process as it is.",
                    target, target, target);
    return fail(failure, "no_such_target",
                "no process is named \"%.100s\". `ringprof ps` lists the names; a snapshot file "
                "needs a / or the ending .ringprof. `ringprof attach` samples any running process "
                "as it is.",
                target);
}

/* A pid means the latest process that had it, so with `once_per_pid` it matches only if nothing
 * has matched it yet. */
static bool is_meant(struct search *search, const struct identity *identity, bool once_per_pid)
{
    bool is_named = false;
    if (!peer_may_see(search->peer, identity->uid))
        return false;
    for (uint32_t i = 0; i < search->request->target_count; i++) {
        const char *target = search->request->targets[i];
        bool matches =
            request_target_names(target, (uint64_t)identity->pid, identity->name) &&
            !(once_per_pid && search->is_found[i] && request_target_kind(target) == TARGET_PID);
        search->is_found[i] |= matches;
        is_named |= matches;
    }
    return is_named || !search->request->target_count;
}

static bool select_hosts(struct search *search, struct selection *selection,
                         struct failure *failure)
{
    const struct request *request = search->request;
    LIST_EACH (struct host, host, &hosts) {
        bool is_gone = host->phase == HOST_ENDING && request->query->control;
        if (host->phase == HOST_CONNECTED || host->is_superseded || is_gone ||
            !is_meant(search, &host->identity, false))
            continue;
        if (host->is_refused && (request->detail || request->query->control)) {
            if (!request->target_count)
                continue;
            return fail(failure, "unsupported_version",
                        "pid %ld has version %s of the library, which this daemon, "
                        "version " RINGPROF_RELEASE ", cannot read. Upgrade the older one.",
                        (long)host->identity.pid, host->release);
        }
        if (!array_push(&selection->hosts, host))
            return fail_to_answer(failure, -ENOMEM);
    }
    for (uint32_t i = 0; i < missing_hosts.count && !request->query->control; i++) {
        if (!is_meant(search, &missing_hosts.at[i].identity, false))
            continue;
        if (!array_push(&selection->absent, &missing_hosts.at[i].identity))
            return fail_to_answer(failure, -ENOMEM);
    }
    return true;
}

static bool select_ended(struct search *search, struct selection *selection,
                         struct failure *failure)
{
    for (struct list_link *link = exited_list.last; link; link = link->previous) {
        struct exited *entry = LIST_ITEM(link, struct exited);
        if ((entry->is_restored && search->request->query->skips_restored) ||
            !is_meant(search, &entry->identity, true))
            continue;
        if (!array_push(&selection->ended, entry))
            return fail_to_answer(failure, -ENOMEM);
    }
    return true;
}

static bool is_near(const char *target, const struct identity *identity, const struct peer *peer)
{
    return peer_may_see(peer, identity->uid) &&
           (request_target_names(target, (uint64_t)identity->pid, identity->name) ||
            (request_target_kind(target) != TARGET_PID && strcasecmp(target, identity->name) == 0));
}

static bool explain_absence(const char *target, const struct peer *peer, struct failure *failure)
{
    const struct identity *near = NULL;
    LIST_EACH (struct exited, entry, &exited_list)
        near = is_near(target, &entry->identity, peer) ? &entry->identity : near;
    LIST_EACH (struct host, host, &hosts)
        near = host->phase != HOST_CONNECTED && is_near(target, &host->identity, peer)
                   ? &host->identity
                   : near;
    if (!near)
        return targets_fail(failure, target);
    if (request_target_names(target, (uint64_t)near->pid, near->name))
        return fail(failure, "no_such_target", "%.100s has ended, so it cannot be changed.",
                    target);
    return fail(failure, "no_such_target", "no process is named \"%.100s\". Did you mean \"%s\"?",
                target, near->name);
}

bool targets_select(const struct request *request, const struct peer *peer,
                    struct selection *selection, struct failure *failure)
{
    struct search search = {request, peer};
    *selection = (struct selection){0};
    for (uint32_t i = 0; i < request->target_count; i++) {
        if (request_target_kind(request->targets[i]) == TARGET_FILE)
            return fail(failure, "bad_request",
                        "\"%.100s\" is a file, and the daemon opens none. Give a pid or a name, "
                        "or read the file with the `ringprof` command.",
                        request->targets[i]);
    }
    if (!select_hosts(&search, selection, failure) ||
        (targets_cover_ended(request) && !select_ended(&search, selection, failure)))
        return false;
    /* The history may know one that we do not. */
    for (uint32_t i = 0; i < request->target_count && !request_has_window(request); i++) {
        if (search.is_found[i])
            continue;
        selection->unknown_target = request->query->control ? NULL : request->targets[i];
        return explain_absence(request->targets[i], peer, failure);
    }
    return true;
}

void targets_free(struct selection *selection)
{
    free(selection->hosts.at);
    free(selection->ended.at);
    free(selection->absent.at);
}
