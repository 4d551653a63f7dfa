"""What the tests of heap profiles share."""
import ctypes.util
import math

from stacks import Sampling

MB = 10**6
# By the name that the loader knows each by, or None where it is not installed.
ALLOCATORS = {name: ctypes.util.find_library(name) for name in ("jemalloc", "tcmalloc")}


class Estimate(int):
    def __new__(cls, value, error):
        estimate = super().__new__(cls, value)
        estimate.error = error
        return estimate


def total(found):
    return Estimate(sum(found.values()), math.hypot(*(row.error for row in found.values())))


class Heaps(Sampling):
    def allocating(self, *arguments, **settings):
        return self.host(*arguments, **{"program": "allocating", "heap": "64K",
                                        "output": self.output, **settings})

    def bytes_of(self, kind, target=None, *options):
        reply = self.json("hits", target or self.output, "--kind", kind, *options)
        self.assertEqual((reply["kind"], reply["unit"]), (kind, "bytes"))
        return {hit["name"]: Estimate(hit["value"], hit["value_error"]) for hit in reply["hits"]}

    def assert_near(self, found, count, message):
        """Within 10%, or where samples were too few for that, within the stated error. That holds
        19 times in 20, which a test of its own checks, so here it counts 2.5 times."""
        self.assertAlmostEqual(found, count, delta=max(count / 10, 2.5 * found.error), msg=message)

    def assert_bytes(self, found, wanted):
        for name, count in wanted.items():
            self.assert_near(found.get(name, Estimate(0, 0)), count, (name, found))
        self.assert_near(total(found), sum(wanted.values()), found)
