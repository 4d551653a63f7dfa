"""What slow calls waited for, and profiles of waits."""
import re
import unittest

from harness import BUILD, HOST_BUILD, HOSTS, SOURCE, native, unsanitized, wait_for
from stacks import IS_GLIBC, TIMERS, Sampling, functions_of

IS_OWN_BUILD = HOST_BUILD == BUILD
PLANTED = 54
# The kind, the system call, the descriptor's path, and whether the holder can be known.
WAITS = {"mutex": ("mutex", "futex", None, IS_GLIBC),
         "std_mutex": ("mutex", "futex", None, IS_GLIBC),
         "rwlock": ("rwlock", "futex", None, IS_GLIBC),
         "condition": ("condition", "futex", None, False),
         "pipe": ("io", "read", r"pipe:\[\d+\]", False),
         "socket": ("io", "recvfrom", r"socket:\[\d+\]", False),
         "fsync": ("io", "fsync", r"/.*/waited-for", False),
         "sleep": ("sleep", "(clock_)?nanosleep", None, False),
         "poll": ("poll", "p?poll", None, False)}


class Waiting(Sampling):
    def sampled(self, *arguments, **options):
        """Its checkpoint is passed once the collector has begun to sample."""
        self.daemon()
        host = self.host(*arguments, sample=99, output=self.output, **options).ready()
        wait_for(lambda: self.ask("hits", host.pid, kind="wait").get("samples")
                 or self.ask("hits", host.pid, kind="idle").get("samples"))
        return host.go()


@native
@unsanitized
class Planted(Waiting):
    def check(self, **options):
        (other,) = map(int, self.sampled("planted_waits", PLANTED, **options).finish())
        calls = self.json("slow", self.output, "-n", 1000)["calls"]
        self.assertEqual(len(calls), PLANTED)
        for call in calls:
            what = call["name"].split()[0]
            kind, syscall, path, has_holder = WAITS[what]
            with self.subTest(call["name"]):
                self.assertIsNotNone(call["wait"], call)
                self.assertEqual((call["wait"]["kind"], call["wait"]["holder_tid"]),
                                 (kind, other if has_holder else None))
                self.assertRegex(call["wait"]["syscall"], f"^{syscall}$")
                self.assertRegex(str(call["wait"]["path"]), f"^{path}$")
                if IS_GLIBC:
                    self.assertFalse(call["cut_short"], functions_of(call))
                    self.assert_calls(call, "main", "scenario_planted_waits", f"await_{what}")
                if has_holder:
                    self.assertEqual((call["holder"]["tid"], call["holder"]["name"]),
                                     (other, "other side"))
                    self.assert_calls(call["holder"], "be_the_other_side", f"hold_{what}", "dawdle")
                else:
                    self.assertIsNone(call["holder"])

    def build(self, *flags):
        self.compile("-I", SOURCE / "include", *(SOURCE / "tests/hosts" / name for name in (
            "host.c", "std_mutex.cpp")), BUILD / "lib/libringprof.a", "-lstdc++", *flags,
            source="waiting.c", name="planted")
        return self.folder / "planted"

    @unittest.skipUnless(IS_OWN_BUILD, "builds for this platform")
    def test_each_has_its_kind_stack_and_holder_without_frame_pointers(self):
        self.check(program=self.build("-fomit-frame-pointer"))

    @unittest.skipUnless(IS_OWN_BUILD, "builds for this platform")
    def test_and_with_them(self):
        self.check(program=self.build("-fno-omit-frame-pointer"))

    def test_and_with_timers_or_on_another_platform(self):
        self.check(prefix=TIMERS if IS_OWN_BUILD else [])


@native
@unsanitized
class Causes(Waiting):
    def test_a_call_that_ran_has_the_stack_where_it_mostly_did(self):
        self.sampled("mostly_runs").finish()
        (call,) = self.json("slow", self.output)["calls"]
        self.assertEqual((call["wait"], call["holder"]), (None, None))
        self.assert_calls(call, "scenario_mostly_runs", "work_long")
        self.assertIn("It mostly ran here:", self.cli("slow", self.output).stdout)

    @unittest.skipUnless(IS_GLIBC, "musl's mutexes have no owner")
    def test_a_hang_has_its_cause_with_sampling_off_and_the_history_keeps_it(self):
        daemon = self.daemon()
        host = self.host("hangs", output=self.output).ready()
        self.await_state(host.pid)
        host.finish()
        self.await_state(host.pid, "exited")
        self.stop_daemon(daemon)
        self.daemon()
        for source in ([self.output], ["host", "--last", "1h"]):
            (call,) = self.json("slow", *source)["calls"]
            self.assertEqual((call["wait"]["kind"], call["wait"]["holder_tid"]),
                             ("mutex", call["holder"]["tid"]))
            self.assert_calls(call, "scenario_hangs", "await_mutex")
            self.assert_calls(call["holder"], "hold_through_a_hang")
            self.assertEqual(call["holder"]["name"], "the keeper of the mutex")
            self.assertRegex(self.cli("slow", *source).stdout, re.compile(
                r"It waited for a mutex:.*await_mutex.*held it, and was waiting in \w*nanosleep:"
                r".*hold_through_a_hang", re.S))

    def test_a_hang_that_is_a_small_part_of_a_call_is_not_its_cause(self):
        self.run_host("hangs_briefly")
        self.assertIsNone(self.json("slow", self.output, "--match", "request")["calls"][0]["wait"])

    @unittest.skipUnless(IS_OWN_BUILD, "the filter is for this platform")
    def test_under_a_filter_a_hang_makes_no_optional_call_and_says_why_it_has_no_stack(self):
        self.run_host("hangs", prefix=[
            HOSTS / "forbid", "process_vm_readv,perf_event_open,wait4"])
        (call,) = self.json("slow", self.output)["calls"]
        self.assertEqual((call["wait"]["kind"], call["stack"]), ("mutex", None))
        self.assertIn("filter has not been tried", self.cli("slow", self.output).stdout)


@native
@unsanitized
@unittest.skipUnless(IS_GLIBC, "musl's mutexes have no owner")
class Profiles(Waiting):
    def values(self, *options, kind="wait"):
        reply = self.json("hits", self.output, "--kind", kind, *options)
        self.assertEqual((reply["kind"], reply["unit"]), (kind, "ns"))
        return {hit["name"]: hit["value"] for hit in reply["hits"]}

    def test_waits_in_requests_add_up_and_an_idle_pool_does_not_drown_them(self):
        # Short waits are drawn by lot. With this many, chance moves the sums by about 3%.
        locked_ns, slept_ns = map(int, self.sampled("pool", 300, 2400).finish())
        both_ns = locked_ns + slept_ns
        self.assertAlmostEqual(self.values("--by", "scope")["request"], both_ns, delta=both_ns / 5)
        self.assertAlmostEqual(self.values("--by", "holder")["hog"], locked_ns, delta=both_ns / 5)
        stacks = self.values("--stacks")
        self.assertAlmostEqual(stacks["await_mutex"], locked_ns, delta=both_ns / 5)
        self.assertLess(sum(self.values().values()), 1.3 * both_ns)
        self.assertGreater(self.values("--stacks", kind="idle")["idle_in_pool"], 270 * both_ns)
        self.assertRegex(self.cli("hits", self.output, "--kind", "wait").stdout,
                         "Not counted: .* --kind idle")
        self.assertRegex(
            self.cli("export", self.output, "--samples", "--kind", "wait", "--format",
                     "folded").stdout, r"request;held by hog;.*;await_mutex;.* \d+\n")

    def test_a_wait_that_outlasts_a_range_is_in_it(self):
        self.daemon("--history-step", "1s")
        host = self.host("deadlock", 2, sample=99)

        def waits(**times):
            return self.ask("hits", host.pid, kind="wait", by="scope", match="bystander", **times)

        def windows():
            return self.ask("trend").get("windows", [])

        wait_for(lambda: waits().get("hits"))
        count = len(windows())
        wait_for(lambda: len(windows()) > count + 3, 0.1)
        reply = waits(**{"from": windows()[-2]["from"]})
        self.assertAlmostEqual(reply["hits"][0]["value"] / reply["window_ns"], 2, delta=1)

    def test_a_thread_that_has_ended_waits_no_more_and_a_barrier_is_no_mutex(self):
        self.sampled("waits_and_ends").finish()
        waits, scopes = self.values("--by", "scope"), self.scopes()
        for name in ("nap", "meeting"):
            self.assertTrue(0 < waits[name] < scopes[name]["total_ns"] + 10**8, (waits, scopes))
        (call,) = self.json("slow", self.output, "--match", "meeting")["calls"]
        self.assertEqual(call["wait"]["kind"], "other")
