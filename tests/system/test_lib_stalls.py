"""No stall is missed, whatever the budget sheds."""
import os
import signal
import time

from harness import Case, native, outline, wait_for

MS = 1000000
TICK_NS = time.clock_getres(6) * 1e9  # of CLOCK_MONOTONIC_COARSE
# Of 200 stalls. tests/bench/ticks.c shows how rare they are, but one hold-up can cover a few.
MOST_WITHOUT_TICK = 4


@native
class Stalls(Case):
    def shedding(self, names, *scenario, **options):
        host = self.host(*scenario, output=self.output, **options).ready()
        self.await_state(host.pid)
        wait_for(lambda: self.facts(host.pid)["shed_names"] >= names)
        return host

    def check_planted(self, burners, **options):
        self.daemon()
        # With the memory for all eight places of each name, so that no preemption takes a stall's.
        host = self.shedding(402, "planted_stalls", burners, memory="256M", **options)
        words = host.go().finish()
        calls = {(call["name"], call["tag"]): call
                 for call in self.json("slow", self.output, "--tag", "stall*")["calls"]}
        scopes = self.scopes()
        self.assertEqual(len(words), 3 * 200)
        self.assertLessEqual(words[2::3].count("0"), MOST_WITHOUT_TICK)
        for which in range(200):
            inside_ns, outside_ns, has_ticked = words[3 * which:3 * which + 3]
            if has_ticked == "0":
                continue
            if any((f"{name}{which}", f"stall{which}") not in calls for name in ("inner", "outer")):
                kept = self.cli("slow", self.output, "--match", f"*er{which}", "-n", 20).stdout
                self.fail(f"stall {which} of {inside_ns} ns is missing. "
                          f"{scopes[f'inner{which}']}\n{self.facts()}\n{kept}")
            inner, outer = (calls[f"{name}{which}", f"stall{which}"] for name in ("inner", "outer"))
            self.assertLessEqual(int(inside_ns) - TICK_NS, inner["duration_ns"], which)
            self.assertLessEqual(inner["duration_ns"], int(outside_ns) + TICK_NS, which)
            self.assertIn((inner["name"], 1), outline(outer["events"]))
            self.assertGreaterEqual(scopes[inner["name"]]["max_ns"], inner["duration_ns"])
        self.assertGreater(sum(call["approximate"] for call in calls.values()), 300)

    def test_200_of_200_are_found_at_the_default_budget(self):
        self.check_planted(0)

    def test_and_with_no_budget_while_all_cores_are_busy(self):
        self.check_planted(min(2 * len(os.sched_getaffinity(0)), 64), budget="0")

    def test_and_while_the_queue_of_records_is_full(self):
        words = self.run_host("stalls_at_full_queue")
        calls = {(call["name"], call["tag"]): call
                 for call in self.json("slow", self.output, "--tag", "stall*", "-n", 500)["calls"]}
        scopes = self.scopes()
        self.assertEqual(len(words), 3 * 201)
        self.assertLessEqual(words[2::3].count("0"), MOST_WITHOUT_TICK)
        for which in range(201):
            inside_ns, outside_ns, has_ticked = map(int, words[3 * which:3 * which + 3])
            name = f"stall{which}"
            self.assertEqual(scopes[name]["calls"], 1)
            if has_ticked:
                self.assertTrue((name, name) in calls, f"{inside_ns} ns: {scopes[name]}")
                self.assertLessEqual(inside_ns - TICK_NS, calls[name, name]["duration_ns"], which)
                self.assertLessEqual(calls[name, name]["duration_ns"], outside_ns + TICK_NS, which)
                self.assertGreaterEqual(scopes[name]["max_ns"], calls[name, name]["duration_ns"])
                self.assertGreaterEqual(scopes[name]["total_ns"], inside_ns - TICK_NS, which)
        self.assertGreater(sum(call["approximate"] for call in calls.values()), 190)

    def test_deep_calls_keep_their_paths_while_the_queue_is_full(self):
        self.daemon()
        host = self.host("deep_at_full_queue", output=self.output).ready()
        self.await_state(host.pid)
        (thread,) = self.ask("now", host.pid)["threads"]
        self.assertEqual(len(thread["open"]), 300)
        deep = self.scopes(host.pid)["deep"]
        self.assertEqual((deep["calls"], deep["open"]), (99 * 300, 300))
        wait_for(lambda: self.scopes(host.pid)["deep"]["total_ns"] > 50 * MS)
        host.finish()
        self.assertEqual((self.scopes()["deep"]["calls"], self.facts()["unended"]), (30000, 0))
        self.assertGreater(self.paths()["/".join(["deep"] * 300)]["total_ns"], 30 * MS)

    def test_a_hang_in_shed_calls_shows_its_tags_and_its_age_also_after_a_death(self):
        self.daemon()
        host = self.shedding(3, "tagged_hang", budget="0").go().ready()

        def open_calls():
            (thread,) = self.ask("now", host.pid)["threads"]
            return thread["open"]

        wait_for(lambda: all((call["age_ns"] or 0) > 200 * MS for call in open_calls()))
        for _ in ("live", "dead"):
            self.assertEqual([(call["name"], call["tag"]) for call in open_calls()],
                             [("request", "poison"), ("query", "a tag of more than eight bytes"),
                              ("lock", None)])
            self.assertEqual([call.get("tag_replaced") for call in open_calls()],
                             [None, True, None])
            self.assertGreater(self.scopes(host.pid)["lock"]["total_ns"], 200 * MS)
            host.signal(signal.SIGKILL)
            self.await_state(host.pid, "died")
