"""A tab of a real Chromium."""
import json
from pathlib import Path

from harness import wait_for


class Tab:
    def __init__(self, case):
        self.driver = case.start(["node", Path(__file__).with_name("drive.js")])
        case.addCleanup(self.driver.finish)

    def __call__(self, *command):
        """Calls a method of Playwright's page."""
        self.driver.popen.stdin.write(json.dumps(command, default=str).encode() + b"\n")
        line = self.driver.line()
        assert line, self.driver.stderr()
        return json.loads(line)

    def each(self, selector, value="element.textContent"):
        return self("evaluate", f"[...document.querySelectorAll({json.dumps(selector)})]"
                    f".filter(element => element.checkVisibility()).map(element => {value})")

    def rows(self, part):
        return self.each(f"{part} tbody tr", "[...element.cells].map(cell => cell.textContent)")

    def scroll_through(self, part):
        """The first cells of the rows that come into sight, a screen at a time."""
        return self("evaluate", """(async scroller => {
            const seen = [];
            for (let last = -1; scroller.scrollTop > last;) {
                const {top, bottom} = scroller.getBoundingClientRect();
                for (const row of scroller.querySelectorAll("tbody tr")) {
                    const box = row.getBoundingClientRect();
                    if (box.bottom > top && box.top < bottom)
                        seen[row.ariaRowIndex - 2] = row.cells[0].textContent;
                }
                last = scroller.scrollTop;
                scroller.scrollTop += scroller.clientHeight;
                if (scroller.scrollTop > last)
                    await new Promise(done => scroller.addEventListener("scroll", done));
            }
            return seen;
        })""" + f"(document.querySelector('{part} .scroll'))")

    def names(self, part):
        return [row[0] for row in self.rows(part)]

    def shows(self, selector, text):
        wait_for(lambda: any(text in found for found in self.each(selector)), 0.05)

    def box(self, selector):
        return wait_for(lambda: self.each(selector, "element.getBoundingClientRect().toJSON()"))[0]
