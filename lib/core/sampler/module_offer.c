#include "core/sampler/module_offer.h"

#include "core/format/host_protocol.h"

#include <stdio.h>
#include <unistd.h>

/* So that they never fill the socket, in which answers need room. */
#define ANNOUNCED_AT_ONCE 32

static bool send_identity(int socket, const char *identity, int fd)
{
    struct protocol_message message = protocol_message(PROTOCOL_MODULE, 0, 0);
    snprintf(message.text, sizeof message.text, "%s", identity);
    return protocol_send(socket, &message, fd, NULL) == 0;
}

static bool has_perf_map(struct address_space *space, const struct module *module)
{
    int fd = address_space_open_names(space, module->identity);
    return fd >= 0 && close(fd) == 0;
}

void module_offer_announce(struct address_space *space, int socket, bool is_thorough)
{
    for (uint32_t i = 0, sent = 0; i < space->count && sent < ANNOUNCED_AT_ONCE; i++) {
        struct module *module = &space->modules[i];
        if (module->is_offered || module->kind == MODULE_IS_OTHER || !module->identity[0] ||
            (module->kind == MODULE_IS_ANONYMOUS && !(is_thorough && has_perf_map(space, module))))
            continue;
        module->is_offered = send_identity(socket, module->identity, -1);
        sent++;
    }
}

void module_offer_send(int socket, const char *identity, int fd)
{
    if (fd < 0)
        return;
    send_identity(socket, identity, fd);
    close(fd);
}

void module_offer_restart(struct address_space *space)
{
    for (uint32_t i = 0; i < space->count; i++)
        space->modules[i].is_offered = false;
}
