#include "server/hosts/module_store.h"

#include "core/format/limits.h"
#include "server/net/listener.h"
#include "util/list.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define MOST_MODULES 2048
/* They get this part of the descriptors, and one user half of that. */
#define DESCRIPTORS_PART 8
#define ASK_AGAIN_MS 100

struct stored_module {
    struct list_link link;
    uid_t uid;
    char identity[IDENTITY_BYTES];
    int fd; /* never changes once it has come */
    uint32_t holders;
    uint64_t asked_ms;
};

static struct list modules;

static struct stored_module *find_or_make(uid_t uid, const char *identity)
{
    uint64_t room = min_u64(MOST_MODULES, listener_descriptor_budget() / DESCRIPTORS_PART);
    uint64_t count = 0, theirs = 0;
    LIST_EACH (struct stored_module, module, &modules) {
        if (module->uid == uid && strcmp(module->identity, identity) == 0)
            return module;
        count++;
        theirs += module->uid == uid;
    }
    struct stored_module *module =
        count < room && theirs < room / 2 ? malloc(sizeof *module) : NULL;
    if (module) {
        *module = (struct stored_module){.uid = uid, .fd = -1};
        snprintf(module->identity, sizeof module->identity, "%s", identity);
        list_append(&modules, &module->link);
    }
    return module;
}

static void release(struct stored_module *module)
{
    if (--module->holders)
        return;
    if (module->fd >= 0)
        close(module->fd);
    list_remove(&modules, &module->link);
    free(module);
}

static bool hold(struct module_list *list, struct stored_module *module)
{
    module->holders++;
    bool is_held = array_push(&list->held, module);
    if (!is_held)
        release(module);
    return is_held;
}

static struct stored_module *find_in(const struct module_list *list, const char *identity)
{
    for (uint32_t i = 0; i < list->held.count; i++) {
        if (strcmp(list->held.at[i]->identity, identity) == 0)
            return list->held.at[i];
    }
    return NULL;
}

bool module_store_add(struct module_list *list, uid_t uid, const char *untrusted_identity,
                      int untrusted_fd)
{
    struct stored_module *module = find_in(list, untrusted_identity);
    if (!module && strlen(untrusted_identity) < IDENTITY_BYTES &&
        (module = find_or_make(uid, untrusted_identity)) && !hold(list, module))
        module = NULL;
    /* A socket could be the host's own connection, which would then never close. */
    if (module && module->fd < 0 && untrusted_fd >= 0 &&
        getsockopt(untrusted_fd, SOL_SOCKET, SO_TYPE, &(int){0}, &(socklen_t){sizeof(int)}) != 0)
        module->fd = untrusted_fd;
    else if (untrusted_fd >= 0)
        close(untrusted_fd);
    uint64_t now_ms = uv_now(uv_default_loop());
    if (!module || module->fd >= 0 ||
        (module->asked_ms && now_ms < module->asked_ms + ASK_AGAIN_MS))
        return false;
    module->asked_ms = now_ms;
    return true;
}

struct module_list module_list_copy(const struct module_list *list)
{
    struct module_list copy = {0};
    for (uint32_t i = 0; i < list->held.count; i++) {
        if (list->held.at[i]->fd >= 0)
            hold(&copy, list->held.at[i]);
    }
    return copy;
}

int module_list_open(const struct module_list *list, const char *identity)
{
    const struct stored_module *module = find_in(list, identity);
    return module ? fcntl(module->fd, F_DUPFD_CLOEXEC, 0) : -1;
}

void module_list_free(struct module_list *list)
{
    for (uint32_t i = 0; i < list->held.count; i++)
        release(list->held.at[i]);
    free(list->held.at);
    *list = (struct module_list){0};
}
