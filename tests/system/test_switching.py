"""Functions that are switched on while a program runs, with gcc's sites and with XRay's sleds."""
import shutil
import unittest
from pathlib import Path

from harness import Case, calls_of, scopes_of, unsanitized, wait_for
from switching import Switching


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

    def test_hot_functions_take_turns_and_return(self):
        server = self.start(["./server"]).ready()
        self.cli("enable", "server", "*")
        self.order(server, "h")

        def hot():
            return scopes_of(self.ask("report"))["item_get"]

        wait_for(lambda: self.facts("server")["functions_resting"])
        calls = hot()["calls"]
        wait_for(lambda: hot()["calls"] > calls)
        self.assertTrue(hot()["partial"])
        wait_for(lambda: hot().get("calls_error") and hot()["untimed"] > 0.9 * hot()["calls"])
        self.assertIn("item_get (partial)", self.cli("report").stdout)
        self.assertEqual(self.warnings("server"), [])
        server.go().ready().ready()
        wait_for(lambda: not self.facts("server")["functions_resting"])
        calls = hot()["calls"]
        self.order(server, "s").ready()
        self.assertEqual(hot()["calls"], calls + 200)

    def resting_server(self):
        server = self.start(["./server"]).ready()
        self.cli("enable", "server", "*")
        self.order(server, "h")
        wait_for(lambda: self.facts("server")["functions_resting"])
        return server

    def test_a_child_marks_the_functions_that_were_resting_at_its_fork(self):
        server = self.order(self.resting_server(), "f").ready().ready()
        self.order(server, "h")
        (child,) = wait_for(lambda: [process["pid"] for process in self.ask("ps")["processes"]
                                     if process["pid"] != server.pid])
        hot = wait_for(lambda: scopes_of(self.ask("report", child)).get("item_get"))
        self.assertTrue(hot["partial"])

    def test_a_stop_during_a_turn_unpatches_the_resting_functions(self):
        server = self.order(self.resting_server(), "t").ready()
        self.assertEqual(server.line(), "unpatched")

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

    def test_while_functions_rest_their_times_are_those_of_the_samples(self):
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
