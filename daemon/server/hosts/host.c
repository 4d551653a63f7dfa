#include "server/hosts/host.h"

#include <linux/futex.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

struct list hosts;
uint32_t hosts_count;

uint32_t host_ask(struct host *host, enum protocol_type type, const char *text, int fd)
{
    host->last_serial += host->last_serial == UINT32_MAX ? 2 : 1;
    struct protocol_message question = protocol_message(type, host->last_serial, 0);
    snprintf(question.text, sizeof question.text, "%s", text);
    if (protocol_send(host->socket, &question, fd, NULL) != 0)
        return 0;
    host_wake(host);
    return host->last_serial;
}

void host_wake(const struct host *host)
{
    if (host->header_page)
        syscall(SYS_futex, (char *)host->header_page + offsetof(struct header, doorbell),
                FUTEX_WAKE, 1, NULL, NULL, 0);
}

void host_close_descriptors(struct host *host)
{
    if (host->header_page)
        munmap(host->header_page, sizeof(struct header));
    if (host->segment >= 0)
        close(host->segment);
    if (host->pidfd >= 0)
        close(host->pidfd);
    close(host->socket);
    module_list_free(&host->modules);
}
