"""What the tests of heap profiles share."""
import ctypes.util
import math

from stacks import Sampling

MB = 10**6
FAMILY = "leak calloc realloc reallocarray posix_memalign aligned_alloc memalign valloc".split()
# By the name that the loader knows each by, or None where it is not installed.
ALLOCATORS = {name: ctypes.util.find_library(name) for name in ("jemalloc", "tcmalloc")}


class Estimate(int):
    def __new__(cls, value, error):
        estimate = super().__new__(cls, value)
        estimate.error = error
        return estimate


class Heaps(Sampling):
    def allocating(self, *arguments, **settings):
        return self.host(*arguments, **{"program": "allocating", "heap": "64K",
                                        "output": self.output, **settings})

    def bytes_of(self, kind, target=None, *options):
        reply = self.json("hits", target or self.output, "--kind", kind, *options)
        self.assertEqual((reply["kind"], reply["unit"]), (kind, "bytes"))
        return {hit["name"]: Estimate(hit["value"], hit["value_error"]) for hit in reply["hits"]}

    def assert_near(self, value, count, found):
        """Within 10%, or what the stated errors allow where a burst has made the samples few. They
        hold 19 times in 20, which has a test of its own, and this must hold every time. A row
        that got no sample in a burst cannot know of it, so the errors of all rows count."""
        error = max(row.error for row in found.values())
        self.assertAlmostEqual(value, count, delta=max(count / 10, 2.5 * error), msg=found)

    def assert_bytes(self, found, wanted):
        for name, count in wanted.items():
            self.assert_near(found.get(name, 0), count, found)
        all_rows = Estimate(sum(found.values()), math.hypot(*(row.error for row in found.values())))
        self.assert_near(all_rows, sum(wanted.values()), {**found, "all": all_rows})
