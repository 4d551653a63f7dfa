"""Slow calls, tags, spans and fibers."""
import signal
import time
import unittest

from harness import (HOSTS, SANITIZER, Case, calls_of, follows_forks, moment, native, outline,
                     paths_of, wait_for)

MS = 1000000


class SlowCalls(Case):
    def test_a_stall_under_an_endless_root_is_explained(self):
        started = time.time()
        self.run_host("one_stall", budget="100%")
        calls = self.json("slow", self.output)["calls"]
        durations = [call["duration_ns"] for call in calls]
        self.assertEqual(durations, sorted(durations, reverse=True))
        self.assertNotIn("wait", {call["name"] for call in calls})

        call = self.json("slow", self.output, "--match", "request")["calls"][0]
        self.assertEqual((call["tag"], call["thread"], call["omitted_calls"]),
                         ("id-700", "worker", 0))
        self.assertEqual(call["duration_ns"], self.scopes()["request"]["max_ns"])
        self.assertEqual(outline(call["events"]),
                         [("parse", 1), ("database", 1), ("disk", 2), ("reply", 1)])
        disk, reply = call["events"][call["cause"]], call["events"][3]
        self.assertEqual((disk["name"], disk["usual_ns"]),
                         ("disk", self.scopes()["disk"]["p50_ns"]))
        self.assertGreater(disk["duration_ns"], 299 * MS)
        self.assertGreaterEqual(reply["start_ns"], disk["start_ns"] + disk["duration_ns"])
        self.assertTrue(started - 0.01 <= moment(call["time"]) <= time.time() - 0.7, call["time"])

        text = self.cli("slow", self.output, "--tag", "id-700").stdout
        self.assertRegex(text, r"request took .*, tag id-700\n(.*\n){4}.*disk  <- here\n")
        self.assertEqual(text.count(" took "), 1)

    def test_tags_are_copied_bounded_and_stay_text(self):
        self.run_host("odd_tags")
        self.assertEqual(
            {call["name"]: call["tag"]
             for call in self.json("slow", self.output)["calls"]}, {
                 "a": "x" * 63,
                 "b": '"\033[31m\n\\xff<b>',
                 "c": None
             })
        self.assertIn(r'tag "\x1b[31m\n\xff<b>', self.cli("slow", self.output).stdout)

    def test_a_tag_that_is_cut_or_replaces_another_is_marked(self):
        self.daemon()
        for tags, kept, mark in ((["x" * 64, "x" * 64], "x" * 64, ""),
                                 (["x" * 65], "x" * 64, "... (cut)"),
                                 (["x" * 62 + "éé"], "x" * 62 + "é", "... (cut)"),
                                 (["x" * 61 + "😀"], "x" * 61, "... (cut)"),
                                 (["one", "two", "two"], "two", " (replaced another)")):
            host = self.host("retagged", len(tags), *tags).ready()
            self.await_state(host.pid)
            now, text = self.json("now", host.pid), self.cli("now", host.pid, COLUMNS=200).stdout
            self.assertEqual(text.count(f"{kept}{mark}\n"), 2, text)
            host.finish()
            self.await_state(host.pid, "exited")
            calls = self.json("slow", host.pid, "--tag", tags[-1], "--last", "1h")["calls"]
            self.assertEqual([(call["tag"], "tag_cut" in call, "tag_replaced" in call)
                              for call in now["threads"][0]["open"] + now["spans"] + calls],
                             [(kept, "cut" in mark, "replaced" in mark)] * 4)
            self.assertIn(f", tag {kept}{mark}\n", self.cli("slow", host.pid).stdout)

    def test_a_waiting_call_shows_the_thread_that_held_it_up(self):
        self.run_host("held_up")
        (call,) = self.json("slow", self.output, "--match", "get")["calls"]
        self.assertEqual(call["events"][call["cause"]]["name"], "lock")
        self.assertIsNone(call["blocked_ns"])
        (holder,) = call["meanwhile"]
        self.assertEqual((holder["name"], outline(holder["events"])),
                         ("holder", [("store", 0), ("flush", 1)]))
        self.assertLess(holder["events"][1]["start_ns"], 0)

    @native
    def test_sampling_tells_that_the_thread_was_blocked(self):
        self.run_host("held_up", sample=99)
        if not self.facts()["sampler"].startswith("perf"):
            self.skipTest("perf events are refused")
        (call,) = self.json("slow", self.output, "--match", "store")["calls"]
        self.assertTrue(
            290 * MS < call["blocked_ns"] + call["preempted_ns"] <= call["duration_ns"] + MS)
        self.assertGreater(call["blocked_ns"], 250 * MS)

    @native
    def test_a_stall_in_calls_that_are_only_counted_is_found(self):
        self.daemon()
        # Every run must find it. Just after the start, chance times up to one in ten.
        self.assertTrue(any(self.find_stall()["untimed"] for _ in range(8)))

    def find_stall(self):
        host = self.host("untimed_stall", budget="0", output=self.output)
        self.await_state(host.pid)
        wait_for(lambda: self.facts(host.pid)["shed_names"] >= 2)
        host.go().ready().ready()
        first = self.facts(host.pid)["time"]
        wait_for(lambda: moment(self.facts(host.pid)["time"]) > moment(first) + 0.3)
        (made,) = host.finish()
        call = self.json("slow", self.output, "--match", "outer")["calls"][0]
        self.assertEqual((call["tag"], outline(call["events"])), ("stalled", [("inner", 1)]))
        self.assertGreater(call["duration_ns"], 290 * MS)
        self.assertEqual(calls_of(self.scopes()), {
            "loop": 1,
            "outer": int(made),
            "inner": int(made)
        })
        self.assert_adds_up(self.json("tree", self.output))
        return call

    @native
    def test_a_request_that_hangs_shows_its_tag_also_after_a_death(self):
        self.daemon()
        host = self.host("hung_request").ready()
        self.await_state(host.pid)
        wait_for(lambda: "request has been open for" in self.cli("slow", host.pid).stdout)
        for is_dead in (False, True):
            (thread,) = self.json("now", host.pid)["threads"]
            self.assertEqual([call["tag"] for call in thread["open"]], [None, "poison"])
            text = self.cli("now", host.pid).stdout
            self.assertRegex(text, r"TAG\n.*loop\n.* request +poison\n")
            self.assertEqual("saw the death" in text, is_dead)
            host.signal(signal.SIGKILL)
            self.await_state(host.pid, "died")

    @native
    def test_the_black_box_has_slow_calls_and_spans(self):
        self.daemon()
        host = self.host("stall_and_die").ready()
        self.await_state(host.pid)
        host.go().finish(-signal.SIGKILL)
        last = self.await_dump(self.state_dir)
        calls = {call["name"]: call for call in self.json("slow", last)["calls"]}
        self.assertEqual((calls["request"]["tag"], len(calls["request"]["events"])), ("id-7", 4))
        self.assertEqual(outline(calls["ended"]["events"]), [("step", 1)])
        self.assertEqual([(span["name"], span["tag"]) for span in self.json("now", last)["spans"]],
                         [("open", "last")])


class Spans(Case):
    def rows(self):
        return {(row["name"], row["kind"]): row
                for row in self.json("report", self.output)["scopes"]}

    def test_a_span_gathers_its_scopes_from_every_thread(self):
        self.run_host("span_across_threads")
        (call,) = self.json("slow", self.output, "--match", "GET")["calls"]
        self.assertEqual((call["kind"], call["tag"]), ("span", "key:1"))
        self.assertEqual(outline(call["events"]),
                         [("parse", 1), ("work", 1), ("query", 2), ("send", 1)])
        self.assertEqual(len({event["tid"] for event in call["events"]}), 3)
        self.assertEqual([event["open"] for event in call["events"]], [False, False, False, True])
        self.assertGreater(call["duration_ns"], 50 * MS)

        rows = self.rows()
        self.assertEqual([(rows[key]["calls"], rows[key]["open"]) for key in
                          (("GET", "span"), ("request", "span"), ("request", "scope"))],
                         [(1, 0), (0, 1), (1, 0)])
        self.assertEqual((rows["GET", "span"]["self_ns"], rows["GET", "span"]["total_ns"]),
                         (0, call["duration_ns"]))
        self.assert_adds_up(self.json("tree", self.output))
        self.assertEqual([span["tag"]
                          for span in self.json("now", self.output)["spans"]], ["leaked"])
        self.assertRegex(self.cli("now", self.output).stdout, r"\nrequest .* leaked\n")

    def test_spans_that_change_threads_are_each_counted_once(self):
        for budget, memory in (("exact", "64M"), ("exact", "2M"), ("100%", "2M"), ("2%", "64M")):
            with self.subTest(budget=budget, memory=memory):
                self.run_host("many_spans", 4, 20000, int((budget, memory) == ("exact", "64M")),
                              budget=budget, memory=memory)
                scopes = self.scopes()
                self.assertEqual(calls_of(scopes), {"job": 80000, "step": 80000})
                self.assertEqual(scopes["job"]["open"], 0)
                if (budget, memory) == ("exact", "64M"):
                    self.assertEqual(scopes["job"]["untimed"], 0)
                    calls = self.json("slow", self.output, "--match", "job")["calls"]
                    self.assertGreater(len(calls), 1)
                    for call in calls:
                        self.assertEqual(outline(call["events"]), [("step", 1)])

    def test_spans_that_never_end_make_way(self):
        self.run_host("leaked_spans", 5000, memory="4M", budget="exact")
        leaked, later = self.scopes()["leaked"], self.scopes()["later"]
        self.assertLess(leaked["open"], 1024)
        self.assertEqual(leaked["open"] + leaked["untimed"], 5000)
        self.assertEqual((later["calls"], later["untimed"]), (10, 0))
        self.assertIn("unended_spans", self.warnings())

    @native
    def test_the_budget_sheds_spans_and_still_counts_them(self):
        self.daemon()
        host = self.host("span_flood", output=self.output).ready()
        self.await_state(host.pid)
        wait_for(lambda: host.go().ready() and self.facts(host.pid)["shed_names"])
        before = self.scopes(host.pid)["GET"]
        host.go().ready()
        (made,) = host.finish()
        after = self.scopes()["GET"]
        self.assertEqual(after["calls"], int(made))
        self.assertGreater(after["untimed"], before["untimed"])

    def test_spans_that_are_open_over_a_stop_count_as_untimed(self):
        self.run_host("span_over_stop")
        self.assertEqual(
            {name: (row["untimed"], row["open"])
             for name, row in self.scopes().items()}, {
                 "during": (1, 0),
                 "after": (1, 0)
             })

    @native
    @follows_forks
    def test_a_child_leaves_its_parents_spans_alone(self):
        self.run_host("span_over_fork", output=self.folder / "%p.ringprof")
        rows = [self.scopes(file) for file in self.folder.glob("*.ringprof")]
        self.assertCountEqual([{name: (row["calls"], row["open"]) for name, row in scopes.items()}
                               for scopes in rows],
                              [{"parent": (1, 0), "own": (0, 1)}, {"own": (0, 1)}])


@unittest.skipIf(b"swapcontext" not in (HOSTS / "host").read_bytes(), "musl has no swapcontext")
@unittest.skipIf(SANITIZER, "a sanitizer would have to be told of each switch")
class Fibers(Case):
    def test_each_fiber_keeps_its_stack_from_thread_to_thread(self):
        host = self.host("fibers", 6, output=self.output, budget="exact").ready()
        host.signal(signal.SIGUSR2)
        dump = self.await_dump(pattern="host-*.ringprof")
        fibers = [thread for thread in self.json("now", dump)["threads"] if thread["fiber"]]
        self.assertCountEqual([[scope["name"] for scope in fiber["open"]] for fiber in fibers],
                              3 * [["odd", "inner"], ["even", "inner"]])
        self.assertEqual(self.warnings(dump), [])
        tree = self.json("tree", dump)
        self.assert_adds_up(tree)
        self.assertEqual(calls_of(paths_of(tree)),
                         {"scheduler": 152, "scheduler/poll": 6 * 152,
                          **{name + path: 150 for name in ("odd", "even")
                             for path in ("", "/inner", "/inner/leaf")}})
        for call in self.json("slow", dump, "--match", "odd")["calls"]:
            self.assertIn(call["tag"], ("fiber-1", "fiber-3", "fiber-5"))
            self.assertEqual(outline(call["events"]), [("inner", 1), ("leaf", 2)])
        host.finish()
        self.assertEqual((self.scopes()["inner"]["untimed"], self.facts()["unended"]), (6, 12))

    def test_more_fibers_than_fit_are_still_counted(self):
        self.run_host("fibers", 200, memory="4M")
        self.assertEqual((self.scopes()["leaf"]["calls"], self.scopes()["inner"]["calls"]),
                         (200 * 50, 200 * 51))
        self.assertIn("too_many_threads", self.warnings())


class FibersSlots(Case):
    def test_a_burst_of_fibers_leaves_room_for_threads(self):
        self.run_host("fiber_burst", memory="4M")
        self.assertEqual((self.scopes()["connection"]["calls"], self.scopes()["late"]["untimed"]),
                         (300, 0))

    def test_a_fiber_ends_with_the_thread_that_was_running_it(self):
        self.run_host("fiber_exits", memory="4M")
        self.assertEqual(self.scopes()["left"]["calls"] + self.scopes()["left"]["open"], 300)
        self.assertEqual(self.warnings(), ["unended"])

    @native
    def test_signals_during_switches_lose_no_slot_and_no_call(self):
        steps, handled = map(int, self.run_host("fiber_signals"))
        self.assertEqual(calls_of(self.scopes()), {"step": steps, "handler": handled})
        self.assertLessEqual(len(self.json("recent", self.output)["threads"]), 4)


class FindingTheRequest(Case):
    def setUp(self):
        super().setUp()
        self.daemon()
        self.server = self.host("throttled", output=self.output).ready()
        self.await_state(self.server.pid)
        self.server.finish()
        self.await_state(self.server.pid, "exited")

    def test_work_is_kept_beside_longer_waits_and_is_not_its_own_neighbour(self):
        for source in ([self.output], ["host", "--last", "1h"]):
            (call,) = self.json("slow", *source, "--match", "request", "--tag", "/search")["calls"]
            self.assertEqual((outline(call["events"]), call["meanwhile"]),
                             ([("handler", 1), ("work", 2)], []))
            self.assertTrue(30 * MS <= call["work_ns"] <= call["duration_ns"], call)

    def test_scopes_have_the_tag_of_their_span(self):
        calls = self.json("slow", self.output, "--tag", "/search")["calls"]
        self.assertEqual({call["name"] for call in calls}, {"request", "handler", "work"})

    def test_a_tag_that_is_not_found_is_told_how_slow_a_call_had_to_be(self):
        durations = [call["duration_ns"] for call in
                     self.json("slow", self.output, "--match", "request")["calls"]]
        for source in ([self.output], ["host", "--last", "1h"]):
            reply = self.json("slow", *source, "--tag", "/other")
            self.assertEqual((reply["calls"], reply["sure_to_keep_ns"]), ([], durations[7]))
            self.assertRegex(self.cli("slow", *source, "--tag", "/other").stdout,
                             r"a call of request had to take [\d.]+ ms, or to have .* of work")
