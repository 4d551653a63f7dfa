"""What the page says of a slowdown, a hang and a crash, and its controls meanwhile."""
import re
import signal
import time
from datetime import datetime, timezone

from harness import wait_for
from pages import PageCase, count_of
from switching import Switching


def stamp(seconds):
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class Incidents(PageCase):
    def test_colours_and_the_table_of_changes_are_those_of_diff(self):
        tab = self.tab
        self.open("--history-step", "1s")
        host = self.host("saturated").ready()
        self.await_windows(3)
        before = self.ask("trend")["windows"]
        host.go().ready()
        self.await_windows(len(self.ask("trend")["windows"]) + 4)
        after = self.ask("trend")["windows"][-3:-1]
        times = {"baseFrom": before[0]["from"], "baseTo": before[-1]["from"],
                 "from": after[0]["to"], "to": after[-1]["to"]}
        self.visit("change=1&" + "&".join(f"{key}={value}" for key, value in times.items()))
        rows = wait_for(lambda: tab.rows("#changes"))
        changes = self.json("diff", "--from", times["from"], "--to", times["to"], "--base-from",
                            times["baseFrom"], "--base-to", times["baseTo"])["scopes"]
        self.assertEqual([row[:2] for row in rows],
                         [[row["name"], row["verdict"]] for row in changes])
        self.assertEqual(rows[0][:2], ["slowed", "rose"])
        self.assert_time(rows[0][2], changes[0]["before"]["mean_ns"])
        for change in changes:
            path = ["turn"] + [change["name"]] * (change["name"] != "turn")
            self.assertRegex(tab("evaluate", f"flame.colourOf(flame.tree.find({path}), false)"),
                             {"rose": "^hsl.4 ", "fell": "^hsl.212 ", "noise": " 10% "}[
                                 change["verdict"]])

    def compare(self, fragment, *steps):
        """Shows the changes from a range with the first step to a longer one with the second."""
        def edge():
            now_ms = time.time() * 1000
            points = wait_for(lambda: [
                int(point.stem) for point in self.state_dir.glob("history-1/*/*[0-9].ringprof")
                if int(point.stem) > now_ms], 0.1)
            return stamp(min(points) / 1000)

        self.await_windows(1)
        start = edge()
        steps[0]()
        middle = edge()
        steps[1]()
        edge()
        times = f"baseFrom={start}&baseTo={middle}&from={middle}&to={edge()}"
        self.visit(f"{fragment}&{times}")
        return {row[0]: row[1:] for row in wait_for(lambda: self.tab.rows("#changes"))}, times

    def test_sums_are_compared_per_second_and_a_leap_from_few_calls_is_no_noise(self):
        self.open("--history-step", "1s")
        host = self.host("on_demand").ready()
        rows, times = self.compare("change=1", lambda: host.do("work", 3),
                                   lambda: host.do("work", 368))
        self.assertEqual(rows["work"][0], "calls rose")
        self.visit(f"change=calls&{times}")
        _, verdict, *rates, _, _, _ = wait_for(lambda: self.tab.rows("#changes"))[0]
        self.assertEqual(verdict, "rose")
        diff = self.tab("evaluate", "pageFeed.data.diff")
        for text, calls, side in zip(rates, (3, 368), ("before", "after")):
            rate = calls * 1e9 / diff[side]["window_ns"]
            self.assertAlmostEqual(float(text.removesuffix("/s")), rate, delta=rate / 100)

    def test_a_steady_leak_is_no_noise(self):
        self.open("--history-step", "1s")
        host = self.host("grows", program="allocating", heap="64K").ready()
        rows, _ = self.compare("change=1&source=samples_heap", *[lambda: host.go().ready()] * 2)
        self.assertIn(rows["leak_here"][0], ("keeps growing", "rose"), rows)

    def test_a_process_without_scopes_opens_on_its_samples_with_namesakes_apart(self):
        tab = self.tab
        self.open()
        host = self.host("namesakes", 200, sample=999, name="4711").ready()
        self.await_state(host.pid)
        host.go().ready()
        self.cli("set", "name:4711", "sample=0")
        tab("selectOption", "#target", {"label": "4711"})
        tab.shows("#samples", "burn")
        self.assertIn("target=name%3A4711", tab("url"))
        tab("click", "#samples nav >> text=Thread")
        threads = {str(hit["tid"] or ""): hit["samples"]
                   for hit in self.json("hits", host.pid, "--by", "thread")["hits"]}
        self.assertGreater(len(threads), 1)
        self.assertEqual({row[1]: count_of(row[2]) for row in tab.rows("#samples")}, threads)
        tab("check", "#threads")
        roots = "flame.tree.childrenOf(0).map(path => flame.tree.nameOf(path))"
        wait_for(lambda: set(tab("evaluate", roots))
                 == {f"host {tid}" if tid else "(not sampled)" for tid in threads})
        host.finish()
        tab("selectOption", "#target", {"label": f"\u20034711, pid {host.pid}, exited"})
        tab.shows("#summary", "exited")

    def test_the_heap_has_the_rows_of_hits_and_says_what_has_no_stack(self):
        self.run_host("family", 1600, 10000, program="allocating", heap="1K", memory="2M")
        page = self.report(self.output)
        for kind, words, loss in (("heap", "Bytes in use", "found no room"),
                                  ("alloc", "Bytes allocated", "too fast for their stacks")):
            self.visit(f"source=samples_{kind}", page)
            self.tab.shows("#samples", words)
            self.tab.shows("#samples", loss)
            hits = self.json("hits", self.output, "--kind", kind)["hits"]
            self.assertEqual({row[0] for row in self.tab.rows("#samples") if row[2] != "0 B"},
                             {hit["name"] for hit in hits})

    def test_the_heap_says_how_much_resident_memory_no_row_explains(self):
        self.open()
        host = self.host("maps", program="allocating", heap="on").ready()
        self.await_state(host.pid)
        self.visit("source=samples_heap")
        self.tab.shows("#samples", "No row explains")

    def test_estimates_are_marked_in_the_flame_graph(self):
        self.open()
        host = self.host("on_demand", budget="0.1%").ready()
        self.await_state(host.pid)
        wait_for(lambda: "total_error_ns" in self.scopes(host.do("tiny", 1000000).pid)["tiny"])
        self.visit("")
        self.tab.shows("#flame-detail", "~ marks an estimate")
        self.tab("evaluate", "flame.point(flame.tree.find(['tiny']))")
        self.assertRegex(self.tab.each("#flame-detail")[0], "^tiny · total ~.* ± ")

    def test_a_slow_call_has_its_wait_and_its_holder(self):
        self.open()
        host = self.host("held_for_long", sample=99).ready()
        self.await_state(host.pid)

        def has_holder():
            host.go().ready()
            return self.json("slow", host.pid)["calls"][0]["holder"]

        wait_for(has_holder)
        self.visit("view=slow")
        self.tab.shows("#timeline", "It waited for a mutex")
        self.assertRegex(self.tab.each("#timeline")[0],
                         "Held by .*, which was waiting.*hold_a_while")

    def check_last_moments(self, page, hung, crashed):
        tab = self.tab
        self.visit("" if page else "last=1h", page)
        tab.shows("#deaths", f"pid {crashed}, died")
        wait_for(lambda: tab.each("#strip rect.column") and tab.each("#strip text.death"))
        tab("click", "#deaths >> text=Its last moments")
        tab.shows("#alarms", "crashed with SIGSEGV at address 0x18")
        self.assertRegex(tab.each("#alarms .stack")[0], r"^write_nowhere +crashing\.c:\d+")
        self.assertEqual(tab.rows("#inside")[0][1], "request")
        self.visit("view=now" + "&target=host" * (not page), page)
        tab.shows("#alarms", "Deadlock")
        rows = tab.rows("#inside")
        self.assertEqual([(re.sub(r".*\d", "", row[0]), int(row[1]))
                          for row in rows[:2] + rows[-1:]],
                         [("deadlock", hung), ("deadlock", hung), ("crashed", crashed)])
        tab("click", "#tabs >> text=Hosts")
        tab("click", f"#hosts tr:has-text('{hung}') a")
        tab.shows("#summary", f"pid {hung}")
        self.assertEqual(tab.names("#scopes"), ["bystanderopen"])

    def test_a_hang_and_a_crash_live_and_in_a_report_of_a_range(self):
        self.open("--history-step", "1s")
        hung = self.host("deadlock", 2)
        crashing = self.host("crash", "segv", "thread", crash="on")
        crashing.line()
        self.await_state(crashing.ready().pid)
        self.await_windows(2)
        crashing.finish(-signal.SIGSEGV)
        self.await_state(crashing.pid, "died")
        wait_for(lambda: self.json("now", hung.pid, "--stacks")["deadlocks"])
        self.check_last_moments(None, hung.pid, crashing.pid)
        self.check_last_moments(self.report("--last", "1h"), hung.pid, crashing.pid)
        (self.folder / "served.html").write_bytes(self.get("/api/export?format=html&last=1h").body)
        self.check_last_moments((self.folder / "served.html").as_uri(), hung.pid, crashing.pid)

    def test_a_report_has_the_percentiles_over_time(self):
        self.open("--history-step", "1s")
        host = self.host("saturated").ready()
        self.await_windows(3)
        self.visit("scope=slowed", self.report(host.pid, "--last", "1m"))
        self.assertGreater(len(self.tab.each("#percentiles circle.p50")), 2)

    def test_typed_times_and_a_range_that_has_not_ended(self):
        tab = self.tab
        self.open("--history-step", "1s")
        host = self.host("on_demand").ready().do("early", 5)
        self.await_state(host.pid)
        self.visit(f"from={stamp(time.time() - 60)}&to={stamp(time.time() + 3600)}")
        tab.shows("#scopes", "early")
        host.do("late", 5)
        tab.shows("#scopes", "late")
        link = tab("url")
        for text, complaint in (("2999-01-01T00:00", "earlier than To"),
                                ("0020-01-01T00:00", "whole date"), ("", "whole date")):
            tab("fill", "#from", text)
            tab("press", "#from", "Enter")
            tab.shows("#range-error", complaint)
            self.assertEqual(tab("url"), link)
        tab("fill", "#from", "2020-01-01T00:00")
        self.assertEqual(tab("url"), link)
        tab("press", "#from", "Enter")
        self.assertRegex(tab("url"), "from=20(19|20)-")
        self.assertEqual(tab.each("#range-error"), [])

    def test_a_refresh_keeps_the_selection_the_scrolling_and_the_focus(self):
        tab = self.tab
        self.open()
        self.host("saturated").ready()
        tab("setViewportSize", {"width": 400, "height": 800})
        tab("press", "#scopes td >> text=steady", "Enter")
        tab("press", "#scope >> text=Close", "Enter")
        wait_for(lambda: tab("evaluate", "pageFeed.isCurrent"))
        scroller = "document.querySelector('#scopes .scroll').scrollLeft"
        tab("evaluate", f"{scroller} = 90; getSelection().selectAllChildren("
            "document.querySelector('#scopes tr.pick').cells[4])")
        selected, rows = tab("evaluate", "String(getSelection())"), tab.rows("#scopes")
        self.assertRegex(selected, r"^[\d,]+$")
        self.await_refresh()
        self.assertNotEqual(tab.rows("#scopes"), rows)
        self.assertEqual(tab("evaluate", f"[{scroller}, String(getSelection()), "
                             "document.activeElement.textContent]"), [90, selected, "steady"])
        tab("click", "#theme")
        self.visit("")
        tab.shows("#theme", "Light")

    def test_a_token_that_has_changed_is_asked_for(self):
        tab = self.tab
        self.open()
        self.host("on_demand").ready().do("work", 1)
        tab.shows("#scopes", "work")
        self.stop_daemon(self.web)
        (self.state_dir / "http.token").unlink()
        self.http_daemon(port=self.web.port)
        tab.shows("#trouble", "another token")
        self.await_refresh()
        self.assertIn("another token", tab.each("#trouble")[0])
        tab("fill", "#token", f" {self.web.token} ")
        tab("press", "#token", "Enter")
        tab.shows("#scopes", "work")
        self.forget_refusals()


class HotFunctions(PageCase, Switching):
    def test_the_calls_of_a_function_that_was_too_hot_are_a_lower_bound(self):
        self.start([self.build("bursting.c", "-pthread")], functions="step,nap",
                   output=self.output).finish()
        self.tab("goto", self.report(self.output))
        self.tab.shows("#scopes", "Only the calls that were seen")
        rows = {row[0].replace("function", ""): row for row in self.tab.rows("#scopes")}
        scopes = self.scopes()
        self.assertIn(f">{scopes['step']['calls']:,}", rows["step"])
        self.assertIn(f"{scopes['nap']['calls']:,}", rows["nap"])
