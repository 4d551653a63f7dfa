"""A profile adds up to what the kernel counted, and says what it lacks."""
import os
import re
import shutil
import signal
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import HOSTS, SEED, as_user, needs_namespaces, needs_root, unsanitized, wait_for
from random_servers import REMAINDER, WAYS, Trial
from stacks import PARANOID, TIMERS, Sampling

SERVERS = int(os.environ.get("TEST_SERVERS", "4"))


@unsanitized
class Books(Sampling):
    def setUp(self):
        super().setUp()
        self.host("nothing", output=self.output, sample=99).finish()
        if self.facts()["sampler"] != "perf":
            self.skipTest("needs perf events, with the kernel's time")

    def attach(self, server, prefix=()):
        profiler = self.start([*prefix, self.bin / "ringprof", "attach", server.pid, "-o",
                               self.output])
        wait_for(lambda: "perf_event" in Path(f"/proc/{profiler.pid}/maps").read_text())
        return profiler

    def server(self, *arguments):
        return self.start([HOSTS / "elusive", *arguments]).ready()

    def values(self, *options):
        reply = self.json("hits", self.output, "-n", 10000, *options)
        return {hit["name"]: hit["value"] for hit in reply["hits"]}


class RandomServers(Books):
    def test_their_profiles_hold_against_their_own_truth(self):
        with ThreadPoolExecutor(3) as pool:
            trials = list(pool.map(lambda run: Trial(self, *run), [
                (seed, way) for seed in range(SEED * SERVERS, (SEED + 1) * SERVERS)
                for way in WAYS]))
        intervals = [holds for trial in trials for holds in trial.intervals()]
        print(f"\n{len(trials)} profiles; within 3% of the outside count: CPU",
              sum(abs(trial.cpu_off()) < 0.03 for trial in trials), "and waits",
              sum(abs(trial.waits_off()) < 0.03 for trial in trials),
              f"; {sum(intervals)} of {len(intervals)} intervals hold")
        self.assertEqual([(trial.name, row) for trial in trials
                          for row in trial.impossible() + trial.wrong_leaders()], [])
        self.assertEqual([(trial.name, trial.cpu_off(), trial.waits_off()) for trial in trials
                          if not trial.adds_up()], [])
        self.assertGreaterEqual(sum(intervals), 0.9 * len(intervals))


class Remainder(Books):
    def lose_samples(self):
        server = self.server("compute")
        profiler = self.attach(server)
        profiler.stop()
        cpu_ns = int(server.go().line())
        profiler.signal(signal.SIGCONT)
        wait_for(lambda: self.ask("hits", server.pid).get("samples", 0) > 50)
        return server, profiler, cpu_ns

    def test_it_is_a_row_of_every_view_and_export_of_a_file(self):
        self.daemon()
        server, profiler, cpu_ns = self.lose_samples()
        server.finish()
        profiler.finish()
        for side in ("function", "module", "thread", "scope", "line"):
            values = self.values("--by", side)
            self.assertGreater(values[REMAINDER], cpu_ns / 2, side)
            self.assertAlmostEqual(sum(values.values()) / cpu_ns, 1, delta=0.03)
        reply = self.json("hits", self.output, "--stacks")
        self.assertEqual((reply["hits"][0]["name"], reply["hits"][0]["parent"]), (REMAINDER, None))
        self.assertIn("not_sampled", [warning["code"] for warning in reply["warnings"]])
        self.assertRegex(self.cli("hits", self.output).stdout, "% of the .* was not sampled")
        self.assertRegex(self.cli("export", self.output, "--samples", "--format", "folded").stdout,
                         r"(?m)^\(not sampled\) \d+$")

    def test_and_of_a_range_and_of_the_metrics(self):
        self.http_daemon("--history-step", "1s")
        server, _, cpu_ns = self.lose_samples()
        for times in ({}, {"last": "1m"}):
            reply = self.ask("hits", server.pid, **times)
            self.assertEqual(reply["hits"][0]["name"], REMAINDER)
            self.assertAlmostEqual(reply["value"] / cpu_ns, 1, delta=0.03)
            self.assertIn("not_sampled", [warning["code"] for warning in reply["warnings"]])
        self.assertRegex(self.get("/metrics").body.decode(),
                         r'samples_total.*"\(not sampled\)"} [1-9]')


class Elusive(Books):
    def test_services_of_one_program_keep_their_own_samples_in_the_metrics(self):
        self.http_daemon()
        for name in ("one", "two"):
            self.start([self.bin / "ringprof", "run", "--sample", 99, "-q", "-o", self.output, "--",
                        HOSTS / "elusive", "children"], name=name).ready().go().finish()
        text = self.get("/metrics").body.decode()
        for name in ("one", "two"):
            samples = re.findall(rf'function_samples_total{{service="{name}".* (\d+)', text)
            self.assertTrue(170 < sum(map(int, samples)) < 330, text)

    def test_a_second_attach_does_not_make_the_daemon_count_twice(self):
        self.daemon()
        server = self.server("compute")
        first = self.attach(server)
        wait_for(lambda: self.ask("ps")["processes"])
        self.output = self.folder / "second.ringprof"
        second = self.attach(server)
        cpu_ns = int(server.go().line())
        server.finish()
        first.finish()
        second.finish()
        self.assertAlmostEqual(self.ask("hits", "elusive")["value"] / cpu_ns, 1, delta=0.03)
        self.assertAlmostEqual(sum(self.values().values()) / cpu_ns, 1, delta=0.03)

    def test_threads_and_children_that_use_less_than_a_period_get_their_share(self):
        for what in ("threads", "children"):
            server = self.server(what)
            profiler = self.attach(server)
            server.go().finish()
            profiler.finish()
            values = self.values("--stacks")
            # It has 1.6 s of 2 s.
            self.assertGreater(values["handle"] + values.get(REMAINDER, 0), 1.3e9, what)
            self.assertGreater(values["handle"], values["take"], what)

    def test_preloaded_children_that_leave_no_profile_are_in_the_remainder(self):
        self.start([*TIMERS, self.bin / "ringprof", "run", "--sample", 99, "-o", self.output, "--",
                    HOSTS / "elusive", "children"]).ready().go().finish()
        self.assertGreater(self.values()[REMAINDER], 1.3e9)

    def test_children_that_block_before_they_compute_are_shown(self):
        self.daemon()
        server = self.server("quiet")
        profiler = self.attach(server)
        server.go().ready()
        wait_for(lambda: len(self.ask("ps")["processes"]) == 6)
        wait_for(lambda: {hit["name"]: hit["samples"] for hit in self.ask(
            "hits", kind="wait", stacks=True)["hits"]}.get("await_lock") == 5)
        server.finish()
        profiler.finish()
        self.assertEqual(len(self.json("ps", self.output)["processes"]), 6)
        self.assertIn("await_lock", self.values("--kind", "wait", "--stacks"))

    def test_a_process_whose_main_thread_has_left_has_names(self):
        server = self.server("leaderless")
        wait_for(lambda: ") Z" in Path(f"/proc/{server.pid}/stat").read_text())
        self.cli("attach", server.pid, "--for", "500ms", "-o", self.output)
        self.assertIn("handle", self.values("--stacks"))
        self.assertIn("handle", self.cli("now", server.pid, "--stacks").stdout)

    @needs_root
    @unittest.skipIf(PARANOID > 2, "needs perf events for ordinary users")
    def test_an_ordinary_user_gets_the_one_busy_thread_of_a_crowd(self):
        self.share_folder()
        self.folder.chmod(0o777)
        self.output.unlink()
        user = ["prlimit", f"--memlock={8 << 20}", *as_user(61003)]
        server = self.start([*user, shutil.copy(HOSTS / "elusive", self.folder), "crowd"]).ready()
        profiler = self.attach(server, user)
        server.go().finish()
        profiler.finish()
        values = self.values("--stacks")
        self.assertGreater(values["burn"] + values.get(REMAINDER, 0), 2.4e9)
        # Threads that have no buffer are tried again each second.
        self.assertGreater(values["burn"], 0.4e9)

    @needs_namespaces
    def test_waits_are_estimated_where_the_kernel_keeps_no_times(self):
        server = self.server("compute")
        hide = f'mount --bind /dev/null /proc/{server.pid}/task/{server.pid}/schedstat && exec "$@"'
        self.cli("attach", server.pid, "--for", "1s", "-o", self.output,
                 prefix=["unshare", "-m", "sh", "-c", hide, "-"])
        self.assertGreater(self.values("--kind", "wait", "--stacks")["compute"], 0.8e9)

    def test_threads_that_are_named_by_a_counter_merge(self):
        self.cli("run", "--sample", 99, "-o", self.output, "--", HOSTS / "elusive", "counted")
        names = set(self.values("--kind", "wait", "--by", "thread"))
        self.assertIn("conn-#", names)
        self.assertLess(len(names), 520)

    def test_waits_too_short_to_be_seen_add_up_all_the_same(self):
        for prefix in ([], TIMERS):
            said = self.cli("run", "--sample", 99, "-o", self.output, "--", HOSTS / "elusive",
                            "fleeting", prefix=prefix).stdout.split()
            blocked_ns = sum(self.values("--kind", "wait").values())
            self.assertAlmostEqual(blocked_ns / int(said[1]), 1, delta=0.1)

    def test_a_pool_without_scopes_is_idle_and_a_condition_inside_its_work_is_not(self):
        self.daemon()
        server = self.server("pool")
        self.attach(server)

        def names(kind):
            reply = self.ask("hits", server.pid, kind=kind, stacks=True)
            return {hit["name"] for hit in reply.get("hits", [])}

        wait_for(lambda: {"await_work", "await_backend"} <= names("idle") | names("wait")
                 and "await_work" in names("idle"))
        self.assertNotIn("await_work", names("wait"))
        self.assertNotIn("await_backend", names("idle"))


@unsanitized
class Starved(Sampling):
    def test_time_in_the_run_queue_after_a_sleep_is_not_blocked(self):
        core = ["taskset", "-c", max(os.sched_getaffinity(0))]
        rival = 'while :; do :; done >/dev/null & nice -n 15 "$@"; kill $!'
        for prefix, rounds in (([], 1), (TIMERS, 1), (TIMERS, 10)):
            blocked_ns, queued_ns = map(int, self.host(
                "queues_after_sleeping", rounds, sample=99, output=self.output,
                prefix=[*core, "sh", "-c", rival, "-", *prefix]).finish())
            if self.facts()["sampler"] == "timers" and not prefix:
                continue
            request = self.scopes()["request"]
            # Timers measure a pass as a whole, so they may leave the split of short calls out.
            if request["blocked_ns"] is not None or not prefix or rounds > 1:
                self.assertAlmostEqual(request["blocked_ns"], blocked_ns, delta=queued_ns / 10)
                self.assertAlmostEqual(request["preempted_ns"], queued_ns, delta=queued_ns / 10)
            self.assertIn("mostly waiting for a processor", self.cli("slow", self.output).stdout)
            self.assertIsNone(self.json("slow", self.output, "-n", 1)["calls"][0]["wait"])
