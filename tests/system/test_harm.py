"""Hosts that are sandboxed, real-time or sanitized, and come to no harm."""
import os
import select
import shutil
import unittest
from pathlib import Path

from harness import (BUILD, HOSTS, SOURCE, Case, as_user, calls_of, needs_root, unsanitized,
                     wait_for, works)

REAL_TIME = ["chrt", "-f", "10", "taskset", "-c", str(max(os.sched_getaffinity(0)))]
needs_real_time = unittest.skipUnless(works(*REAL_TIME, "true"), "needs real-time priorities")


@unsanitized
class Filters(Case):
    def setUp(self):
        super().setUp()
        self.daemon()

    def await_samples(self, host):
        wait_for(lambda: host.go().ready() and self.facts(host.pid)["samples"] >= 5)
        return self.facts(host.pid)["sampler"]

    def test_sampling_does_without_the_calls_that_would_kill(self):
        free = self.host("filters_itself", "", 1, sample=997).ready()
        best = self.await_samples(free)
        for calls, sampler in (("perf_event_open", "timers"), ("timer_create", best),
                               ("perf_event_open,process_vm_readv,wait4", "timers"),
                               ("process_vm_readv", best)):
            if calls == "timer_create" and best == "timers":
                continue
            with self.subTest(calls=calls):
                at_start = self.host("filters_itself", "", 1, sample=997,
                                     prefix=[HOSTS / "forbid", calls]).ready()
                later = self.host("filters_itself", calls, 1).ready()
                self.cli("set", later.pid, "sample=997")
                for host in (at_start, later):
                    self.assertEqual(self.await_samples(host), sampler)
                    host.finish()

    def test_a_filter_may_come_while_perf_events_sample(self):
        host = self.host("filters_itself_later", "perf_event_open,process_vm_readv,pread64",
                         sample=997).ready()
        self.await_state(host.pid)
        if self.facts(host.pid)["sampler"] == "timers":
            self.skipTest("needs perf events")
        wait_for(lambda: (before := self.facts(host.pid)["samples"]) and host.go().ready()
                 and self.facts(host.pid)["samples"] > max(before, 200))
        host.finish()

    def test_perf_events_are_used_under_a_filter_that_allows_them(self):
        free = self.host("nothing", sample=99).ready()
        filtered = self.host("filters_itself", "", 1, sample=997,
                             prefix=[HOSTS / "forbid", "wait4"]).ready()
        self.assertEqual(self.await_samples(filtered), self.facts(free.pid)["sampler"])

    def test_with_no_way_left_it_lives_and_says_why(self):
        host = self.host("filters_itself", "perf_event_open,timer_create", 1).ready()
        self.assertIn("cannot be sampled", self.cli("set", host.pid, "sample=99", status=1).stderr)
        self.assertIn("seccomp filter", self.cli("ps", host.pid).stdout)
        host.go().ready().finish()

    def test_without_the_trial_a_filter_may_kill_for_a_fork(self):
        host = self.host("filters_itself", "fork", 1, seccomp_trial="off").ready()
        self.cli("set", host.pid, "sample=997")
        self.await_samples(host)

    def test_a_slow_end_of_the_collector_asks_nothing_of_a_thread_that_may_not_open_files(self):
        os.mkfifo(self.output)
        with open(os.open(self.output, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
            host = self.host("filters_itself", "openat", 0, output=self.output).ready()
            host.popen.stdin.close()
            wait_for(lambda: select.select([pipe], [], [], 0)[0])
            wait_for(lambda: pipe.read(4096) == b"", every_s=0.001)
        self.assertEqual(host.popen.wait(), 0)

    def test_timers_leave_out_a_thread_with_a_filter_of_its_own(self):
        host = self.host("filters_itself", "process_vm_readv", 0,
                         prefix=[HOSTS / "refuse_perf"]).ready()
        self.cli("set", host.pid, "sample=997")
        host.go().ready()
        self.assertIn("unsampled_threads", self.warnings(host.pid))
        host.finish()

    def test_and_make_no_call_at_the_end_of_such_a_thread(self):
        host = self.host("threads_end_under_their_own_filter",
                         prefix=[HOSTS / "refuse_perf"]).ready()
        self.cli("set", host.pid, "sample=99")
        host.go().ready().finish()

    def test_a_host_that_takes_sigurg_gets_one_of_ours_at_most_and_the_true_reason(self):
        host = self.host("takes_sigurg", sample=997, prefix=[HOSTS / "refuse_perf"],
                         output=self.output).ready()
        self.assertEqual(self.facts(host.pid)["sampler"], "timers")
        host.go().ready()
        wait_for(lambda: host.go().ready() and self.facts(host.pid)["sampler"] == "refused")
        self.assertLessEqual(int(host.finish()[0]), 1)
        self.assertEqual(self.warnings(), ["sampling_refused"])
        self.assertIn("has taken SIGURG", self.cli("hits", self.output).stdout)


@unsanitized
class Threads(Case):
    def collector_of(self, pid):
        (task,) = [task for task in Path(f"/proc/{pid}/task").iterdir()
                   if (task / "comm").read_text() == "ringprof:drain\n"]
        return int(task.name)

    @needs_real_time
    def test_the_collector_is_no_real_time_thread_until_the_host_waits_for_its_end(self):
        host = self.host("exits_beside_a_spinner", prefix=REAL_TIME, output=self.output).ready()
        collector = self.collector_of(host.pid)
        wait_for(lambda: os.sched_getscheduler(collector) == os.SCHED_OTHER)
        self.assertEqual(os.sched_getscheduler(host.pid), os.SCHED_FIFO)
        host.finish()
        self.assertEqual(calls_of(self.scopes()), {"work": 1})

    @needs_real_time
    def test_a_filter_against_scheduling_leaves_it_as_it_is(self):
        self.run_host("calls", "work", 1,
                      prefix=[*REAL_TIME, HOSTS / "forbid", "sched_setscheduler"])
        self.assertEqual(calls_of(self.scopes()), {"work": 1})

    def test_a_host_that_uses_key_0_leaks_no_thread_and_still_ends(self):
        self.assertEqual(self.run_host("uses_key_zero"), ["2"])

    @needs_root
    def test_a_stopped_daemon_leaves_the_host_room_to_pass_descriptors(self):
        self.share_folder()
        daemon = self.daemon()
        host = self.host("passes_descriptors", 300,
                         prefix=["prlimit", "--nofile=200", *as_user(61005)]).ready()
        daemon.stop()
        host.go().ready()
        self.stop_daemon(daemon)


@unsanitized
class RaceDetector(Case):
    """The library is as it is installed, without the sanitizer."""
    SCENARIOS = (("many_spans", 4, 5000, 0), ("random_nesting", 1), ("many_names", 3000),
                 ("stop_and_start", 5), ("medley",))

    def check(self, compiler):
        sources = [SOURCE / "tests/hosts" / f"{name}.c" for name in (
            "explaining", "host", "lifecycle", "measuring", "misuse", "observing", "shedding")]
        self.shell(compiler, "-O1", "-g", "-fsanitize=thread", "-D_GNU_SOURCE", *sources,
                   f"-I{SOURCE}/include", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib",
                   "-lringprof", "-lm", "-o", "host")
        self.hosts = self.folder
        self.daemon()
        for scenario in self.SCENARIOS:
            for budget in ("exact", "1%"):
                with self.subTest(scenario=scenario, budget=budget):
                    self.run_host(*scenario, budget=budget, sample=99, prefix=["setarch", "-R"],
                                  TSAN_OPTIONS="atexit_sleep_ms=0")

    def test_gcc(self):
        self.check("gcc")

    @unittest.skipUnless(shutil.which("clang") and works(
        "sh", "-c", "ls $(clang -print-runtime-dir)/libclang_rt.tsan*"), "needs clang")
    def test_clang(self):
        self.check("clang")
