/* ringprofd: its signals, and the order in which it starts and stops. */
#include "server/hosts/connection.h"
#include "server/hosts/exited_list.h"
#include "server/hosts/history_recorder.h"
#include "server/hosts/ingest_names.h"
#include "server/hosts/missing.h"
#include "server/http/server.h"
#include "server/options.h"
#include "server/query/socket.h"
#include "server/store/metrics_file.h"
#include "server/store/snapshot_dir.h"
#include "symbolize/symbolizer.h"
#include "util/log.h"

#include <fcntl.h>
#include <locale.h>
#include <malloc.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

static struct runtime_dir folder;
static const int signal_numbers[] = {SIGUSR2, SIGTERM, SIGINT, SIGHUP};
static uv_signal_t signals[COUNT_OF(signal_numbers)];

static void on_signal(uv_signal_t *handle, int number)
{
    (void)handle;
    static bool is_stopping;
    if (is_stopping)
        return;
    if (number == SIGUSR2) {
        dump_all_start();
        return;
    }
    is_stopping = true;
    runtime_dir_close(&folder);
    http_stop();
    clients_stop();
    connections_stop();
    recorder_stop();
}

static void watch_signals(void)
{
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct sigaction before;
        uv_signal_init(uv_default_loop(), &signals[i]);
        uv_unref((uv_handle_t *)&signals[i]);
        sigaction(signal_numbers[i], NULL, &before);
        if (signal_numbers[i] != SIGHUP || before.sa_handler != SIG_IGN) /* nohup */
            uv_signal_start(&signals[i], on_signal, signal_numbers[i]);
    }
}

static void prepare_process(void)
{
    /* Or a socket could get the number of standard error, and receive our messages. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
    }
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    setlocale(LC_CTYPE, "C.UTF-8");
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    umask(022);
    /* For the tasks, the replies, the history and the fold of ended processes. */
    setenv("UV_THREADPOOL_SIZE", "12", true);
#ifdef M_ARENA_MAX
    /* Left to itself glibc keeps the memory of the largest reply, once for each worker. */
    mallopt(M_ARENA_MAX, 2);
    mallopt(M_MMAP_THRESHOLD, 256 * KIB);
#endif
}

int main(int count, char **arguments)
{
    symbolizer_become_child(count, arguments);
    struct options options;
    int status = options_read(count, arguments, &options);
    if (status != STATUS_RUN)
        return status;
    prepare_process();
    if (!uv_default_loop()) {
        log_line("cannot start the event loop. Raise the limit on open files.");
        return STATUS_FAILED;
    }
    watch_signals();
    if (!snapshot_dir_open(options.state_dir) || !runtime_dir_open(&folder, getenv("RINGPROF_DIR")))
        return STATUS_FAILED;
    if (options.serves_http && !http_start(&options.http)) {
        runtime_dir_close(&folder);
        return STATUS_FAILED;
    }
    recorder_start(snapshot_dir_path(), folder.path, options.history_step_ms, options.history_bytes,
                   connections_catch_up);
    restore_crashes();
    connections_start(&folder, clients_make_room);
    clients_start(folder.query_socket);
    log_line("listening in %s; snapshots go to %s", folder.path, snapshot_dir_path());

    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    ingest_names_stop();
    metrics_file_free();
    recorder_free();
    retry_crashes_now();
    exited_free();
    missing_stop();
    return 0;
}
