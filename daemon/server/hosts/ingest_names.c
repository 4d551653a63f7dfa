#include "server/hosts/ingest_names.h"

#include "server/hosts/worker_task.h"
#include "symbolize/symbolizer.h"

#include <pthread.h>
#include <unistd.h>

#define PATIENCE_MS 10000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t one_is_free = PTHREAD_COND_INITIALIZER;
static uint64_t uses;

/* More than there are workers, so one is always free. */
static struct user_symbolizer {
    struct symbolizer symbolizer;
    uid_t user;
    uint64_t last_use; /* 0 if it has no user */
    bool is_busy;
} all[TASK_WORKERS + 10];

/* The user's own, or else the one that has rested longest. */
static struct user_symbolizer *choose(uid_t user)
{
    struct user_symbolizer *oldest = NULL;
    for (struct user_symbolizer *at = all; at < all + COUNT_OF(all); at++) {
        if (at->last_use && at->user == user)
            return at;
        if (!at->is_busy && (!oldest || at->last_use < oldest->last_use))
            oldest = at;
    }
    return oldest;
}

/* A service user cannot become the host's. Its own files are every user's profiles, so the child
 * then gets only what it is handed. */
static struct symbolizer symbolizer_for(const struct identity *host)
{
    bool is_root = geteuid() == 0;
    enum child_rights rights = is_root && !host->uid               ? CHILD_READS_ALL
                               : is_root || geteuid() == host->uid ? CHILD_READS_AS_USER
                                                                   : CHILD_OPENS_NOTHING;
    return (struct symbolizer){is_root ? host->uid : geteuid(), host->gid, rights, PATIENCE_MS};
}

static struct user_symbolizer *take(const struct identity *host)
{
    struct user_symbolizer *chosen;
    pthread_mutex_lock(&lock);
    while (!(chosen = choose(host->uid)) || chosen->is_busy)
        pthread_cond_wait(&one_is_free, &lock);
    bool is_new = !chosen->last_use || chosen->user != host->uid;
    chosen->user = host->uid;
    chosen->last_use = ++uses;
    chosen->is_busy = true;
    pthread_mutex_unlock(&lock);
    if (is_new) {
        symbolizer_stop(&chosen->symbolizer);
        chosen->symbolizer = symbolizer_for(host);
    }
    return chosen;
}

static void give_back(struct user_symbolizer *chosen)
{
    pthread_mutex_lock(&lock);
    chosen->is_busy = false;
    pthread_cond_broadcast(&one_is_free);
    pthread_mutex_unlock(&lock);
}

static int open_module(void *modules, enum child_message what, const char *identity)
{
    return what == CHILD_DEBUG_FILE ? -1 : module_list_open(modules, identity);
}

void ingest_names_add(struct ingest *ingest, const struct module_list *modules)
{
    if (!ingest->snapshot || !ingest->has_addresses)
        return;
    struct ingest named = {ingest->identity};
    named.identity.state = (enum process_state)ingest->info.state;
    struct user_symbolizer *chosen = take(&ingest->identity);
    int file = symbolizer_run(
        &chosen->symbolizer, ingest->snapshot,
        (struct module_source){open_module, (void *)modules,
                               ingest->identity.state < PROCESS_EXITED ? ingest->identity.pid : 0});
    give_back(chosen);
    if (file < 0)
        return;
    if (ingest_answer(&named, file) == 0) {
        blob_drop(ingest->snapshot);
        ingest->snapshot = named.snapshot;
    }
    close(file);
}

void ingest_names_stop(void)
{
    for (size_t i = 0; i < COUNT_OF(all); i++)
        symbolizer_stop(&all[i].symbolizer);
}
