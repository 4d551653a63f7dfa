"""RINGPROF_CRASH: where a host crashed, with its ending unchanged."""
import os
import re
import signal

from harness import HOSTS, native, needs_root, unsanitized, wait_for
from stacks import IS_GLIBC, Sampling, functions_of

CRASHES = {"segv": (signal.SIGSEGV, "write_nowhere"), "abort": (signal.SIGABRT, "give_up"),
           "overflow": (signal.SIGSEGV, "recurse")}
NO_CORE = ["prlimit", "--core=0", "--stack=1000000"]


@native
@unsanitized
class Crashes(Sampling):
    def crash(self, how, where="main", **settings):
        host = self.host("crash", how, where, prefix=NO_CORE, **settings)
        host.tid = int(host.line())
        return host.ready()

    def assert_crash(self, crash, host, how):
        number, function = CRASHES[how]
        self.assertEqual((crash["signal"], crash["tid"]), (number, host.tid))
        if IS_GLIBC or how != "abort":
            self.assertIn(function, " ".join(map(str, functions_of(crash))))
        if IS_GLIBC:
            self.assertEqual(crash["cut_short"], how == "overflow", functions_of(crash))
        if how == "abort":
            self.assertIsNone(crash["address"])
        if how == "segv":
            self.assertEqual((crash["address"], functions_of(crash)[-2:]),
                             (0x18, ["serve_and_crash", function]))

    def test_the_daemon_has_the_signal_the_thread_the_address_and_the_stack(self):
        self.daemon()
        for how, (number, function) in CRASHES.items():
            for where in ("main", "thread"):
                with self.subTest(how=how, where=where):
                    host = self.crash(how, where, crash="on")
                    self.await_state(host.pid)
                    host.finish(-number)
                    self.await_state(host.pid, "died")
                    file = self.await_dump(self.state_dir, f"host-{host.pid}-*.ringprof")
                    for target in (host.pid, file):
                        self.assert_crash(self.json("now", target)["crash"], host, how)
                        self.assert_crash(self.facts(target)["crash"], host, how)
                    self.assertRegex(self.cli("now", host.pid).stdout,
                                     rf"crashed with signal (.*\n)+.*{function * IS_GLIBC}")

    def test_with_no_daemon_it_leaves_a_snapshot(self):
        host = self.crash("segv", crash="on")
        host.finish(-signal.SIGSEGV)
        now = self.json("now", self.await_dump())
        self.assert_crash(now["crash"], host, "segv")
        self.assertEqual(now["threads"][0]["open"][0]["name"], "request")

    def test_it_is_off_by_default_and_the_report_says_so(self):
        self.daemon()
        host = self.crash("segv")
        self.await_state(host.pid)
        with open(f"/proc/{host.pid}/status") as status:
            caught = int(status.read().split("SigCgt:")[1].split()[0], 16)
        self.assertFalse(caught >> signal.SIGSEGV - 1 & 1)
        host.finish(-signal.SIGSEGV)
        self.await_state(host.pid, "died")
        self.assertIsNone(self.json("now", host.pid)["crash"])
        for view in ("now", "ps"):
            self.assertIn("RINGPROF_CRASH=on", self.cli(view, host.pid).stdout)

    def ending(self, *arguments, **settings):
        """What it said, and its whole status, which tells of a core dump."""
        host = self.host(*arguments, prefix=["prlimit", "--core=100000"], output=self.output,
                         **settings)
        host.popen.stdin.close()
        status = wait_for(lambda: os.waitid(os.P_PID, host.pid,
                                            os.WEXITED | os.WNOWAIT | os.WNOHANG))
        return host.popen.stdout.read().decode().splitlines(), status.si_code, status.si_status

    def test_the_exit_status_and_the_core_dump_are_as_they_would_have_been(self):
        for how in CRASHES:
            self.assertEqual(self.ending("crash", how, "thread", crash="on")[1:],
                             self.ending("crash", how, "thread", RINGPROF="off")[1:])

    def test_a_fault_that_does_not_recur_kills_all_the_same(self):
        plain = self.ending("queues_fault", RINGPROF="off")
        self.assertEqual(plain[2], signal.SIGSEGV)
        self.assertEqual(self.ending("queues_fault", crash="on"), plain)

    def test_a_filter_that_kills_for_queueing_a_signal_does_not_change_the_ending(self):
        self.assertEqual(self.ending("faults_under_filter", crash="on")[2], signal.SIGSEGV)
        self.assert_calls(self.json("now", self.output)["crash"], "write_nowhere")

    def test_a_handler_that_is_set_anew_for_each_fault_gets_each(self):
        for host in [self.host("rearms_handler", prefix=NO_CORE, crash="on") for _ in range(3)]:
            host.finish()

    def test_the_hosts_own_handler_runs_as_it_would_have(self):
        for deed in ("exits", "cleans_up", "returns", "chains", "recovers"):
            with self.subTest(deed):
                plain = self.ending("handles_crash", deed, RINGPROF="off")
                self.assertEqual(plain[0][0], "11 1 0x18 1")
                self.assertEqual(self.ending("handles_crash", deed, crash="on"), plain)
                crash = self.json("now", self.output)["crash"]
                if deed == "recovers":
                    self.assertIsNone(crash)
                else:
                    self.assert_calls(crash, "scenario_handles_crash", "write_nowhere")

    def test_ways_of_chaining_to_our_handler_end_as_they_would_have(self):
        for scenario in (["chains_simply"], ["insists", "chains"]):
            self.assertEqual(self.ending(*scenario, crash="on"),
                             self.ending(*scenario, RINGPROF="off"))

    def test_a_fault_that_was_survived_does_not_hide_the_crash(self):
        self.ending("survives_then_aborts", "recovers", crash="on")
        self.assertEqual(self.json("now", self.output)["crash"]["signal"], signal.SIGABRT)

    def test_no_other_ending_overtakes_a_crash(self):
        for deed in ("exit", "_exit", "abort", "trap", "term"):
            endings = {self.ending("ends_during_crash", deed, crash="on")[2] for _ in range(12)}
            self.assertEqual(endings, {signal.SIGSEGV}, deed)

    def test_a_runtime_that_takes_only_a_free_signal_still_reports_on_its_small_stack(self):
        plain = self.ending("reports_if_free", RINGPROF="off")
        self.assertEqual((plain[0], plain[2]), (["reported"], signal.SIGABRT))
        self.assertEqual(self.ending("reports_if_free", crash="on"), plain)
        self.assert_calls(self.json("now", self.output)["crash"], "write_nowhere")

    def test_an_overflow_in_a_thread_without_scopes_is_noted(self):
        self.assertEqual(self.ending("overflow_without_scopes", crash="on")[2], signal.SIGSEGV)
        self.assertIn("recurse", str(functions_of(self.json("now", self.output)["crash"])))

    def test_a_call_to_where_there_is_no_code_has_its_callers(self):
        for where in ("null", "data"):
            (address,), _, number = self.ending("calls_nowhere", where, crash="on")
            crash = self.json("now", self.output)["crash"]
            self.assertEqual((number, crash["address"]), (signal.SIGSEGV, int(address)))
            self.assertRegex(" ".join(map(str, functions_of(crash))),
                             r" route\S* dispatch\S* None$")
            self.assertFalse(IS_GLIBC and crash["cut_short"])
            self.assertEqual(crash["stack"][-1],
                             dict.fromkeys(["function", "module", "file", "line", "offset"]))
            self.assertRegex(self.cli("now", self.output).stdout,
                             r"\n    \(unknown code\)\n    dispatch")

    def test_a_crash_at_the_start_of_a_host_with_a_handler_is_noted(self):
        for deed, number in (("raises", signal.SIGSEGV), ("aborts", signal.SIGABRT)):
            self.assertEqual(self.ending("crashes_at_start", deed, crash="on")[2], number)
            crash = self.json("now", self.output)["crash"]
            self.assertEqual((crash["signal"], functions_of(crash)[-2:]),
                             (signal.SIGSEGV, ["scenario_crashes_at_start", "write_nowhere"]))
            self.output.unlink()

    def test_the_crashed_thread_has_the_name_that_it_was_given(self):
        for how in ("kernel", "kernel scope", "label", "label scope"):
            self.ending("named_thread_crashes", how, crash="on")
            name = "given" if "kernel" in how else "given, and longer than the kernel's"
            self.assertIn(f"in thread {name} (tid", self.cli("now", self.output).stdout, how)

    def test_a_fault_that_was_survived_is_no_crash_and_leaves_no_file(self):
        self.host("write_barrier", 1000, crash="on").ready().finish()
        killed = self.host("write_barrier", 1, crash="on").ready()
        killed.signal(signal.SIGKILL)
        jumped = self.host("jumps_out_and_waits", "recovers", crash="on")
        wait_for(lambda: jumped.line() == "ready")
        wait_for(lambda: not list(self.folder.iterdir()))
        self.daemon()
        killed = self.host("write_barrier", 1, crash="on").ready()
        self.await_state(killed.pid)
        killed.signal(signal.SIGKILL)
        self.await_state(killed.pid, "died")
        self.assertIsNone(self.facts(killed.pid)["crash"])

    def test_a_crash_after_many_faults_that_were_survived_leaves_a_file(self):
        self.host("write_barrier", 1000, crash="on", prefix=NO_CORE).ready().go().finish(
            -signal.SIGABRT)
        self.assertEqual(self.json("now", self.await_dump())["crash"]["signal"], signal.SIGABRT)

    def test_a_plugin_takes_its_handler_along(self):
        host = self.host(1, HOSTS / "first_static.so", program="loader", prefix=NO_CORE, crash="on")
        host.ready().popen.stdin.write(b"abort\n")
        host.finish(-signal.SIGABRT)

    @needs_root
    def test_alternate_stacks_are_used_again_and_are_not_locked(self):
        host = self.host("locked_threads", crash="on").ready().go().ready()
        with open(f"/proc/{host.pid}/smaps") as smaps:
            stacks = re.findall(r"\nSize: +1024 kB\n(?:.*\n)+?Rss: +(\d+) kB", smaps.read())
        self.assertTrue(0 < len(stacks) < 200, stacks)
        self.assertLess(sum(map(int, stacks)), 2048)
