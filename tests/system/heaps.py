"""What the tests of heap profiles share."""
import ctypes.util

from stacks import Sampling

MB = 10**6
# By the name that the loader knows each by, or None where it is not installed.
ALLOCATORS = {name: ctypes.util.find_library(name) for name in ("jemalloc", "tcmalloc")}


class Heaps(Sampling):
    def allocating(self, *arguments, **settings):
        """Neither the budget nor the table makes samples rarer, unless a test says otherwise."""
        return self.host(*arguments, **{"program": "allocating", "heap": "64K", "budget": "100%",
                                        "memory": "1G", "output": self.output, **settings})

    def bytes_of(self, kind, target=None, *options):
        reply = self.json("hits", target or self.output, "--kind", kind, *options)
        self.assertEqual((reply["kind"], reply["unit"]), (kind, "bytes"))
        return {hit["name"]: hit["value"] for hit in reply["hits"]}

    def assert_bytes(self, found, wanted):
        """Each is within 10%. Blocks that were sampled too fast for a stack may be any one's."""
        for name, count in wanted.items():
            self.assertTrue(0.9 * count - found.get("(other)", 0) <= found.get(name, 0)
                            <= 1.1 * count, (name, count, found))
        self.assertAlmostEqual(sum(found.values()) / sum(wanted.values()), 1, delta=0.1, msg=found)
