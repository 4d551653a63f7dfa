"""Programs that are hard on scopes still get true numbers, in bounded memory."""
import itertools
import unicodedata
import unittest

from harness import (EMULATOR, MIB, SANITIZER, Case, calls_of, native, needs_namespaces,
                     status_bytes, unsanitized)


class Misuse(Case):
    def test_longjmp_on_every_turn_does_not_grow_the_tree(self):
        self.run_host("longjmp", 20000, budget="exact")
        paths = self.paths()
        self.assertEqual(set(paths), {"loop", "loop/outer", "loop/outer/inner", "loop/later",
                                      "(untimed)", "(untimed)/outer", "(untimed)/inner"})
        self.assertEqual(paths["loop/later"]["calls"], 20000)
        self.assertEqual(self.scopes()["inner"]["calls"], 20000)
        self.assertEqual(self.facts()["unended"], 40000)

    def test_unbalanced_ends_and_begins_are_counted_and_contained(self):
        self.run_host("unbalanced")
        calls = calls_of(self.paths())
        self.assertEqual([calls[path] for path in ("turn", "turn/fine", "block", "last")],
                         [5, 5, 3, 1])
        self.assertEqual(self.scopes()["forgotten"]["calls"], 3)
        self.assertEqual((self.facts()["stray_ends"], self.facts()["unended"]), (5, 3))
        self.assertIn("5 ENDs had no BEGIN", self.cli("ps", self.output).stdout)

    def test_begins_that_never_end_are_counted_and_shown(self):
        self.run_host("never_end", 100000)
        leak = self.scopes()["leak"]
        self.assertEqual(leak["calls"] + leak["open"], 100000)
        self.assertIn("too_deep", self.warnings())

    def test_very_deep_recursion_is_counted(self):
        depth = 30000 if SANITIZER else 100000
        self.run_host("recursion", depth, budget="exact")
        scope = self.scopes()["descend"]
        self.assertEqual((scope["calls"], scope["untimed"]), (depth, depth - 499))
        self.assertEqual(self.paths()["top/after"]["calls"], 1)
        self.assertEqual(self.facts()["too_deep"], depth - 499)
        self.assert_adds_up(self.json("tree", self.output))

    def test_scopes_in_signal_handlers_are_counted(self):
        for (own_stack, handler), budget in itertools.product(
                ((0, 0), (1, 0), (1, 1), (1, 2), (1, 3)), ("exact", "0.5%")):
            words = self.run_host("signal_handlers", 1000, own_stack, handler, budget=budget)
            calls, handled = map(int, words)
            scopes = self.scopes()
            self.assertEqual(calls_of(scopes), {"loop": 1, "empty": calls, "handler": handled})
            self.assertEqual(self.paths()["loop/empty"]["calls"], calls)
            self.assertEqual(self.facts()["unended"], 0)

    @unittest.skipIf(SANITIZER == "thread", "TSan puts handlers off until a call into libc")
    def test_a_handler_may_jump_out_of_a_probe(self):
        for budget in ("exact", "2%"):
            self.run_host("jump_out_of_probes", 10000, budget=budget, memory="4M")
            scopes = self.scopes()
            self.assertEqual((scopes["outer"]["calls"], scopes["later"]["calls"]), (10000, 10000))
            placed = {path: calls for path, calls in calls_of(self.paths()).items()
                      if path.endswith("/later")}
            if budget == "exact":
                self.assertEqual(placed, {"loop/later": 10000})
            self.assertLessEqual(set(placed), {"loop/later", "(untimed)/later"})
            self.assertEqual(sum(placed.values()), 10000)
            self.assertLessEqual(len(self.paths()), 8)

    def test_a_threads_first_probe_may_be_in_a_handler(self):
        self.run_host("first_probe_in_handler")
        self.assertEqual(calls_of(self.paths()), {"handler": 100})

    def test_millions_of_names_fold_at_the_cap(self):
        count = 200000 if SANITIZER or EMULATOR else 2000000
        host = self.host("many_names", count, output=self.output, memory="8M").ready()
        if not SANITIZER and not EMULATOR:
            self.assertLess(status_bytes(host.pid, "RssAnon", "RssShmem"), 8 * MIB)
        host.finish()
        scopes = self.scopes()
        keys = [scope["calls"] for name, scope in scopes.items() if name.startswith("key ")]
        self.assertEqual(set(keys), {1})
        self.assertEqual(len(keys) + scopes["(other)"]["calls"], count)
        self.assertEqual(scopes["constant"]["calls"], 1)
        self.assertIn("memory_cap", self.warnings())

    def test_paths_fold_at_the_cap_and_totals_add_up(self):
        self.run_host("paths", 150, 150, memory="1M", budget="exact")
        scopes = self.scopes()
        self.assertEqual(sum(calls_of(scopes).values()), 150 * 151)
        self.assertGreater(scopes["(other)"]["calls"], 0)
        self.assertLessEqual(self.facts()["memory_bytes"], MIB)
        self.assert_adds_up(self.json("tree", self.output))

    def test_threads_that_only_take_a_name_leave_room_for_those_with_scopes(self):
        self.run_host("named_crowd", 200, memory="4M")
        self.assertEqual([self.scopes()["work"][field] for field in ("calls", "untimed")], [5, 0])

    def test_odd_names_stay_text_in_every_output(self):
        self.run_host("odd_names")
        self.assertEqual(set(self.scopes()), {
            'quote"back\\slash', "new\nline\ttab", "semi;colon", "\033[31mred", "<b>&amp;</b>",
            "bad\\xff\\xc3(bytes", "解析 请求", "%s%n", "x" * 1024, "zero\0byte", ""})
        for view in (["report"], ["report", "--classic"], ["tree", "--threads"], ["now"],
                     ["recent"], ["recent", "--json"]):
            text = self.cli(*view, self.output).stdout
            self.assertEqual({c for c in text if unicodedata.category(c) == "Cc"}, {"\n"})
        self.assertIn("new\\nline\\ttab", self.cli("report", self.output).stdout)

    def test_a_starved_collector_never_makes_a_probe_wait(self):
        self.run_host("starved", 200000, budget="100%", memory="4M")
        flood, paths = self.scopes()["flood"], self.paths()
        self.assertEqual(flood["calls"], 201000)
        self.assertGreater(flood["untimed"], 150000)
        self.assertEqual(paths["before/admitted"]["calls"], 1)
        self.assertEqual(paths["before/refused/afterwards"]["calls"], 10)
        self.assertEqual(sum(paths.get(f"before/{caller}/flood", {"calls": 0})["calls"]
                             for caller in ("admitted", "refused")), 201000)
        self.assert_adds_up(self.json("tree", self.output))
        self.assertIn("TIMED", self.cli("report", self.output).stdout)


class Threads(Case):
    def test_short_threads_are_counted_exactly_in_flat_memory(self):
        count = 2000 if SANITIZER or EMULATOR else 100000
        self.run_host("short_threads", count)
        self.assertEqual(calls_of(self.scopes()), {"brief": count, "destructor": count})
        # The kernel may still list a thread that has just been joined, which then has its own row.
        odd = [node["calls"] for node in self.json("tree", self.output, "--threads")["nodes"]
               if (node["thread"], node["name"], node["parent"]) == ("odd", "brief", None)]
        self.assertEqual(sum(odd), count // 2)
        self.assertLessEqual(len(odd), 5)
        self.assertLess(self.facts()["memory_bytes"], 16 * MIB)

    @needs_namespaces
    @native
    def test_a_reused_thread_id_is_another_thread(self):
        prefix = ["unshare", "-pf", "--mount-proc"]
        self.assertEqual(self.run_host("reuse_thread_id", prefix=prefix), ["500", "500"])
        self.assertEqual(calls_of(self.paths(None, "--threads")),
                         {"first:first": 1, "second:second": 1})

    @unsanitized
    @native
    def test_a_thousand_threads_with_fifty_paths_fit_the_default_cap(self):
        self.run_host("crowd", 1000, budget="exact")
        self.assertEqual(list(calls_of(self.paths()).values()), [3000] * 50)
        self.assertEqual(self.warnings(), [])

    def test_threads_past_the_cap_are_still_counted(self):
        self.run_host("crowd", 100, memory="1M")
        self.assertEqual(sum(calls_of(self.scopes()).values()), 100 * 150)
        self.assertIn("too_many_threads", self.warnings())
