"""The page says how old, how exact and of which time its numbers are, and what has ended."""
import re
import signal

from harness import moment, wait_for
from pages import PageCase


class Ages(PageCase):
    def test_an_exit_is_told_among_several_under_a_range_and_after_a_restart(self):
        tab = self.tab
        self.open("--history-step", "1s")
        first, last = (self.host("on_demand").ready().do("work", 2) for _ in range(2))
        for host in (first, last):
            self.await_state(host.pid)
        first.finish()
        self.visit("target=host")
        tab.shows("#exits", f"pid {first.pid}, exited at")
        self.assertIn("2 processes, of which 1 ended", tab.each("#summary")[0])
        self.assertNotIn("No process", tab.each("#exits")[0])
        last.finish()
        tab.shows("#exits", "the last of 2 that ended. No process of that name is running.")
        self.visit(f"target={last.pid}&last=1h")
        tab.shows("#exits", f"pid {last.pid}, exited at")
        self.visit("target=host&last=1s")
        tab.shows("#trouble", f"pid {last.pid}, exited at")
        self.stop_daemon(self.web)
        self.http_daemon(port=self.web.port)
        self.visit("target=host")
        tab.shows("#exits", f"pid {last.pid}, exited at")
        self.assertEqual(([row[4] for row in tab.rows("#scopes")], tab.each("#trouble")),
                         (["4"], []))
        tab("click", "#tabs >> text=Now")
        tab.shows("#trouble", f"pid {last.pid}, exited at")
        self.forget_refusals()

    def test_a_stopped_daemon_is_told_with_the_age_of_the_numbers_and_not_waited_out(self):
        tab = self.tab
        self.open()
        self.host("on_demand").ready().do("work", 1)
        tab.shows("#scopes", "work")
        tab("evaluate", "{ const rest = pageFeed.rest; window.rests = [];"
                        "pageFeed.rest = ms => (rests.push(ms), rest.call(pageFeed, ms)) } 0")
        self.web.stop()
        tab.shows("#age", "The daemon has not answered for")
        self.assertRegex(tab.each("#age")[0], r"These numbers are \d+ s old")
        self.assertEqual((tab.each("#trouble"), tab.each("body", "element.className")),
                         ([], ["cut-off"]))
        self.web.signal(signal.SIGCONT)
        wait_for(lambda: not tab.each("#age"), 0.05)
        self.assertLess(max(tab("evaluate", "rests")), 9000)
        tab("click", "#pause")
        tab.shows("#age", "Paused. These numbers are")

    def test_times_have_the_zone_of_the_browser(self):
        tab = self.tab
        tab("zone", "Asia/Kathmandu")
        self.open("--history-step", "1s")
        self.host("on_demand").ready().do("work", 1, 1000)
        for view, parts in (("profile", ["#summary", "#strip"]), ("slow", ["#calls", "#timeline"]),
                            ("now", ["#moment"]), ("profile&last=1m", ["#summary"])):
            self.visit(f"view={view}")
            for part in parts:
                tab.shows(part, " GMT+5:45")
        (call,) = self.json("slow")["calls"]
        minutes = int(moment(call["time"]) // 60 + 5 * 60 + 45) % (24 * 60)
        self.visit("view=slow")
        tab.shows("#calls", f"{minutes // 60:02}:{minutes % 60:02}:")


class Downloads(PageCase):
    def stacks(self):
        name = self.download("Folded stacks")
        return name, dict(line.rsplit(" ", 1)
                          for line in (self.folder / "got").read_text().splitlines())

    def test_a_paused_page_gives_the_numbers_that_it_shows_also_by_thread(self):
        tab = self.tab
        self.open()
        host = self.host("on_demand").ready().do("early", 5, 1000)
        for fragment, root in (("", ""), ("last=1m", ""), ("threads=1", "host;")):
            self.visit(fragment)
            tab.shows("#scopes", "early")
            tab("click", "#pause")
            wait_for(lambda: not tab("evaluate", "pageFeed.askedAt"))
            host.do("early", 5, 1000)
            name, stacks = self.stacks()
            self.assertEqual(stacks, {f"{root}early": str(tab("evaluate", "flame.tree.total[0]"))})
            clock = re.findall(r"(\d\d):(\d\d):(\d\d)", tab.each("#summary")[0])[-1]
            self.assertRegex(name, rf"scopes-{'by-thread-' * bool(root)}\d+-{''.join(clock)}\.")

    def test_a_paused_range_comes_from_the_history_where_the_daemon_lacks_it(self):
        tab = self.tab
        self.open("--history-step", "1s")
        host = self.host("on_demand").ready().do("early", 5, 1000)
        self.visit("last=1m")
        tab.shows("#scopes", "early")
        tab("click", "#pause")
        self.await_windows(len(self.ask("trend")["windows"]) + 3)
        host.do("late", 5, 1000)
        self.download("Prometheus text")
        self.assertEqual(set(re.findall("early|late\\b", (self.folder / "got").read_text())),
                         {"early"})
        self.stop_daemon(self.web)
        self.http_daemon(port=self.web.port)
        self.assertEqual(list(self.stacks()[1]), ["early"])
        self.forget_refusals()


class Marks(PageCase):
    def test_a_search_for_a_tag_in_any_case_lists_the_call_with_the_wait_and_the_holder(self):
        tab = self.tab
        self.open()
        host = self.host("span_held_up", sample=99).ready()
        self.await_state(host.pid)
        wait_for(lambda: host.go().ready() and any(
            call["holder"] for call in self.json("slow", "--match", "handler")["calls"]))
        self.assertRegex(self.cli("slow", "--tag", "user*").stdout,
                         r"(?s)request took.*handler took.*waited for a mutex.*held it")
        for page, fragment in ((None, ""), (None, "&last=1h"), (self.report("host"), "")):
            self.visit(f"view=slow&search=ünal{fragment}", page)
            tab.shows("#calls", "requestspanuser Ünal")
            tab("click", "#calls td >> text=handler")
            tab.shows("#timeline", "It waited for a mutex")
            self.assertRegex(tab.each("#timeline")[0], "Held by .*hold_a_while")

    def test_a_tag_that_was_cut_or_replaced_another_says_so(self):
        self.run_host("odd_tags")
        self.visit("view=slow", self.report(self.output))
        self.tab.shows("#calls", "x" * 63 + "… (cut) (replaced another)")

    def test_a_frame_without_a_name_or_an_address(self):
        self.run_host("odd_tags")
        self.visit("", self.report(self.output))
        self.assertEqual(self.tab("evaluate", "[[null, null], [null, 16], ['a.so', null]].map("
                                  "([module, offset]) => frameLine({module, offset}).textContent)"),
                         ["(unknown)", "0x10", "a.so+0x0"])

    def test_self_time_around_a_shed_scope_is_an_estimate_and_counts_are_exact(self):
        tab = self.tab
        self.open("--history-step", "1s")
        host = self.host("exact_around_shed", budget="0.1%").ready()
        self.await_state(host.pid)

        def changes():
            reply = self.ask("diff", last="1s", metric="self") if host.go().ready() else None
            return [row for row in reply.get("scopes", []) if row["name"] == "outer"
                    and all((row[side] or {}).get("self_error_ns") for side in ("before", "after"))
                    ] and "from={from}&to={to}".format(**reply["after"]) + \
                "&baseFrom={from}&baseTo={to}".format(**reply["before"])

        self.await_windows(3)
        times = wait_for(changes)
        self.visit(f"change=self&{times}")
        outer = {row[0]: row for row in wait_for(lambda: tab.rows("#changes"))}["outer"]
        self.assertEqual([cell[0] == "~" for cell in outer[2:4] + outer[5:]],
                         [True, True, False, False])
        _, own, _, share, total, calls, *_ = tab.rows("#scopes")[0]
        self.assertEqual([cell[0] == "~" for cell in (own, share, total, calls)],
                         [True, True, False, False])
        tab("evaluate", "flame.point(flame.tree.find(['outer']))")
        self.assertRegex(tab.each("#flame-detail")[0],
                         r"^outer · total \d.* self ~[^·]*· \d+ calls?.*: self ~.* → ~")
        tab("check", "#callers")
        tab("evaluate", "flame.point(flame.tree.find(['outer']))")
        self.assertRegex(tab.each("#flame-detail")[0], "^outer · total ~")
        self.visit(f"change=calls&{times}")
        self.assertNotIn("~", str(wait_for(lambda: tab.rows("#changes"))))

    def test_hosts_has_shedding_and_the_sampling_of_the_heap(self):
        self.open()
        shedding = self.host("on_demand", budget="0.1%").ready()
        growing = self.host("grows", program="allocating", heap="64K").ready()
        self.await_state(growing.pid)
        self.await_state(shedding.pid)
        self.visit("view=hosts")

        def cells():
            shedding.do("tiny", 1000000)
            rows = [dict(zip(self.tab.each("#hosts th"), row)) for row in self.tab.rows("#hosts")]
            return {int(row["Pid"]): (row["Shed"], row["Heap"]) for row in rows}

        wait_for(lambda: cells() == {shedding.pid: ("1 scope", "off"),
                                     growing.pid: ("none", "every 64.0 KiB")})
