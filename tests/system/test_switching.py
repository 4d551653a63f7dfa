"""Functions that are switched on while a program runs, with gcc's sites and with XRay's sleds."""
import shutil
import unittest
from pathlib import Path

from harness import Case, calls_of, scopes_of, unsanitized, wait_for
from stacks import functions_of
from switching import Switching

# At this budget, a function that is too hot stays off for 200 s.
NO_RETRY_SOON = "0.02%"


class Ways:
    def setUp(self):
        super().setUp()
        self.build("switchable.c", "-fno-ipa-cp" if self.compiler == "gcc" else "-O2")
        self.daemon()

    def test_functions_are_switched_on_and_off_by_name(self):
        server = self.order(self.start(["./server"]).ready(), "s").ready()
        self.assertEqual(self.scopes("server"), {})
        self.assertEqual(self.json("enable", "server", "item_*")["processes"][0]["matched"], 3)
        self.order(server, "s").ready()
        self.assertEqual(calls_of(self.paths("server")), {"item_get": 200, "item_put": 100})
        self.cli("enable", "server", "handle")
        self.cli("disable", "server", "item_g?t")
        self.order(server, "s").ready()
        self.assertEqual(calls_of(self.paths("server")),
                         {"item_get": 200, "item_put": 100, "handle": 100, "handle/item_put": 100})
        self.assertIn("no scope matches", self.cli("enable", "server", "nix_*", status=1).stderr)
        self.assertEqual(self.facts("server")["functions_on"], 3)

    def test_a_function_that_is_switched_off_while_open_does_not_stay_open(self):
        server = self.start(["./server"]).ready()
        self.cli("enable", "server", "item_*")
        self.order(server, "w").ready()
        self.assertEqual(self.scopes("server")["item_wait"]["open"], 1)
        self.cli("disable", "server", "item_wait")
        self.order(server.go().ready(), "s").ready()
        self.assertEqual(self.ask("now")["threads"][0]["open"], [])
        self.assertEqual(self.paths("server")["item_get"]["calls"], 200)
        self.assertEqual(self.scopes("server")["item_wait"]["calls"], 1)

    def hot_server(self, pattern="*", **settings):
        server = self.start(["./server"], **settings).ready()
        self.cli("enable", "server", pattern)
        self.order(server, "h")
        wait_for(lambda: self.facts("server")["functions_resting"])
        return server

    def test_a_hot_function_is_back_at_once_if_it_is_enabled_or_the_budget_rises(self):
        def calls_counted():
            before = self.scopes("server")["item_get"]["calls"]
            self.order(server, "s").ready()
            return self.scopes("server")["item_get"]["calls"] - before

        server = self.hot_server(budget=NO_RETRY_SOON)
        self.assertEqual(self.warnings("server"), [])
        server.go().ready().ready()
        self.assertEqual(calls_counted(), 0)
        self.cli("enable", "server", "item_get")
        self.assertEqual(calls_counted(), 200)
        self.order(server, "h")
        wait_for(lambda: self.facts("server")["functions_resting"])
        server.go().ready().ready()
        self.cli("set", "server", "budget=exact")
        wait_for(lambda: not self.facts("server")["functions_resting"])
        self.assertEqual(calls_counted(), 200)
        self.assertTrue(self.scopes("server")["item_get"]["calls_at_least"])

    def cooling_server(self, **settings):
        """Its `step` has just been too hot, and it is idle."""
        server = self.start([self.build("cooling.c", name="cooling")], functions="step,request",
                            output=self.output, **settings).ready()
        self.await_state(server.pid)
        self.order(server, "h")
        wait_for(lambda: self.facts(server.pid)["functions_resting"])
        return server.go().ready().ready()

    def test_a_function_comes_back_after_a_burst_and_no_time_is_lost_or_counted_twice(self):
        server = self.order(self.cooling_server(), "l")
        wait_for(lambda: not self.facts(server.pid)["functions_resting"], every_s=0.1)
        samples = self.ask("hits", server.pid)["samples"]
        wait_for(lambda: self.ask("hits", server.pid)["samples"] > 1.3 * samples, every_s=0.1)
        server.go().ready().ready()
        before = self.scopes(server.pid)["step"]
        self.order(server, "s").ready()
        self.assertEqual(self.scopes(server.pid)["step"]["calls"], before["calls"] + 10)
        steps, steps_ns = map(int, self.order(server, "z").finish())
        step = self.scopes()["step"]
        self.assertTrue(step["calls_at_least"] and step["calls"] <= steps, step)
        (stall,) = [call["duration_ns"]
                    for call in self.json("slow", self.output, "--match", "step")["calls"]
                    if call["duration_ns"] >= 10**8]
        self.assertAlmostEqual((step["total_ns"] - stall) / steps_ns, 1, delta=0.1)

    def test_a_stall_in_a_function_that_is_off_is_its_callers_with_a_stack_that_names_it(self):
        server = self.cooling_server(budget=NO_RETRY_SOON)
        self.cli("enable", server.pid, "request")
        wait_for(lambda: self.facts(server.pid)["sample"])
        self.order(self.order(server, "z"), "c").finish()
        stalls = [call for call in self.json("slow", self.output, "-n", 20)["calls"]
                  if call["duration_ns"] >= 10**8 and "step" in functions_of(call)]
        self.assertEqual({(call["name"], bool(call["wait"])) for call in stalls},
                         {("request", False), ("request", True)})

    def test_a_narrow_pattern_brings_samples_only_while_a_function_is_too_hot(self):
        self.hot_server("item_*")
        wait_for(lambda: self.facts("server")["sample"] == 99)
        self.cli("disable", "server", "item_get")
        wait_for(lambda: self.facts("server")["sample"] == 0)

    def test_without_samples_the_time_of_a_hot_function_is_a_lower_bound_too(self):
        self.hot_server("item_get", sample=0)
        self.assertRegex(self.cli("report").stdout,
                         r"\nitem_get \(partial\) +>[\d.]+ .?s .* >[\d.]+ .?s +>[\d,]+ ")

    def test_a_child_has_the_time_of_a_function_that_was_too_hot_at_its_fork(self):
        server = self.order(self.hot_server("item_get", budget=NO_RETRY_SOON), "f").ready().ready()
        self.order(server, "h")
        (child,) = wait_for(lambda: [process["pid"] for process in self.ask("ps")["processes"]
                                     if process["pid"] != server.pid])
        hot = wait_for(lambda: scopes_of(self.ask("report", child)).get("item_get"))
        self.assertEqual((hot["calls"], hot["calls_at_least"]), (0, True))
        self.assertGreater(hot["total_ns"], 0)

    def check_bursts(self, functions):
        """Gives the paths, and how many bursts there were."""
        host = self.start([self.build("bursting.c", "-pthread", name="bursting")],
                          functions=functions, output=self.output)
        bursts, steps, steps_ns = map(int, host.finish())
        scopes = self.scopes()
        step = scopes["step"]
        self.assertTrue(step["calls_at_least"])
        self.assertTrue(0 < step["calls"] <= steps, step)
        self.assertEqual((step["mean_ns"], step["p99_ns"]), (None, None))
        self.assertAlmostEqual(step["total_ns"] / steps_ns, 1, delta=0.15)
        self.assertEqual([(scopes[name]["calls"], "calls_at_least" in scopes[name])
                          for name in ("burst", "nap")], [(bursts, False)] * 2)
        self.assertRegex(self.cli("report", self.output).stdout,
                         rf"\nstep \(partial\) +~.* >{step['calls']:,} ")
        self.assert_adds_up(self.json("tree", self.output))
        return self.paths(), bursts

    def test_in_bursts_calls_are_a_lower_bound_and_the_time_is_right(self):
        self.check_bursts("*")

    def test_so_they_are_under_a_narrow_pattern_where_the_others_keep_their_waits(self):
        paths, bursts = self.check_bursts("step,burst,nap")
        # Calls that found the ring full are only counted.
        self.assertEqual({path for path in paths if not path.startswith("(untimed)")},
                         {"burst", "burst/step", "nap"})
        self.assertGreater(paths["nap"]["total_ns"], bursts * 4.9e6)

    def test_a_thread_that_meets_no_probe_does_not_give_its_time_to_another(self):
        host = self.start([self.build("bursting.c", "-pthread", name="bursting"), "thread"],
                          functions="step", budget=NO_RETRY_SOON, output=self.output)
        self.await_state(host.pid)
        wait_for(lambda: self.facts(host.pid)["functions_resting"])
        steps_ns = int(host.go().finish()[-1])
        nodes = [node for node in self.json("tree", self.output, "--threads")["nodes"]
                 if node["total_ns"]]
        self.assertEqual([(node["name"], node["parent"], node["tid"]) for node in nodes],
                         [("step", None, host.pid), ("step", None, None)])
        self.assertAlmostEqual(nodes[1]["total_ns"] / steps_ns, 1, delta=0.15)

    def test_where_patching_is_forbidden_enable_says_so(self):
        server = self.start(["./server", "forbid"])
        if server.line() != "ready":
            self.skipTest("needs Linux 6.3")
        self.assertIn("forbids", self.cli("enable", "server", "*", status=1).stderr)
        self.order(server, "s").ready()
        self.assertEqual((self.scopes("server"), server.stderr()), ({}, ""))

    def test_a_filter_that_kills_for_patching_makes_enable_fail(self):
        server = self.start([self.hosts / "forbid", "writable_code", "./server"])
        self.assertIn("forbids", self.cli("enable", server.ready().pid, "*", status=1).stderr)
        self.order(server, "s").ready()

    def test_every_register_comes_through(self):
        features = Path("/proc/cpuinfo").read_text().split()
        for width, feature in ((16, "sse2"), (32, "avx2"), (64, "avx512f")):
            if feature not in features:
                continue
            self.build("wide.c", f"-m{feature}", f"-DWIDTH={width}", "-pthread", name="wide")
            for budget in ("exact", "1%"):
                with self.subTest(width=width, budget=budget):
                    # Some of libc's routines for AVX-512 happen to leave the arguments alone.
                    host = self.start(["./wide"], budget=budget,
                                      GLIBC_TUNABLES="glibc.cpu.hwcaps=-AVX512VL").ready()
                    self.cli("enable", host.pid, "*")
                    self.assertEqual({host.go().line() for _ in range(10)}, {"0 wrong"})
                    self.assertLessEqual({"sum", "by_tail_call", "in_x87", "in_two"},
                                         {name.split(".")[0] for name in self.scopes(host.pid)})

    def test_the_setting_switches_functions_on_before_main_and_needs_no_daemon(self):
        server = self.start(["./server"], functions=" item_g* ,main,", dir=self.folder / "none",
                            output=self.output)
        self.order(server.ready(), "s").ready().finish()
        self.assertEqual(calls_of(self.paths()), {"main": 1, "main/item_get": 200})

    def test_and_says_if_it_matches_nothing(self):
        self.start(["./server"], functions="nix_*", output=self.output).ready().finish()
        self.assertEqual(self.warnings(), ["no_match"])

    def test_and_says_where_it_may_not(self):
        server = self.start([self.hosts / "forbid", "writable_code", "./server"], functions="*")
        self.order(server.ready(), "s").ready()
        self.await_state(server.pid)
        self.assertEqual(self.warnings(server.pid), ["cannot_patch"])

    def looping_server(self, **settings):
        server = self.start([self.build("looping.c", name="looping")], **settings).ready()
        self.await_state(server.pid)
        self.cli("enable", server.pid, "*")
        return server

    def test_callers_that_never_return_are_in_their_place_and_waiting_is_idle(self):
        server = self.looping_server(budget="exact")
        wait_for(lambda: self.ask("hits", server.pid, kind="wait").get("samples"))
        self.order(server, "s").ready()
        wait_for(lambda: self.ask("report", server.pid)["idle_ns"] > 3 * 10**8)
        calls = calls_of(self.paths(server.pid))
        self.assertEqual(calls["main/loop/request/heavy/step"], 30000)
        self.assertIn("main/loop/await_work/(waiting)", calls)
        self.assertLess(self.scopes(server.pid)["await_work"]["self_ns"], 10**8)

    def test_once_some_functions_are_too_hot_all_times_are_those_of_the_samples(self):
        server = self.order(self.looping_server(), "h")
        self.cli("set", server.pid, "sample=997")
        wait_for(lambda: self.ask("hits", server.pid)["samples"] > 2000, every_s=0.1)
        server.go().ready()
        self.cli("dump", server.pid, "-o", self.output)
        paths = self.paths()
        whole = paths["main/loop/request"]["total_ns"]
        self.assertGreater(whole, 0.9 * paths["main"]["total_ns"])
        self.assertAlmostEqual(paths["main/loop/request/heavy"]["total_ns"] / whole, 0.75,
                               delta=0.05)
        self.assertAlmostEqual(paths["main"]["total_ns"] / self.json("hits", self.output)["value"],
                               1, delta=0.02)
        self.assertEqual(sum(row["calls"] for path, row in paths.items() if path.endswith("step")),
                         self.scopes()["step"]["calls"])


@unsanitized
class Sites(Ways, Switching):
    pass


@unsanitized
@unittest.skipUnless(shutil.which("clang"), "needs clang")
class Sleds(Ways, Switching):
    compiler, package = "clang", "ringprof-xray"


@unsanitized
class FakeSleds(Case):
    def test_a_patch_that_fails_is_not_recorded_and_foreign_ids_are_ignored(self):
        self.daemon()
        host = self.host(program="fake_xray").ready()
        self.assertIn("could not patch", self.cli("enable", host.pid, "*", status=1).stderr)
        self.assertEqual(self.facts(host.pid)["functions_on"], 2)
        host.go().ready().finish()
