"""Samples, their scopes and their symbols; and `ringprof run`."""
import os
import re
import shutil
import signal
import unittest

from harness import HOSTS, SANITIZER, as_user, follows_forks, needs_root, unsanitized, wait_for
from stacks import Sampling, samples_of, stacks_of


class Live(Sampling):
    def setUp(self):
        super().setUp()
        self.daemon()
        if SANITIZER == "thread":
            self.run_host("nothing", sample=99, name="trial")
            if self.facts()["sampler"] == "timers":
                self.skipTest("under TSan this needs perf events")

    def check_crossings(self, pid):
        def top(*options):
            hits = self.hits(pid, *options)
            self.assertGreater(max(hits.values()), 0.8 * sum(hits.values()), (options, hits))
            return max(hits, key=hits.get)

        self.assertLessEqual({"scoped", "unscoped"}, set(self.hits(pid, "--by", "thread")))
        self.assertEqual(top("--by", "scope", "--function", "crunch"), "compute")
        self.assertEqual(top("--by", "scope", "--thread", "unscoped"), "(no scope)")
        self.assertEqual(top("--by", "thread", "--function", "grind"), "unscoped")
        if not SANITIZER:
            self.assertEqual(top("--scope", "compute"), "crunch")
            self.assertEqual(top("--by", "module"), "host")
            (thread,) = self.json("hits", pid, "--by=thread", "--match=unscoped")["hits"]
            self.assertEqual(top("--thread", thread["tid"]), "grind")

    @unsanitized
    def test_samples_and_waits_belong_to_the_scopes_that_were_open_though_shed(self):
        for prefix in self.ways():
            host = self.host("shed_and_sampled", prefix=prefix, budget="0").ready()
            self.await_state(host.pid)
            wait_for(lambda: self.facts(host.pid)["shed_names"] == 4)
            self.cli("set", host.pid, "sample=997")
            self.await_samples(host.pid, 1500)
            self.cli("set", host.pid, "sample=off")
            for function, scope in (("mix", "mixing"), ("stir", "stirring")):
                hits = self.hits(host.pid, "--by", "scope", "--function", function)
                self.assertGreater(hits[scope], max(100, 0.95 * sum(hits.values())), hits)
            scopes = self.scopes(host.pid)
            if scopes["napping"]["blocked_ns"] is not None:
                self.assertGreater(scopes["napping"]["blocked_ns"],
                                   10 * scopes["mixing"]["blocked_ns"])
            host.go().finish()

    def test_samples_belong_to_threads_and_scopes_and_a_sleep_is_waiting(self):
        for prefix in self.ways():
            host = self.host("two_kinds", prefix=prefix).ready()
            wait_for(lambda: "sleep" in self.scopes(host.pid))
            self.assertNotIn("waiting_ns", self.scopes(host.pid)["sleep"])
            self.assertIn("sampling at 997 Hz", self.cli("set", host.pid, "sample=997").stdout)
            self.await_samples(host.pid, 1000, scope="compute")
            self.await_samples(host.pid, 100, thread="unscoped")
            sampler = self.facts(host.pid)["sampler"]
            self.assertIn("CPU timers" if prefix or sampler == "timers" else "perf events",
                          self.cli("ps", host.pid).stdout)
            self.cli("set", host.pid, "sample=off")
            self.check_crossings(host.pid)

            scopes = self.scopes(host.pid)
            sleep, compute, request = scopes["sleep"], scopes["compute"], scopes["request"]
            self.assertGreater(sleep["waiting_ns"],
                               0.95 * (sleep["waiting_ns"] + sleep["running_ns"]))
            self.assertEqual(sleep["estimated"], sampler == "timers")
            self.assertLess(request["running_ns"] + request["waiting_ns"], request["total_ns"])
            samples = self.hits(host.pid, "--by", "scope")["compute"]
            self.assertAlmostEqual(compute["running_ns"] / 1e9 * 997, samples, delta=samples / 3)
            if sampler != "timers":
                self.assertEqual(sleep["blocked_ns"] + sleep["preempted_ns"], sleep["waiting_ns"])
                self.assertGreater(sleep["blocked_ns"], 9 * compute["blocked_ns"])
                self.assertGreaterEqual(request["blocked_ns"], sleep["blocked_ns"])

            before = self.hits(host.pid), sleep["waiting_ns"]
            calls = sleep["calls"]
            wait_for(lambda: self.scopes(host.pid)["sleep"]["calls"] > calls + 5)
            self.assertEqual((self.hits(host.pid), self.scopes(host.pid)["sleep"]["waiting_ns"]),
                             before)
            host.finish()

    def test_a_busy_core_shows_as_preempted(self):
        pin = ["taskset", "-c", min(os.sched_getaffinity(0))]
        self.start([*pin, "sh", "-c", "while :; do :; done"])
        host = self.host("two_kinds", prefix=pin, sample=99).ready()
        if self.facts(host.pid)["sampler"] == "timers":
            self.skipTest("needs perf events")
        wait_for(lambda: self.scopes(host.pid).get("compute", {}).get("preempted_ns", 0) > 1e6)

    def test_the_last_snapshot_of_a_dead_host_carries_its_names(self):
        self.hosts = self.folder
        shutil.copy(HOSTS / "host_static", self.folder / "host")
        host = self.host("two_kinds", sample=997).ready()
        self.await_samples(host.pid, 20, function="crunch")
        host.signal(signal.SIGKILL)
        file = self.await_dump(self.state_dir)
        (self.folder / "host").unlink()
        self.assertGreaterEqual(self.hits(file)["crunch"], 20)

    @needs_root
    @unsanitized
    def test_an_ordinary_user_is_sampled_and_named(self):
        self.share_folder()
        host = self.host("two_kinds", prefix=as_user(61001), sample=997).ready()
        self.await_samples(host.pid, 20, function="grind")
        self.assertEqual(self.warnings(host.pid), [])

    def test_a_bad_rate_or_side_gets_a_message(self):
        host = self.host("nothing").ready()
        for arguments, words in ((["set", "host", "sample=fast"], "sampling rate"),
                                 (["set", "host", "budget=5", "sample=99999"], "10000"),
                                 (["hits", "--by", "colour"], "module")):
            self.assertIn(words, self.cli(*arguments, status=2).stderr)
        self.assertEqual((self.facts(host.pid)["budget"], self.facts(host.pid)["sample"]),
                         ("2%", 0))
        self.assertIn("sample=99", self.cli("hits").stdout)

    @follows_forks
    @unsanitized
    def test_a_host_that_throws_loads_and_forks_never_hangs(self):
        for prefix in self.ways():
            self.run_host(HOSTS / "first.so", program="hostile", prefix=prefix, sample=2000)
            self.assertGreater(self.json("hits", self.output)["samples"], 10)

    @unittest.skipIf(SANITIZER == "thread", "slow, and nothing here is shared between threads")
    def test_sampling_stays_under_the_cap(self):
        host = self.host("crowd", 60, sample=99, memory="1M").ready()
        self.assertLessEqual(self.facts(host.pid)["memory_bytes"], 1 << 20)
        self.assertIn("unsampled_threads", self.warnings(host.pid))


@unsanitized
class Run(Sampling):
    def build(self, *flags, name="split"):
        self.compile(*flags, source="split.c", name=name)

    def run_split(self, rounds, **options):
        return self.sample("./split", rounds, **options)

    def test_seventy_and_thirty_percent_are_reported_within_three_points(self):
        # Timers fire on the kernel's tick. Turns of many ticks leave chance little to decide.
        self.build("-DSTRETCH=20L")
        for prefix in self.ways():
            reply = self.run_split(30 if prefix else 12, prefix=prefix)
            hits = samples_of(reply)
            both = hits["seventy"] + hits["thirty"]
            self.assertGreater(both, 0.9 * sum(hit["samples"] for hit in reply["hits"]
                                               if hit["module"] != "[kernel]"))
            # With the kernel's work inside them, which grows with the load on the machine.
            stacks = stacks_of(self.json("hits", self.output, "--stacks"))
            self.assertGreater(sum(samples for stack, samples in stacks.items()
                                   if {"seventy", "thirty"} & set(stack)),
                               0.97 * sum(stacks.values()))
            self.assertAlmostEqual(100 * hits["seventy"] / both, 70, delta=3)
            self.assert_stacks("work", "seventy")

    def test_names_come_from_a_separate_debug_file_and_without_a_build_id(self):
        self.build("-g")
        self.start(["sh", "-c", "objcopy --only-keep-debug split split.debug && strip split && "
                    "objcopy --add-gnu-debuglink=split.debug split"]).finish()
        self.assertIn("seventy", samples_of(self.run_split(20)))
        (self.folder / "split.debug").unlink()
        self.assertRegex(self.run_split(20)["hits"][0]["name"], r"^split\+0x[0-9a-f]+$")
        self.assertRegex(self.cli("hits", self.output, "-n", 1).stdout,
                         r"more rows? past the limit.\n.* stripped file")
        self.build("-no-pie", "-Wl,--build-id=none")
        self.assertIn("seventy", samples_of(self.run_split(20)))

    def test_a_replaced_binary_never_gives_wrong_names(self):
        self.daemon()
        for flags in ([], ["-Wl,--build-id=none"]):
            self.build(*flags)
            self.build(*flags, "-DSEVENTY=imposter", name="next")
            host = self.start(["./split"], sample=997, output=self.output,
                              LD_PRELOAD=self.bin / "../lib/libringprof.so.0").ready()
            self.await_samples(host.pid, 20, function="seventy")
            (self.folder / "next").rename(self.folder / "split")
            self.assertIn("seventy", self.hits(host.pid))
            self.cli("dump", host.pid, "-o", "named.ringprof")
            host.finish()
            self.assertIn("seventy", self.hits("named.ringprof"))
            self.assertRegex(next(iter(self.hits())), r"^split\+0x")
            self.assertNotIn("imposter", self.hits())

    def test_the_status_is_passed_on_and_children_are_included(self):
        self.build()
        result = self.cli("run", "--sample=997", "sh", "-c", "./split 20; echo done; exit 7",
                          status=7)
        self.assertRegex(result.stdout, r"(?s)^done\n.*\n +\d+ +[\d.]+% +seventy +split\n")

    def test_a_command_that_is_killed_is_still_reported(self):
        self.build()
        self.daemon()
        run = self.start([self.bin / "ringprof", "run", "--sample", 997, "--", "./split"]).ready()
        self.await_samples("split", 100)
        run.signal(signal.SIGTERM)
        run.popen.wait()
        self.assertIn("seventy", run.finish(-signal.SIGTERM))

    @unsanitized
    def test_it_says_when_the_command_died_or_became_a_daemon(self):
        self.assertIn("died of signal SEGV",
                      self.cli("run", "--", "sh", "-c", "kill -SEGV $$", status=-11).stderr)
        text = self.cli("run", "--", "setsid", "-f", "sh", "-c",
                        "exec sleep 60 >/dev/null 2>&1").stderr
        pid = int(re.search(r"pid (\d+) runs on as a daemon", text)[1])
        os.kill(pid, signal.SIGKILL)
        self.assertEqual(self.cli("run", "--", "sh", "-c", "/bin/true & wait").stderr, "")

    def test_what_cannot_be_run_gets_a_message(self):
        self.build("-static", name="static")
        for arguments, status, words in (
                ([], 2, "needs a command"), (["--", "no-such-command"], 127, "no such command"),
                (["--heap", "./static"], 1, "statically linked"),
                (["-o", "missing/x", "touch", "ran"], 1, "cannot write")):
            self.assertIn(words, self.cli("run", *arguments, status=status).stderr)
        self.assertFalse((self.folder / "ran").exists())

    def test_a_program_with_gccs_address_sanitizer_runs(self):
        self.build("-fsanitize=address")
        self.assertIn("seventy", samples_of(self.run_split(10)))

    @needs_root
    def test_workers_that_give_up_root_are_in_the_report(self):
        self.share_libraries()
        self.build()
        for prefix in self.ways():
            self.assertIn("seventy", samples_of(self.sample(
                "sh", "-c", "chroot --userspec=61001:61001 --skip-chdir / ./split 10; true",
                prefix=prefix)))

    @needs_root
    def test_a_setuid_command_gets_a_message(self):
        self.build()
        os.chown(self.folder / "split", 61001, 61001)
        (self.folder / "split").chmod(0o4700)
        self.assertIn("setuid", self.cli("run", "./split", "1", status=1).stderr)
