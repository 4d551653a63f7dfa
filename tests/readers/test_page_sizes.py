"""The page on a server whose lists are too long to show whole: live, of a range, and as a file."""
from harness import wait_for
from pages import PageCase


class Sizes(PageCase):
    def check_scopes(self, scale, page, fragment):
        tab, scopes = self.tab, self.json("report", "host")["scopes"]
        self.visit(fragment, page)
        tab.shows("#scopes .count", f"300 of {len(scopes):,} scopes")
        tab("click", "#scopes th >> text=Calls")
        self.assertEqual(tab.names("#scopes")[:2], ["often", "earlier_request"])
        tab("click", "#scopes >> text=Show more")
        self.assertEqual(len(set(tab.scroll_through("#scopes")) - {None}), 1200)
        tab("fill", "#search", " needle")
        tab.shows("#scopes .count", f"{100 * scale:,} of {100 * scale:,} scopes with")
        self.assertEqual(set(tab.scroll_through("#scopes")),
                         {row["name"] for row in scopes if "Needle" in row["name"]})

    def check_slow_calls(self, page, fragment):
        tab = self.tab
        quickest = [call for call in self.json("slow", "host")["calls"] if call["tag"]][-1]
        self.visit(f"view=slow&{fragment}", page)
        tab.shows("#calls .count", " of ")
        names = tab.scroll_through("#calls")
        self.assertNotIn(None, names)
        self.assertEqual([name for name in names if name.startswith("level")], ["level 1"])
        self.assertNotIn(quickest["name"] + quickest["tag"], names)
        tab("fill", "#search", quickest["tag"].upper())
        wait_for(lambda: tab.names("#calls") == [quickest["name"] + quickest["tag"]])
        self.assert_time(tab.rows("#calls")[0][1], quickest["duration_ns"])
        tab("fill", "#search", "level 40")
        wait_for(lambda: tab.names("#calls") == ["level 40"])
        return quickest

    def check_threads(self, scale, tid, page):
        tab = self.tab
        count = len(self.json("now", "host", "--stacks")["threads"])
        self.assertGreater(count, 256 * scale)
        self.visit("view=now", page)
        tab.shows("#inside .count", f"{min(count, 300)} of {count:,} threads")
        self.assertEqual(tab.rows("#inside")[0][:2], [f"worker {tid}", "stuck_requestorder-77"])
        self.assertRegex(tab.each("#thread")[0], "for a mutex.*get_stuck.*Held by.*hold_lock")
        tab("fill", "#search", "HOLD_lock")
        tab.shows("#inside .count", "1 of 1 thread ")

    def check_all(self, scale):
        self.open()
        host = self.host("messy", scale, memory="1G")
        tid = int(host.line())
        self.await_state(host.ready().pid)
        self.assertEqual(self.json("now", "-n", 1)["threads"][0]["tid"], tid)
        for page in (None, self.report("host")):
            with self.subTest(page):
                self.check_scopes(scale, page, "")
                call = self.check_slow_calls(page, "")
                self.check_threads(scale, tid, page)
                key = f"{call['time']}+{call['tid']}+{call['duration_ns']}"
                self.visit(f"view=slow&call={key}", page)
                self.tab.shows("#timeline", call["tag"])
                self.visit(f"view=slow&call={key}1", page)
                self.tab.shows("#timeline", "is not among those that are kept")
        self.check_scopes(scale, None, "last=1h")
        self.check_slow_calls(None, "last=1h")

    def test_thousands_of_scopes_and_hundreds_of_threads(self):
        self.check_all(1)

    def test_ten_times_that(self):
        self.check_all(10)

    def test_a_refresh_of_3000_changing_rows_lays_out_few_times_and_few_rows(self):
        tab = self.tab
        self.open()
        self.await_state(self.host("churning", 3000, budget="exact").pid)
        self.visit("rows=3000")
        tab.shows("#scopes .count", "3,000 of 3,000 scopes")
        tab("click", "#pause")
        tab("evaluate", "document.querySelector('#scopes .scroll').scrollTop = 40000")
        wait_for(lambda: int(tab.each("#scopes tbody tr", "element.ariaRowIndex")[0]) > 1000)
        places = tab.each("#scopes tbody tr", "element.ariaRowIndex")

        def refresh():
            rows, layouts = tab.rows("#scopes"), tab("metrics")["LayoutCount"]
            tab("evaluate", "pageFeed.refresh()")
            self.assertLess(tab("metrics")["LayoutCount"] - layouts, 20)
            return tab.rows("#scopes") != rows

        wait_for(refresh)
        self.assertEqual(tab.each("#scopes tbody tr", "element.ariaRowIndex"), places)
        self.assertLess(len(places), 150)

    def open_at_400_px(self):
        self.open()
        host = self.host("messy", 1)
        host.line()
        self.await_state(host.ready().pid)
        self.tab("setViewportSize", {"width": 400, "height": 800})
        return self.tab

    def test_a_search_scrolls_to_its_match_and_a_panel_opens_in_sight_at_400_px(self):
        tab = self.open_at_400_px()
        self.visit("")
        tab.shows("#scopes .count", "scopes")
        tab("fill", "#search", "level 40")
        box, canvas = tab.box("#flame-box"), tab.box("#flame")
        self.assertTrue(box["top"] < canvas["top"] + 40 * 21 < box["bottom"] - 20, (box, canvas))
        tab("fill", "#search", "Needle 26")
        self.assertEqual(tab.each("#flame-box", "element.scrollTop"), [0])
        self.assertIn("Needle 26", tab("evaluate", "flame.boxes.filter(box => box.width >= 2)"
                                                   ".map(box => flame.tree.nameOf(box.path))"))
        for view, rows, panel in (("profile", "#scopes", "#scope"), ("slow", "#calls", "#timeline"),
                                  ("now", "#inside", "#chosen-thread")):
            self.visit(f"view={view}")
            tab("click", f"{rows} td button >> nth=1")
            wait_for(lambda: 0 < tab.box(f"{panel} h2")["top"] < 700)
            tab("evaluate", "scrollTo(0, 0); pageFeed.refresh()")
            self.assertEqual(tab("evaluate", "scrollY"), 0)

    def test_a_deep_zoom_and_long_names_are_in_sight_at_400_px(self):
        tab = self.open_at_400_px()
        self.visit("zoom=" + "%1F".join(f"level+{level}" for level in range(1, 31)))
        box, canvas = tab.box("#flame-box"), tab.box("#flame")
        self.assertTrue(box["top"] < canvas["top"] + 30 * 21 < box["bottom"] - 21, (box, canvas))
        self.visit("search=CompactRange")
        name = wait_for(lambda: tab.names("#scopes"))[0]
        self.assertEqual(tab("evaluate", f"shortName({name!r}, text => text.length <= 24)"),
                         "…dleImpl<>::CompactRange")
        tab("evaluate", f"flame.point(flame.tree.find([{name!r}]))")
        self.assertLess(tab.box("#flame-detail > span")["right"], 400)
        self.assertEqual(tab.each("#flame-detail .head + span"), ["CompactRange"])
        self.assertEqual(tab.each("#flame-detail .head + span",
                                  "element.scrollWidth - element.clientWidth"), [0])
        for view in ("Profile", "Slow calls", "Now", "Hosts"):
            tab("click", f"#tabs >> text={view}")
            wait_for(lambda: tab("evaluate", "pageFeed.isCurrent"))
            self.assertEqual(tab("evaluate", "document.documentElement.scrollWidth"), 400)
