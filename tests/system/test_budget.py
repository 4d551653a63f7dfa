"""The budget, and live control."""
import random
import signal

from harness import (EMULATOR, SANITIZER, SEED, Case, calls_of, paths_of, scopes_of, unsanitized,
                     wait_for)

# Calls take this many times as long there, so fewer are waited for.
SLOWNESS = 20 if SANITIZER == "thread" else 5 if EMULATOR else 1


class Live(Case):
    def setUp(self):
        super().setUp()
        self.daemon()

    def await_shedding(self, host):
        wait_for(lambda: self.ask("ps", host.pid)["processes"][0]["shed_names"])

    def live(self, host, name):
        return scopes_of(self.ask("report", host.pid)).get(name, {"calls": 0, "untimed": 0})

    def assert_true_paths(self, disabled=""):
        """In `random_nesting` a name is its parent's with one more letter."""
        for path in self.paths():
            names = [name for name in path.split("/") if name not in ("by hand", "rare")]
            if names[0] != "(untimed)" and "(other)" not in path:
                expected = [names[-1][:length] for length in range(1, len(names[-1]) + 1)]
                self.assertEqual([name for name in names if name != disabled],
                                 [name for name in expected if name != disabled], SEED)
        self.assert_adds_up(self.json("tree", self.output))
        self.assertEqual((self.facts()["unended"], self.facts()["stray_ends"]), (0, 0))


class Budget(Live):
    @unsanitized
    def test_under_budget_nothing_is_shed(self):
        host = self.host("calls", "work", 5)
        for _ in range(100):
            host.ready()
            self.assertEqual(self.live(host, "work")["untimed"], 0)
            host.go()

    def test_short_calls_give_way_stay_counted_and_return(self):
        host = self.host("flood", budget="10%").ready()
        self.await_shedding(host)
        self.assertIn("timed only now and then", self.cli("ps").stdout)

        def timed():
            tiny = self.live(host, "tiny")
            return tiny["calls"] - tiny["untimed"]

        first = timed()
        wait_for(lambda: timed() > first + 100)
        self.assertGreater(self.facts(host.pid)["cost_ppm"], 0)
        requests = int(host.go().line())
        host.ready()
        self.assertEqual(calls_of(self.scopes(host.pid)),
                         {"request": requests, "tiny": 10000 * requests})
        self.assertEqual(calls_of(self.paths(host.pid)),
                         {"request": requests, "request/tiny": 10000 * requests})
        self.assertLess(self.live(host, "request")["untimed"], requests / 2)

        wait_for(lambda: not self.facts(host.pid)["shed_names"])
        before = self.live(host, "tiny")
        host.go().ready()
        after = self.live(host, "tiny")
        self.assertEqual((after["calls"] - before["calls"], after["untimed"]),
                         (100, before["untimed"]))

    def test_ps_says_when_counting_alone_is_over_the_budget(self):
        host = self.host("flood", budget="0.001%").ready()
        wait_for(lambda: "counting_over_budget" in self.warnings(host.pid))

    def test_calls_inside_shed_calls_keep_their_paths(self):
        for budget, memory in (("2%", "64M"), ("30%", "64M"), ("100%", "4M"), ("10%", "64M")):
            host = self.host("random_nesting", SEED, budget=budget, memory=memory,
                             output=self.output).ready()
            wait_for(lambda: self.live(host, "rare")["calls"] > 500 / SLOWNESS)
            (calls,) = host.finish()
            self.assertEqual(sum(calls_of(self.scopes()).values()), int(calls))
            self.assert_true_paths()

    def test_a_shed_call_that_ends_while_the_profiler_is_stopped_is_not_left_open(self):
        host = self.host("stop_when_shed", budget="0%").ready()
        self.await_shedding(host)
        calls = int(host.go().line())
        host.ready()
        self.await_state(host.pid, "live")
        stopper = self.live(host, "stopper")
        self.assertEqual((stopper["calls"], stopper["open"]), (calls, 0))

    def test_shed_calls_show_while_open_also_after_a_death(self):
        for jumps in (0, 1):
            host = self.host("hang_when_shed", jumps, budget="0%").ready()
            self.await_shedding(host)
            turns = int(host.go().line())
            host.ready()
            for _ in ("live", "dead"):
                (thread,) = self.ask("now", host.pid)["threads"]
                self.assertEqual([call["name"] for call in thread["open"]],
                                 ["loop", "outer", "inner"])
                inner = self.live(host, "inner")
                self.assertEqual((inner["calls"], inner["open"]), (turns, 1))
                self.assertEqual(paths_of(self.ask("tree", host.pid))["loop/after"]["calls"], 1)
                self.assertEqual([path for path in self.paths(host.pid) if path.count("/") > 2], [])
                host.signal(signal.SIGKILL)
                self.await_state(host.pid, "died")

    def test_begins_left_open_inside_shed_calls_harm_nothing_after_them(self):
        host = self.host("leak_when_shed", budget="10%").ready()
        self.await_shedding(host)
        first = self.live(host, "leak")["untimed"]
        wait_for(lambda: self.live(host, "leak")["untimed"] > first + 1000000 / SLOWNESS)
        turns = int(host.go().line())
        host.ready()
        self.assertEqual(calls_of(self.scopes(host.pid)),
                         {"leaky": turns, "leak": turns, "inside": turns, "after": 100})
        paths = self.paths(host.pid)
        self.assertEqual(paths["after"]["calls"], 100)
        self.assertEqual({path for path in paths if not path.startswith("(untimed)")},
                         {"leaky", "leaky/leak", "leaky/leak/inside", "after"})


class Control(Live):
    def test_disable_and_enable_act_on_a_running_host(self):
        host = self.host("requests", 1, 10).ready()
        self.assertEqual(self.cli("disable", host.pid, "p*").stdout,
                         f"host, pid {host.pid}: 1 name disabled\n")
        self.assertEqual(self.json("disable", "host", "store")["processes"],
                         [{"pid": host.pid, "name": "host", "matched": 1}])
        host.go().ready()
        self.assertEqual(calls_of(self.scopes(host.pid)), {"request": 20, "parse": 30, "store": 10})
        self.assertEqual(self.facts(host.pid)["disabled_names"], 2)
        self.cli("enable", host.pid, "*")
        host.go().ready()
        self.assertEqual(calls_of(self.scopes(host.pid)), {"request": 30, "parse": 60, "store": 20})
        self.assertEqual(self.facts(host.pid)["disabled_names"], 0)

    def test_switching_in_the_middle_of_scopes_never_unbalances_a_thread(self):
        chance = random.Random(SEED)
        host = self.host("random_nesting", SEED, budget="2%", memory="16M",
                         output=self.output).ready()

        def change(query, **fields):
            """Under a sanitizer, draining full rings can outlast the daemon's patience."""
            def is_taken():
                code = self.ask(query, host.pid, **fields).get("error", {}).get("code")
                self.assertIn(code, (None, "no_answer") if SANITIZER else (None,))
                return code is None

            wait_for(is_taken)

        wait_for(lambda: self.live(host, "rare")["calls"])
        for _ in range(60):
            change(chance.choice(["enable", "disable"]), pattern=chance.choice(["by hand", "rab"]))
            change("set", budget=chance.choice(["0", "2", "100", "exact"]))
        host.finish()
        self.assert_true_paths(disabled="rab")

    def test_set_outranks_the_environment_however_it_is_typed(self):
        host = self.host("nothing", budget="7%").ready()
        for words, budget in ((["budget=5%"], "5%"), (["Budget", "=", "0.5", "%"], "0.5%"),
                              (["budget", "EXACT"], "exact"), (["budget= 3 %"], "3%")):
            self.assertIn(f"the budget is {budget}", self.cli("set", "host", *words).stdout)
            self.assertEqual(self.facts(host.pid)["budget"], budget)

    def test_a_bad_change_gets_a_message_and_changes_nothing(self):
        host = self.host("calls", "work", 1, budget="7%").ready()
        for arguments, status, words in (
                (["set", "host", "budget=lots"], 2, "cannot read the budget"),
                (["set", "host", "budget=101%"], 2, "up to 100%"),
                (["set", "host", "memory=1G"], 2, "not a setting that can change"),
                (["set", "host"], 2, "needs a budget"), (["disable"], 2, "needs a target"),
                (["disable", "host", "a.c", "b.c"], 2, "Quote it"),
                (["disable", "./file", "*"], 2, "is a file"),
                (["disable", "nobody", "*"], 1, "no process is named"),
                (["disable", "host", "wrok"], 1, "no scope matches")):
            self.assertIn(words, self.cli(*arguments, status=status).stderr)
        host.go().ready()
        self.assertEqual((self.facts(host.pid)["budget"], self.live(host, "work")["calls"]),
                         ("7%", 2))

    def test_a_stopped_host_takes_the_change_when_it_runs_again(self):
        host = self.host("nothing").ready()
        host.stop()
        self.assertIn("did not answer", self.cli("set", "host", "budget=9", status=1).stderr)
        host.signal(signal.SIGCONT)
        wait_for(lambda: self.facts(host.pid)["budget"] == "9%")
