"""The pprof routes against the rules of Pyroscope, Alloy and Parca, which are not packaged.

Go's own reader parses each profile, and the rules are applied to what it prints.
"""
import datetime
import re
import time

from harness import Case, wait_for

MB = 1 << 20


def delay_of(stacks):
    return sum(values[1] for values in stacks.values())


class Stores(Case):
    def scrape(self, path):
        """Its types, its time, and its values by their stack's addresses, as Alloy keys them."""
        file = self.folder / "scraped.pb.gz"
        file.write_bytes(self.get(f"/debug/pprof/{path}").body)
        text = self.shell("go", "tool", "pprof", "-raw", file, PPROF_TMPDIR=self.folder,
                          GOCACHE=self.folder, TZ="UTC")
        head, rest = text.split("Samples:\n")
        samples, locations = rest.split("Mappings")[0].split("Locations\n")
        types, *rows = samples.splitlines()
        places = {number: (int(address, 16), name) for number, address, name in
                  re.findall(r"(?m)^ *(\d+): (0x\w+) M=1 (\S+)", locations)}
        self.assertEqual(len({address for address, _ in places.values()} - {0}), len(places))
        stacks = {}
        for row in rows:
            values, numbers = row.split(":")
            stack = tuple(places[number] for number in numbers.split())
            self.assertNotIn(stack, stacks)
            stacks[stack] = [int(value) for value in values.split()]
        moment = datetime.datetime.fromisoformat(re.search(r"Time: (\S+ [\d:]+)", head)[1] + "Z")
        return [name.split("/")[0] for name in types.split()], moment.timestamp(), stacks

    def test_the_heap_is_of_now_and_two_scrapes_differ_by_what_was_allocated(self):
        self.http_daemon()
        host = self.host("grows", program="allocating", heap="64K").ready()
        self.await_state(host.pid)
        host.go().ready()
        _, first_time, before = self.scrape("heap?gc=1")
        asked = wait_for(lambda: (now := int(time.time())) > first_time and now)
        host.go().ready()
        types, moment, after = self.scrape("heap?gc=1&debug=0")
        self.assertEqual(types, ["alloc_objects", "alloc_space", "inuse_objects", "inuse_space"])
        self.assertGreaterEqual(moment, asked)
        self.assertLessEqual(set(before), set(after))
        growth = {"leak_here": 0, "huge_here": 0}
        for stack, values in after.items():
            for name in growth.keys() & {name for _, name in stack}:
                growth[name] += values[1] - before.get(stack, [0, 0])[1]
        self.assertAlmostEqual(growth["leak_here"], 20 * MB, delta=5 * MB)
        self.assertEqual(growth["huge_here"], 0)

    def test_waits_come_at_once_as_totals_under_the_types_of_go(self):
        self.http_daemon()
        host = self.host("two_kinds", sample=99).ready()
        self.await_state(host.pid)
        before = wait_for(lambda: self.scrape("block")[2])
        asked = int(time.time())
        types, moment, after = self.scrape("block")
        self.assertLess(time.time(), asked + 10, "Alloy would have given up")
        self.assertEqual(types, ["contentions", "delay"])
        self.assertGreaterEqual(moment, asked)
        self.assertLessEqual(set(before), set(after))
        wait_for(lambda: delay_of(self.scrape("block")[2]) > delay_of(after))
