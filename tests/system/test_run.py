"""`ringprof run` leaves a command as it is, and a sampled host that stands still is left alone."""
import signal
import sys
import time
import unittest
from pathlib import Path

from harness import BUILD, HOSTS, MIB, needs_root, unsanitized, wait_for, works
from stacks import TIMERS, Sampling, samples_of

MODES = (([], []), (["--sample=99"], []), (["--sample=99"], TIMERS), (["--heap"], []),
         (["--preload"], []))
DESCRIBE = "grep -E '^(Sig[BIC]|Threads)' /proc/self/status; ulimit -n; ls /proc/self/fd"


@unsanitized
class Commands(Sampling):
    def output_of(self, script, options=None, prefix=(), status=0, **settings):
        command = ["sh", "-c", f"({script}) >said 2>&1"]
        if options is None:
            self.shell(*prefix, *command, **settings)
        else:
            self.cli("run", *options, "--", *command, prefix=prefix, status=status, **settings)
        return (self.folder / "said").read_text()

    def has_perf_events(self):
        self.run_host("nothing", sample=99)
        return self.facts()["sampler"] != "timers"

    def test_without_need_nothing_is_preloaded_and_nothing_is_changed(self):
        script = f'echo "$LD_PRELOAD"; {DESCRIBE}'
        odd = ["env", "--ignore-signal=CHLD,XFSZ", "--block-signal=TERM"]
        for options in ([], ["--sample=99"]) if self.has_perf_events() else ([],):
            for prefix in ([], odd):
                self.assertEqual(self.output_of(script, options, prefix),
                                 self.output_of(script, None, prefix))

    def test_a_program_that_never_asked_keeps_its_signals_unless_the_user_asks(self):
        script = f"{sys.executable} -c 'import os; os.kill(os.getpid(), 12)'; echo $?"
        for options, prefix in MODES:
            self.assertEqual(self.output_of(script, options, prefix), self.output_of(script))
        self.assertEqual(self.output_of(script, ["--preload"], signal="USR2"), "0\n")

    def test_a_linked_program_keeps_its_dump_signal_also_when_it_is_preloaded(self):
        for program in ("host", "host_static"):
            host = self.host("nothing", program=program,
                             LD_PRELOAD=BUILD / "lib/libringprof.so.0").ready()
            host.signal(signal.SIGUSR2)
            self.await_dump(pattern=f"*-{host.pid}-*.ringprof")

    @needs_root
    @unittest.skipUnless(works("unshare", "-Urmpf", "true"), "needs namespaces")
    def test_a_script_may_use_namespaces_and_drop_its_rights(self):
        script = ("unshare -U true; echo $?; unshare -Urmpf sh -c 'echo $$'; nsenter -m -t $$ true;"
                  "echo $?; setpriv --reuid=61001 --regid=61001 --clear-groups id -g")
        self.assertEqual(self.output_of(script), "0\n1\n0\n61001\n")
        self.share_libraries()
        for options, prefix in MODES:
            self.assertEqual(self.output_of(script, options, prefix), "0\n1\n0\n61001\n", options)

    def test_the_status_is_passed_on_also_without_a_profile(self):
        for options, prefix in MODES:
            for status in (0, 3):
                self.cli("run", *options, "--", "sh", "-c", f"exit {status}", prefix=prefix,
                         status=status)

    def test_a_static_program_is_sampled_from_outside(self):
        if not self.has_perf_events():
            self.skipTest("needs perf events")
        self.compile("-static", source="split.c", name="static")
        self.assertEqual(next(iter(samples_of(self.sample("./static", 20)))), "seventy")

    def test_a_linked_program_has_its_samples_once_and_by_scope_beside_those_of_others(self):
        self.compile(source="split.c", name="split")
        self.daemon()
        for prefix in self.ways():
            run = self.start([*prefix, self.bin / "ringprof", "run", "--sample=997", "-o",
                              self.output, "sh", "-c",
                              f"./split 20 >/dev/null </dev/null; {HOSTS}/host two_kinds"]).ready()
            live = wait_for(lambda: [each for each in self.ask("ps", "host").get("processes", [])
                                     if each["state"] == "live"])
            self.await_samples(live[0]["pid"], 200, scope="compute")
            live = [each for each in self.ask("ps", "host")["processes"] if each["state"] == "live"]
            self.assertEqual([each["attached_from_outside"] for each in live], [False])
            run.finish()
            names = [each["name"] for each in self.json("ps", self.output)["processes"]]
            self.assertCountEqual([name for name in names if name != "sh"], ["split", "host"])
            self.assertGreater(self.hits()["seventy"], 20)
            self.assertEqual(list(self.hits(None, "--by=scope", "--function=crunch")), ["compute"])

    def test_children_that_are_killed_or_leave_by_exit_keep_their_stacks_and_heap(self):
        self.cli("run", "--sample=99", "--heap", "-o", self.output, "--", HOSTS / "elusive",
                 "abrupt", prefix=TIMERS)
        cpu, heap = ({row["name"]: row["value"] for row in
                      self.json("hits", self.output, "--stacks", "--kind", kind)["hits"]}
                     for kind in ("cpu", "heap"))
        for function in ("then_exit", "then_exit_at_once", "then_die"):
            self.assertAlmostEqual(cpu[function], 300e6, delta=100e6, msg=function)
            self.assertAlmostEqual(heap[function], 32 * MIB, delta=2 * MIB, msg=function)
        self.assertEqual(len([process for process in self.json("ps", self.output)["processes"]
                              if process["pid"]]), 4)

    def test_a_scope_that_is_left_open_ends_with_its_program(self):
        self.cli("run", "-o", self.output, "--", HOSTS / "host", "leave_inside_scopes")
        self.assertTrue(100e6 <= self.scopes()["last"]["total_ns"] < 900e6)

    def test_a_tenth_of_the_time_that_no_profile_has_is_the_remainder(self):
        script = f"{HOSTS}/elusive brief; env -i {HOSTS}/elusive briefer; exit"
        self.cli("run", "--sample=99", "--preload", "-o", self.output, "--", "sh", "-c", script)
        rows = {row["name"]: row["value"] for row in self.json("hits", self.output)["hits"]}
        self.assertAlmostEqual(rows["(not sampled)"], 110e6, delta=40e6)

    def test_the_files_of_ended_children_do_not_pile_up_and_are_in_tmpdir(self):
        temporary = self.folder / "temporary"
        temporary.mkdir()
        script = (f"for i in $(seq 200); do {HOSTS}/host calls work 1; done </dev/null >/dev/null;"
                  "echo ready; read line")
        run = self.start([self.bin / "ringprof", "run", "-o", self.output, "sh", "-c", script],
                         TMPDIR=temporary).ready()
        (folder,) = temporary.glob("*/*")
        wait_for(lambda: [path.name for path in folder.iterdir()] == ["hosts.sock"])
        run.go().finish()
        self.assertEqual(self.scopes()["work"]["calls"], 200)
        self.assertLess(len(self.json("ps", self.output)["processes"]), 100)
        self.assertEqual(list(temporary.iterdir()), [])


@unsanitized
class StandingStill(Sampling):
    def await_doze(self, host):
        """Until the collector wakes no more often than a host's that is not sampled."""
        (status,) = [task / "status" for task in Path(f"/proc/{host.pid}/task").iterdir()
                     if (task / "comm").read_text() == "ringprof:drain\n"]

        def wake_ups():
            return int(status.read_text().partition("\nvoluntary_ctxt_switches:")[2].split()[0])

        def is_quiet():
            before = wake_ups()
            time.sleep(0.5)
            return wake_ups() <= before + 1

        wait_for(is_quiet)

    def test_the_collector_rests_and_yet_misses_no_burst_question_or_signal(self):
        self.daemon()
        for prefix in self.ways():
            host = self.host("bursts", prefix=prefix, sample=997).ready()
            used_ns = 0
            for _ in range(2):
                self.await_doze(host)
                used_ns += int(host.go().line())
                host.ready()
            self.await_doze(host)
            reply = self.json("hits", host.pid)
            self.assertFalse(reply["stale"])
            self.assertAlmostEqual(reply["value"] / used_ns, 1, delta=0.15)
            self.assertEqual(self.warnings(host.pid), [])
            host.signal(signal.SIGUSR2)
            self.await_dump(pattern=f"*-{host.pid}-*.ringprof")

    def test_the_same_with_a_heap_profile(self):
        self.await_doze(self.host("nothing", heap="on",
                                  LD_PRELOAD=BUILD / "lib/libringprof-heap.so.0").ready())
