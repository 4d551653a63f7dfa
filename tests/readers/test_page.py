"""The page, in a real Chromium, against a real daemon and host."""
import re
from collections import Counter

from harness import wait_for
from pages import PageCase, count_of

MARKUP = "</script><b>&amp;"


class Page(PageCase):
    def assert_table_equals_report(self, target):
        report = self.json("report", target)
        scopes = {row["name"].replace("\n", "\\n") + row["kind"].replace("scope", ""): row
                  for row in report["scopes"]}
        wait_for(lambda: {row[0]: count_of(row[4]) for row in self.tab.rows("#scopes")}
                 == {name: row["calls"] for name, row in scopes.items()}, 0.05)
        for name, own, share, total, _, *latencies in self.tab.rows("#scopes"):
            row = scopes[name]
            for text, field in zip([total, *latencies], ["total", "mean", "p50", "p99", "max"]):
                self.assert_time(text, row[f"{field}_ns"])
            if row["kind"] == "scope":
                self.assert_time(own, row["self_ns"])
                self.assertAlmostEqual(float(share.strip("<%")),
                                       100 * row["self_ns"] / report["total_ns"], delta=0.101)

    def check_table(self, target):
        tab = self.tab
        self.assert_table_equals_report(target)
        self.assertIn(MARKUP, tab.names("#scopes"))
        tab("click", "#scopes th >> text=Calls")
        self.assertEqual(tab.names("#scopes")[0], "leaf")
        tab("press", "#scopes td >> text=leaf", "Enter")
        self.assertEqual(
            sum(wait_for(lambda: tab.each("#histogram rect", "+element.dataset.calls"))), 27)
        tab("keyboard.press", "/")
        tab("keyboard.type", "F(")
        self.assertEqual(sorted(tab.names("#scopes")), ["f(int)", "f(long)"])
        scopes = self.scopes(target)
        share = sum(scopes[name]["total_ns"] for name in ("f(int)", "f(long)"))
        self.assertAlmostEqual(float(tab.each("#matches")[0].split("%")[0]),
                               100 * share / self.json("report", target)["total_ns"], delta=0.051)
        tab("fill", "#search", "")

    def check_flame(self):
        tab = self.tab
        tab("focus", "#flame")
        for key in ("ArrowDown", "ArrowDown", "Enter", "ArrowDown"):
            tab("keyboard.press", key)
        self.assertRegex(tab.each("#flame-detail")[0], "^leaf .* 3 calls$")
        self.assertIn("zoom=request%1F", tab("url"))
        tab("keyboard.press", "Escape")
        self.assertEqual(tab.each("#unzoom"), [])
        tab("check", "#threads")
        wait_for(lambda: tab("evaluate", "flame.tree.nameOf(1)").startswith("<i>main</i>"))
        tab("click", "#flame", {"position": {"x": 300, "y": 30}})
        tab.shows("#flame-detail b", "<i>main</i>")
        tab("click", "#unzoom")
        tab("uncheck", "#threads")
        tab("check", "#callers")
        tab.shows("#flame-note", "The callers of leaf")
        self.assertEqual(tab("evaluate", "flame.tree.childrenOf(1).length"), 9)
        tab("uncheck", "#callers")

    def check_slow_calls(self, target):
        tab = self.tab
        tab("click", "#tabs >> text=Slow calls")
        tab.shows("#timeline", "tag <img src=x>")
        slowest = self.json("slow", target)["calls"][0]
        self.assert_time(tab.rows("#calls")[0][1], slowest["duration_ns"])
        self.assertIn(MARKUP, tab.names("#timeline"))

    def check_samples(self, target):
        tab = self.tab
        tab("click", "#tabs >> text=Profile")
        tab("selectOption", "#source", "samples")
        for side, count_at in (("Line", 2), ("Scope", 1), ("Thread", 2), ("Function", 2)):
            tab("click", f"#samples nav >> text={side}")
            tab.shows("#samples th", side)
            wanted, shown = Counter(), Counter()
            for hit in self.json("hits", target, "--by", side)["hits"]:
                wanted[hit["name"].replace("\n", "\\n")] += hit["samples"]
            for row in tab.rows("#samples"):
                # `hits` has a namesake's module only in a column of its own.
                shown[row[0].removesuffix(f"@{row[1]}")] += count_of(row[count_at])
            self.assertEqual(+shown, wanted)
        name, _, count, *_ = tab.rows("#samples")[0]
        tab("click", "#samples tbody tr")
        tab.shows("#sample h2", name)
        ((thread, _, samples, _),) = tab.rows("#sample [data-key=thread]")
        self.assertEqual((thread, samples), ("<i>main</i>", count))

    def check_views(self, target):
        self.check_table(target)
        self.check_flame()
        self.check_slow_calls(target)
        self.check_samples(target)
        self.assertEqual(
            self.tab("evaluate", "document.querySelectorAll('img, i:not(:empty)').length"), 0)

    def test_live(self):
        self.open()
        self.tab.shows("#trouble", "No process is attached")
        host = self.host("medley", sample=2000).ready()
        self.await_state(host.pid)
        self.cli("set", host.pid, "sample=0")
        self.check_views(host.pid)
        self.assertRegex(self.download("Folded stacks"), rf"^host-{host.pid}-cpu-[\d-]+\.folded$")
        self.assertEqual((self.folder / "got").read_text(),
                         self.cli("export", host.pid, "--format", "folded", "--samples").stdout)
        self.tab("click", "#tabs >> text=Slow calls")
        self.tab.shows("#calls", "request")
        self.assertIn("-scopes-", self.download("Folded stacks"))
        self.assertEqual((self.folder / "got").read_text(),
                         self.cli("export", host.pid, "--format", "folded").stdout)
        hosts = {re.match(r"\w+://([^/]*)", url)[1] for url in self.tab("requests")}
        self.assertEqual(hosts, {f"127.0.0.1:{self.web.port}"})

    def test_one_file_opens_from_disk(self):
        self.run_host("medley", sample=2000)
        self.cli("export", self.output, "-o", "report.html")
        self.tab("goto", (self.folder / "report.html").as_uri())
        self.check_views(self.output)
        self.assertEqual(len(self.tab("requests")), 1)
        self.tab("evaluate",
                 "document.body.appendChild(document.createElement('script')).text = 'x=1'")
        self.assertIn("Content Security Policy", self.tab("messages")[0])

    def test_dragging_narrows_every_view_and_the_link_keeps_it(self):
        tab = self.tab
        self.open("--history-step", "1s")
        host = self.host("on_demand").ready().do("early", 5, 1000)
        self.await_state(host.pid)

        def windows():
            return len(self.ask("trend").get("windows", []))

        wait_for(lambda: windows() >= 3, 0.1)
        wait_for(lambda: host.do("late", 20, 1000) and windows() >= 7, 0.1)
        tab("goto", f"http://127.0.0.1:{self.web.port}/#scope=late")
        wait_for(lambda: host.do("late", 20, 1000) and len(tab.each("#scope svg")) == 2
                 and len(tab.each("#strip rect")) >= 4)
        self.assertEqual(tab.names("#scopes"), ["late", "early"])
        box = tab.box("#strip svg")
        tab("mouse.move", box["x"] + box["width"] * 0.6, box["y"] + 20)
        tab("mouse.down")
        tab("mouse.move", box["x"] + box["width"] * 0.99, box["y"] + 20)
        tab("mouse.up")
        wait_for(lambda: tab.names("#scopes") == ["late"])
        link = tab("url")
        wait_for(lambda: any(re.search("/trend.*from=.*&to=", url) for url in tab("requests")))
        start, end = (tab("evaluate", f"state.{name}") for name in ("from", "to"))
        (late,) = self.json("report", "--from", start, "--to", end)["scopes"]
        self.assertEqual(count_of(tab.rows("#scopes")[0][4]), late["calls"])
        shown = tab.each("#summary")[0]
        fields = tab.each("#from, #to", "showClock(element.value)") + tab.each("#zone")
        self.assertIn("{} to {} {}".format(*fields), shown)
        tab("click", "#tabs >> text=Slow calls")
        self.assertEqual(set(wait_for(lambda: tab.names("#calls"))), {"late"})
        tab("goto", "about:blank")
        tab("goto", link)
        tab.shows("#scope h2", "late")
        self.assertEqual(tab.names("#scopes"), ["late"])

    def test_a_death_the_dark_and_being_cut_off(self):
        tab = self.tab
        self.open()
        host = self.host("on_demand").ready().do("last_words", 3)
        self.await_state(host.pid)
        tab("click", "#tabs >> text=Hosts")
        tab.shows("#hosts", "live")
        host.popen.kill()
        tab("click", "#hosts >> text=last moments")
        tab.shows("#moment", "When it died")
        self.assertEqual(tab.names("#recent"), ["last_words"] * 3)
        light = tab.each("body", "getComputedStyle(element).backgroundColor")
        tab("emulateMedia", {"colorScheme": "dark"})
        wait_for(lambda: tab.each("body", "getComputedStyle(element).backgroundColor") != light)
        self.assertEqual(tab("messages"), [])
        self.stop_daemon(self.web)
        tab.shows("#trouble", "Cut off from the daemon")
        self.http_daemon(port=self.web.port)
        wait_for(lambda: "Cut off" not in "".join(tab.each("#trouble")), 0.05)
        self.forget_refusals()
