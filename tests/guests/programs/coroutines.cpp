/* A server with a coroutine on a small stack for each connection, and its own clients.
 * Usage: coroutines boost|ucontext
 *
 * The main thread and three workers each serve a Unix socket in the working directory. Any failed
 * call ends the program, also with EINTR, since it handles no signal. */
#include <boost/context/fiber.hpp>

#include <alloca.h>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <list>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <thread>
#include <ucontext.h>
#include <unistd.h>
#include <vector>

namespace
{
namespace context = boost::context;

constexpr size_t STACK_BYTES = 16384, THREAD_STACK_BYTES = 1 << 20;
/* What is left of the stack at those times. The second is less than the frame of a signal. */
constexpr size_t SPARE_TO_ALLOCATE_BYTES = 4096, SPARE_TO_COMPUTE_BYTES = 1024;
constexpr unsigned CONNECTIONS = 400, CONNECTIONS_AT_ONCE = 16;

struct Server {
    const char *name;
    size_t guard_bytes; /* under each coroutine's stack */
    int listener;
    uint64_t sum; /* of the replies, as its client has read them */
};

struct Connection {
    int fd;
    char *stack;
    bool has_ended;
    context::fiber fiber, fiber_caller;
    ucontext_t own, caller;
};

/* Boost's allocator of stacks, for one that the server maps and unmaps itself. */
struct BorrowedStack {
    static void deallocate(context::stack_context &)
    {
    }
};

bool uses_boost;
thread_local Connection *current;

void require(bool holds, const char *what)
{
    if (!holds) {
        perror(what);
        _exit(1);
    }
}

char *map_stack(size_t bytes, size_t guard_bytes)
{
    void *start = mmap(nullptr, guard_bytes + bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    require(start != MAP_FAILED && mprotect(start, guard_bytes, PROT_NONE) == 0, "mmap");
    return static_cast<char *>(start) + guard_bytes;
}

[[gnu::noinline]] uint64_t with_spare(size_t spare_bytes, uint64_t (*call)(uint64_t),
                                      uint64_t value)
{
    auto left_bytes =
        static_cast<size_t>(static_cast<char *>(__builtin_frame_address(0)) - current->stack);
    volatile char *used = static_cast<char *>(alloca(left_bytes - spare_bytes));
    used[0] = 0;
    value = call(value);
    return used[0] ? 0 : value;
}

[[gnu::noinline]] uint64_t compute(uint64_t value)
{
    for (unsigned i = 0; i < 10000; i++)
        value = (value ^ value >> 29) * 0x9e3779b97f4a7c15 + i;
    return value;
}

[[gnu::noinline]] uint64_t allocate(uint64_t value)
{
    std::vector<uint64_t> buffer(1 + value % 8000, value);
    for (size_t i = 0; i < buffer.size(); i += 64)
        value = value * 31 + buffer[i];
    return value;
}

void yield()
{
    if (uses_boost)
        current->fiber_caller = std::move(current->fiber_caller).resume();
    else
        swapcontext(&current->own, &current->caller);
}

void resume(Connection &connection)
{
    current = &connection;
    if (uses_boost)
        connection.fiber = std::move(connection.fiber).resume();
    else
        swapcontext(&connection.caller, &connection.own);
}

void answer_requests()
{
    uint64_t value;
    ssize_t length;
    while ((length = read(current->fd, &value, sizeof value)) == sizeof value) {
        value = with_spare(SPARE_TO_ALLOCATE_BYTES, allocate, value);
        value = with_spare(SPARE_TO_COMPUTE_BYTES, compute, value);
        require(write(current->fd, &value, sizeof value) == sizeof value, "write");
        yield();
    }
    require(length == 0, "read");
    current->has_ended = true;
}

void open_connection(const Server &server, Connection &connection)
{
    connection.fd = accept(server.listener, nullptr, nullptr);
    require(connection.fd >= 0, "accept");
    connection.stack = map_stack(STACK_BYTES, server.guard_bytes);
    if (uses_boost) {
        context::stack_context stack;
        stack.sp = connection.stack + STACK_BYTES;
        stack.size = STACK_BYTES;
        connection.fiber =
            context::fiber(std::allocator_arg, context::preallocated(stack.sp, stack.size, stack),
                           BorrowedStack(), [](context::fiber &&caller) {
                               current->fiber_caller = std::move(caller);
                               answer_requests();
                               return std::move(current->fiber_caller);
                           });
    } else {
        getcontext(&connection.own);
        connection.own.uc_stack.ss_sp = connection.stack;
        connection.own.uc_stack.ss_size = STACK_BYTES;
        connection.own.uc_link = &connection.caller;
        makecontext(&connection.own, answer_requests, 0);
    }
}

void *serve(void *argument)
{
    const Server &server = *static_cast<Server *>(argument);
    std::list<Connection> connections;
    for (unsigned ended = 0; ended < CONNECTIONS;) {
        std::vector<pollfd> polled;
        for (const Connection &connection : connections)
            polled.push_back({connection.fd, POLLIN, 0});
        polled.push_back({server.listener, POLLIN, 0});
        require(poll(polled.data(), polled.size(), -1) > 0, "poll");
        auto event = polled.begin();
        for (auto at = connections.begin(); at != connections.end(); ++event) {
            if (event->revents)
                resume(*at);
            if (!at->has_ended) {
                ++at;
                continue;
            }
            close(at->fd);
            munmap(at->stack - server.guard_bytes, server.guard_bytes + STACK_BYTES);
            at = connections.erase(at);
            ended++;
        }
        if (event->revents) {
            connections.emplace_back();
            open_connection(server, connections.back());
        }
    }
    return nullptr;
}

int open_socket(const Server &server, int (*bind_or_connect)(int, const sockaddr *, socklen_t))
{
    sockaddr_un address = {AF_UNIX, {}};
    snprintf(address.sun_path, sizeof address.sun_path, "%s.sock", server.name);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    require(fd >= 0 &&
                bind_or_connect(fd, reinterpret_cast<sockaddr *>(&address), sizeof address) == 0,
            address.sun_path);
    return fd;
}

/* Connections end at random, so stacks are unmapped between others that are still in use. */
void send_requests(Server *server)
{
    std::list<int> open;
    for (unsigned opened = 0; opened < CONNECTIONS || !open.empty();) {
        for (; opened < CONNECTIONS && open.size() < CONNECTIONS_AT_ONCE; opened++)
            open.push_back(open_socket(*server, connect));
        for (int fd : open) {
            server->sum++;
            require(write(fd, &server->sum, sizeof server->sum) == sizeof server->sum, "write");
        }
        open.remove_if([server](int fd) {
            uint64_t reply;
            require(read(fd, &reply, sizeof reply) == sizeof reply, "read");
            server->sum += reply;
            return (reply >> 32) % 16 == 0 && close(fd) == 0;
        });
    }
}

/* Returns when the server has served all of its client's connections. */
void run(Server *server, const pthread_attr_t *worker_attributes)
{
    server->listener = open_socket(*server, bind);
    require(listen(server->listener, CONNECTIONS) == 0, "listen");
    std::thread client(send_requests, server);
    if (worker_attributes) {
        pthread_t worker;
        require(pthread_create(&worker, worker_attributes, serve, server) == 0, "pthread_create");
        pthread_join(worker, nullptr);
    } else {
        serve(server);
    }
    client.join();
}
} // namespace

int main(int count, char **arguments)
{
    uses_boost = count > 1 && strcmp(arguments[1], "boost") == 0;
    auto page_bytes = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    Server on_main = {"main", page_bytes, -1, 0}, usual = {"usual", page_bytes, -1, 0},
           own_stack = {"own-stack", page_bytes, -1, 0}, unguarded = {"unguarded", 0, -1, 0};
    pthread_attr_t usual_thread, own_stack_thread, unguarded_thread;
    for (pthread_attr_t *each : {&usual_thread, &own_stack_thread, &unguarded_thread})
        pthread_attr_init(each);

    /* Alone, so that its coroutines' stacks and its thread's lie side by side with no gap. */
    pthread_attr_setguardsize(&unguarded_thread, 0);
    run(&unguarded, &unguarded_thread);

    pthread_attr_setstack(&own_stack_thread, map_stack(THREAD_STACK_BYTES, 0), THREAD_STACK_BYTES);
    std::thread others[] = {std::thread(run, &usual, &usual_thread),
                            std::thread(run, &own_stack, &own_stack_thread)};
    run(&on_main, nullptr);
    for (std::thread &other : others)
        other.join();
    for (const Server *server : {&on_main, &usual, &own_stack, &unguarded})
        printf("%s: sum %llu\n", server->name, static_cast<unsigned long long>(server->sum));
}
