/* The collector is stopped after each instruction of a drain, and a copy is drained from there. */
#include "core/aggregate/drain.h"
#include "rig.h"
#include "unit.h"

#include <fcntl.h>
#include <ringprof/probe.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

/* A sanitizer takes ten times the steps, and on arm64 a stepped atomic may never succeed. */
#if defined(__x86_64__) && !defined(RINGPROF_SANITIZED_)
#define CAN_STEP true
#else
#define CAN_STEP false
#endif

static struct rig rig;
static struct rig_thread thread;

static void record_calls(int turns)
{
    for (int turn = 0; turn < turns; turn++) {
        rig_call(&thread, 3, 1 + rig_random(5000));
        rig_enter(&thread, 4);
        for (uint64_t left = rig_random(4); left; left--)
            rig_call(&thread, 5 + (uint32_t)rig_random(3), 1 + rig_random(5000));
        rig_pass(&rig, rig_random(5000));
        rig_exit(&thread);
    }
}

static void recover(const unsigned char *stopped, struct profile *profile)
{
    static unsigned char bytes[SEGMENT_MIN_CAP_BYTES];
    struct rig copy = rig;
    memcpy(bytes, stopped, rig.segment.geometry.bytes);
    segment_view(&copy.segment, bytes, SEGMENT_MIN_CAP_BYTES);
    journal_recover(&copy.segment);
    drain_recover(&copy.segment, slot_first(&copy.segment));
    rig_profile(&copy, profile);
}

static void assert_same_paths(const struct profile *found, const struct profile *expected)
{
    static const char *const paths[] = {"n3", "n4", "n4/n5", "n4/n6", "n4/n7"};
    assert_int_equal(found->merged.list.count, expected->merged.list.count);
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        const struct stats *a = rig_path(found, paths[i]), *b = rig_path(expected, paths[i]);
        assert_true(a && b);
        assert_memory_equal(
            ((uint64_t[]){a->calls, a->untimed, a->total_ns, a->self_ns, a->min_ns, a->max_ns}),
            ((uint64_t[]){b->calls, b->untimed, b->total_ns, b->self_ns, b->min_ns, b->max_ns}),
            6 * sizeof(uint64_t));
    }
}

/* Gives it stopped before its drain, or 0 if it may not be traced. */
static pid_t start_collector(void)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0 && raise(SIGSTOP) == 0) {
            rig_drain(&rig);
            raise(SIGUSR1);
        }
        _exit(0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    if (!WIFSTOPPED(status))
        return 0;
    ptrace(PTRACE_SETOPTIONS, child, NULL, PTRACE_O_EXITKILL);
    return child;
}

static bool step(pid_t child)
{
    int status;
    assert_int_equal(ptrace(PTRACE_SINGLESTEP, child, NULL, NULL), 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WSTOPSIG(status) == SIGTRAP || WSTOPSIG(status) == SIGUSR1);
    return WSTOPSIG(status) == SIGTRAP;
}

TEST(no_call_is_lost_or_counted_twice_wherever_it_stops)
{
    static unsigned char stopped[SEGMENT_MIN_CAP_BYTES], last[SEGMENT_MIN_CAP_BYTES];
    struct profile expected, found;
    rig_open(&rig, SEGMENT_MIN_CAP_BYTES, 5);
    rig_start_thread(&rig, &thread, "worker");
    /* The steps then pass the end of a chunk, and a sifting of the events. */
    for (int i = 0; i < 240; i++)
        rig_call(&thread, 3, 10000);
    rig_drain(&rig);
    rig_enter(&thread, 4);
    for (uint32_t name = 5; name < 8; name++)
        rig_call(&thread, name, 2000);
    rig_exit(&thread);
    record_calls(8);
    rig_enter(&thread, 4);
    rig_weighted_call(&thread, 5, 3000, 20);
    slot_make_counter(&rig.segment, thread.slot, 5)->untimed = 19;
    rig_ticked_call(&thread, 6, 5 * RIG_TICK_NS);
    rig_exit(&thread);
    recover(rig.segment.base, &expected);

    pid_t child = CAN_STEP ? start_collector() : 0;
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", child);
    int memory = open(path, O_RDONLY | O_CLOEXEC), states = 0;
    size_t bytes = rig.segment.header->used_bytes + 8 * BLOCK_BYTES;
    while (child && step(child)) {
        assert_int_equal(pread(memory, stopped, bytes, (off_t)(uintptr_t)rig.segment.base), bytes);
        assert_in_range(((struct header *)(void *)stopped)->used_bytes, 1, bytes);
        if (memcmp(stopped, last, bytes) == 0)
            continue;
        memcpy(last, stopped, bytes);
        recover(stopped, &found);
        assert_same_paths(&found, &expected);
        profile_free(&found);
        states++;
    }
    profile_free(&expected);
    rig_close(&rig);
    if (!child) {
        skip();
        return;
    }
    close(memory);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_in_range(states, 300, INT32_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_call_is_lost_or_counted_twice_wherever_it_stops)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
