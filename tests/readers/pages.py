"""What the tests of the page share."""
from harness import Case, wait_for
from tab import Tab

UNITS = {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}


def count_of(text):
    return int(text.replace(",", ""))


class PageCase(Case):
    def setUp(self):
        super().setUp()
        self.tab = Tab(self)

    def tearDown(self):
        self.assertEqual(self.tab("messages"), [])

    def open(self, *options):
        self.tab("goto", self.http_daemon(*options).link)

    def visit(self, fragment, page=None):
        """As from a link that somebody has sent."""
        self.tab("goto", "about:blank")
        self.tab("goto", f"{page or f'http://127.0.0.1:{self.web.port}/'}#{fragment}")

    def report(self, *arguments):
        self.cli("export", *arguments, "-o", "report.html")
        return (self.folder / "report.html").as_uri()

    def download(self, text):
        self.tab("click", "#downloads summary")
        return self.tab("download", f"text={text}", self.folder / "got")

    def await_windows(self, count):
        wait_for(lambda: len(self.ask("trend").get("windows", [])) >= count, 0.1)

    def await_refresh(self):
        turn = self.tab("evaluate", "pageFeed.turn")
        wait_for(lambda: self.tab("evaluate", "pageFeed.turn") > turn + 1, 0.1)

    def forget_refusals(self):
        for message in self.tab("messages"):
            self.assertIn("Failed to load resource", message)

    def assert_time(self, text, ns):
        number, unit = text.split()
        self.assertAlmostEqual(float(number) * UNITS[unit], ns, delta=max(ns * 0.0051, 0.5))
