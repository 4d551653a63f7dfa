#include "server/net/listener.h"

#include "server/net/runtime_dir.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#define PAUSE_MS 50
#define BUSY_PAUSE_MS 2
#define MOST_AT_ONCE 64
/* For libuv, the listeners, and the files that workers open. */
#define OWN_DESCRIPTORS 32

static void on_readable(uv_poll_t *poll, int status, int events);

static void on_pause_over(uv_timer_t *pause)
{
    struct listener *listener = pause->data;
    uv_poll_start(&listener->poll, UV_READABLE, on_readable);
}

static void pause_for(struct listener *listener, uint64_t ms)
{
    uv_poll_stop(&listener->poll);
    uv_timer_start(&listener->pause, on_pause_over, ms, 0);
}

static void admit_some(struct listener *listener, int most)
{
    for (int i = 0; i < most && listener->socket >= 0; i++) {
        struct peer peer;
        int socket = accept4(listener->socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (socket >= 0 && peer_identify(socket, &peer)) {
            listener->admit(socket, &peer);
        } else if (socket >= 0) {
            close(socket);
        } else if (errno == EAGAIN || poll(&(struct pollfd){listener->socket, POLLIN}, 1, 0) < 1) {
            return;
        } else if (!listener->make_room(true)) {
            pause_for(listener, PAUSE_MS);
            return;
        }
    }
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    struct listener *listener = poll->data;
    if (listener->is_busy && listener->is_busy())
        pause_for(listener, BUSY_PAUSE_MS);
    else
        admit_some(listener, MOST_AT_ONCE);
}

/* The kernel lets one more wait than it was asked to. */
void listener_catch_up(struct listener *listener)
{
    admit_some(listener, MOST_WAITING_HOSTS + 1);
}

void listener_start(struct listener *listener)
{
    uv_poll_init(uv_default_loop(), &listener->poll, listener->socket);
    uv_timer_init(uv_default_loop(), &listener->pause);
    listener->poll.data = listener->pause.data = listener;
    on_pause_over(&listener->pause);
}

void listener_close(struct listener *listener)
{
    uv_close((uv_handle_t *)&listener->poll, NULL);
    uv_close((uv_handle_t *)&listener->pause, NULL);
    close(listener->socket);
    listener->socket = -1;
}

uint64_t listener_descriptor_budget(void)
{
    struct rlimit limit = {1024, 1024};
    getrlimit(RLIMIT_NOFILE, &limit);
    return excess_u64(limit.rlim_cur, OWN_DESCRIPTORS);
}
