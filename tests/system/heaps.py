"""What the tests of heap profiles share."""
import ctypes.util

from stacks import Sampling

MB = 10**6
# By the name that the loader knows each by, or None where it is not installed.
ALLOCATORS = {name: ctypes.util.find_library(name) for name in ("jemalloc", "tcmalloc")}
# Neither the budget nor the table makes samples rarer, and each has its stack.
UNHURRIED = {"budget": "100%", "memory": "1G", "KEEP_PACE": 1}


class Heaps(Sampling):
    def allocating(self, *arguments, **settings):
        return self.host(*arguments, **{"program": "allocating", "heap": "64K",
                                        "output": self.output, **UNHURRIED, **settings})

    def bytes_of(self, kind, target=None, *options):
        reply = self.json("hits", target or self.output, "--kind", kind, *options)
        self.assertEqual((reply["kind"], reply["unit"]), (kind, "bytes"))
        return {hit["name"]: hit["value"] for hit in reply["hits"]}

    def assert_bytes(self, found, wanted):
        for name, count in wanted.items():
            self.assertAlmostEqual(found.get(name, 0) / count, 1, delta=0.1, msg=(name, found))
        self.assertAlmostEqual(sum(found.values()) / sum(wanted.values()), 1, delta=0.1, msg=found)
