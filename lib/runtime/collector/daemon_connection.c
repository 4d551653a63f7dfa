#include "runtime/collector/daemon_connection.h"

#include "core/sampler/module_offer.h"
#include "core/util/doze.h"
#include "runtime/collector/arrival_file.h"
#include "runtime/instrument/function_switch.h"
#include "runtime/process/os.h"
#include "runtime/process/settings.h"
#include "runtime/record/module_names.h"
#include "runtime/sampling/own_sampler.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* So that they leave room in the socket for the answer. */
#define MOST_UNASKED_MODULES 64
/* Those who are alive try again every second. */
#define GIVEN_UP_AFTER_NS (3 * NS_PER_S)

/* Shared by a process and all that descend from it: how many have found both sockets full, and
 * have not got through since. Any that has a connection tells the daemon. */
static struct family {
    uint64_t missed, last_try_ns;
} * family;

static struct {
    struct private_fd connection;
    struct private_fd run; /* its hang-up tells `ringprof run` the time of our exit or exec */
    bool is_queued, has_sent_segment, is_missed;
    bool has_arrived[PROTOCOL_FOLDERS];
    uint32_t greetings, dozing_greeting;
    uint32_t offered_greeting, offered_changes; /* as they were at the last offer of modules */
} own;

void daemon_connection_prepare(void)
{
    void *page =
        mmap(NULL, sizeof *family, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    family = page == MAP_FAILED ? NULL : page;
}

static void send_or_close(const struct protocol_message *message, int fd, const struct iovec *tail)
{
    int socket = private_fd_get(&own.connection);
    if (socket >= 0 && protocol_send(socket, message, fd, tail) != 0)
        private_fd_close(&own.connection);
}

static void say(enum protocol_type type, int64_t value, const struct iovec *tail)
{
    struct protocol_message message = protocol_message(type, 0, value);
    send_or_close(&message, -1, tail);
}

static void set_missed(bool is_missed)
{
    if (!family)
        return;
    if (is_missed)
        store_relaxed(&family->last_try_ns, clock_ns(CLOCK_MONOTONIC));
    if (is_missed && !own.is_missed)
        add_relaxed(&family->missed, 1);
    for (uint64_t seen = !is_missed && own.is_missed ? load_relaxed(&family->missed) : 0; seen;) {
        if (swap_if_relaxed(&family->missed, &seen, seen - 1))
            break;
    }
    own.is_missed = is_missed;
}

static void report_missed(uint64_t quiet_ns)
{
    uint64_t count = family && own.connection.is_open ? load_relaxed(&family->missed) : 0;
    if (!count || load_relaxed(&family->last_try_ns) + quiet_ns > clock_ns(CLOCK_MONOTONIC) ||
        !swap_if_relaxed(&family->missed, &(uint64_t){count}, 0))
        return;
    say(PROTOCOL_MISSED, (int64_t)count, NULL);
    if (!own.connection.is_open)
        add_relaxed(&family->missed, count);
}

/* Gives -EAGAIN if too many are waiting there. Without `segment_file`, it joins the queue. */
static int greet(const char *folder, const struct process_info *info,
                 struct private_fd *segment_file)
{
    uid_t owner;
    int socket =
        protocol_connect(folder, segment_file ? PROTOCOL_HOST_SOCKET : PROTOCOL_QUEUE_SOCKET,
                         SOCK_SEQPACKET | SOCK_NONBLOCK, &owner);
    if (socket < 0)
        return socket;
    int segment = segment_file ? private_fd_get(segment_file) : -1;
    struct protocol_message hello =
        protocol_message(PROTOCOL_HELLO, ++own.greetings, (int64_t)clock_unix_offset_ns());
    hello.instance = info->instance;
    memcpy(hello.text, info->name, sizeof info->name);
    int error = protocol_send(socket, &hello, segment, NULL);
    if (error) {
        close(socket);
        /* The user has too many descriptors on their way already. */
        return error == -ETOOMANYREFS ? -EAGAIN : error;
    }
    say(PROTOCOL_GOODBYE, GOODBYE_MOVES, NULL);
    private_fd_close(&own.connection);
    own.is_queued = !segment_file;
    own.has_sent_segment = segment >= 0;
    return private_fd_adopt(&own.connection, socket) ? 0 : -EBADF;
}

void daemon_connection_attach(const struct process_info *info, struct private_fd *segment_file)
{
    char folder[PATH_BYTES];
    /* At the end there is no later try, and the daemon may have been replaced since the last. */
    if (info->state == PROCESS_EXITED)
        say(PROTOCOL_MISSED, 0, NULL); /* it says nothing, but finds a dead connection */
    for (int i = 0;
         (!own.connection.is_open || own.is_queued) && protocol_folder(settings.dir, i, folder);
         i++) {
        /* Before the greeting, which is lost with a daemon that has not yet read it. */
        if (!own.has_arrived[i] && !own.connection.is_open && !own.is_missed)
            own.has_arrived[i] = arrival_file_append(folder, info, false);
        int error = greet(folder, info, segment_file);
        if (error == -EAGAIN && !own.connection.is_open)
            error = greet(folder, info, NULL);
        if (error && error != -EAGAIN)
            continue;
        /* From here on its family counts it. */
        if (own.has_arrived[i] && !own.connection.is_open)
            own.has_arrived[i] = !arrival_file_append(folder, info, true);
        set_missed(!own.connection.is_open);
        break;
    }
    report_missed(GIVEN_UP_AFTER_NS);
}

void daemon_connection_tell_run(struct private_fd *segment_file)
{
    uid_t owner;
    struct protocol_message hello = protocol_message(PROTOCOL_HELLO, 0, 0);
    int socket = settings.run_dir[0] ? protocol_connect(settings.run_dir, PROTOCOL_HOST_SOCKET,
                                                        SOCK_SEQPACKET | SOCK_NONBLOCK, &owner)
                                     : -1;
    if (socket < 0)
        return;
    protocol_send(socket, &hello, private_fd_get(segment_file), NULL);
    private_fd_adopt(&own.run, socket);
}

bool daemon_connection_can_end_doze(void)
{
    int socket = own.dozing_greeting == own.greetings ? -1 : private_fd_get(&own.connection);
    own.dozing_greeting = own.greetings;
    if (socket >= 0)
        doze_end_with(socket);
    return socket < 0;
}

bool daemon_connection_receive(struct protocol_message *untrusted_question, int *fd)
{
    int socket = private_fd_get(&own.connection);
    int error = socket < 0 ? -EAGAIN : protocol_receive(socket, untrusted_question, fd, NULL);
    if (error && error != -EAGAIN)
        private_fd_close(&own.connection);
    return !error;
}

bool daemon_connection_hand_over_modules(struct segment *segment)
{
    int socket = private_fd_get(&own.connection);
    struct address_space *space = own_sampler_modules(segment, false);
    for (uint32_t i = 0; socket >= 0 && i < space->count; i++)
        module_offer_send(socket, space->modules[i].identity,
                          address_space_open_names(space, space->modules[i].identity));
    return socket >= 0;
}

void daemon_connection_answer(const struct protocol_message *question, int64_t value, int fd)
{
    struct protocol_message answer = protocol_message(question->type, question->serial, value);
    send_or_close(&answer, fd, NULL);
    if (fd >= 0)
        close(fd);
}

void daemon_connection_offer_modules(struct segment *segment, bool is_thorough)
{
    int socket = own.has_sent_segment ? private_fd_get(&own.connection) : -1;
    if (socket < 0)
        return;
    uint32_t changes = module_names_changes();
    struct address_space *space = own_sampler_modules(segment, changes != own.offered_changes);
    if (own.offered_greeting != own.greetings)
        module_offer_restart(space);
    own.offered_greeting = own.greetings;
    own.offered_changes = changes;
    module_offer_announce(space, socket, is_thorough);
}

void daemon_connection_send_module(struct segment *segment, const char *identity)
{
    int socket = private_fd_get(&own.connection);
    if (socket >= 0)
        module_offer_send(socket, identity,
                          address_space_open_names(own_sampler_modules(segment, false), identity));
}

void daemon_connection_send_function_modules(struct segment *segment)
{
    struct address_space *space = own_sampler_modules(segment, true);
    for (uint32_t i = 0, sent = 0; i < space->count && sent < MOST_UNASKED_MODULES; i++) {
        const struct module *module = &space->modules[i];
        if (module->kind == MODULE_IS_FILE && functions_are_in(module->tables.bias) && ++sent)
            daemon_connection_send_module(segment, module->identity);
    }
}

/* Empty if the snapshot is too large. */
static struct iovec map_snapshot(struct dump dump, enum protocol_type content)
{
    struct stat status;
    void *bytes = MAP_FAILED;
    int fd = dump_to_memory(dump, content, false);
    if (fd >= 0 && fstat(fd, &status) == 0 && status.st_size <= PROTOCOL_TAIL_BYTES)
        bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (fd >= 0)
        close(fd);
    return bytes == MAP_FAILED ? (struct iovec){0} : (struct iovec){bytes, (size_t)status.st_size};
}

void daemon_connection_say_goodbye(struct dump last, bool only_stopping)
{
    struct iovec tail = {0};
    if (own.connection.is_open && !own.has_sent_segment) {
        tail = map_snapshot(last, PROTOCOL_SNAPSHOT);
        tail = tail.iov_len ? tail : map_snapshot(last, PROTOCOL_TOTALS);
    }
    if (!only_stopping && !last.segment->header->info.forked)
        report_missed(0);
    say(PROTOCOL_GOODBYE, only_stopping ? GOODBYE_STOPS : GOODBYE_EXITS, &tail);
    if (tail.iov_len)
        munmap(tail.iov_base, tail.iov_len);
    private_fd_close(&own.connection);
    private_fd_close(&own.run);
    memset(own.has_arrived, 0, sizeof own.has_arrived);
}

void daemon_connection_forget(void)
{
    private_fd_forget(&own.connection);
    private_fd_forget(&own.run);
    own.is_missed = false;
    memset(own.has_arrived, 0, sizeof own.has_arrived);
    own.offered_changes = 0;
}
