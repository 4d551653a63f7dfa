"""Holds a tree against what tests/hosts/truthful.c knows of itself."""
import json

from harness import paths_of

LOADS = ("steady", "bursty", "periodic", "bimodal", "callers", "rootless", "crowd", "rival")
# How far off each may be: in points for a share, and otherwise in percent.
LIMITS = {"share": 3, "in scopes": 5, "total": 10, "p50": 10, "p99": 10}


def self_ns(truths, path):
    return truths[path]["total_ns"] - sum(truth["total_ns"] for child, truth in truths.items()
                                          if child.rpartition("/")[0] == path)


class Trial:
    def __init__(self, case, load, milliseconds, seed, program="truthful", **settings):
        (text,) = case.run_host(load, milliseconds, seed, program=program, **settings)
        self.truths = json.loads(text)
        self.tree = case.json("tree", case.output)
        self.paths = paths_of(self.tree)
        self.all_ns = sum(truth["total_ns"] for path, truth in self.truths.items()
                          if "/" not in path)

    def off(self, path, field):
        """In percent, with its sign."""
        return 100 * (self.paths[path][field] / self.truths[path][field] - 1)

    def errors(self):
        """The worst of each kind in LIMITS."""
        shares = [100 * (self.paths[path][field] / self.tree["total_ns"] - true_ns / self.all_ns)
                  for path, truth in self.truths.items()
                  for field, true_ns in (("total_ns", truth["total_ns"]),
                                         ("self_ns", self_ns(self.truths, path)))]
        large = [path for path, truth in self.truths.items()
                 if truth["total_ns"] >= self.all_ns / 20]
        return {"share": max(map(abs, shares)),
                "in scopes": abs(100 * (self.tree["total_ns"] / self.all_ns - 1)),
                **{kind: max(abs(self.off(path, f"{kind}_ns")) for path in large)
                   for kind in ("total", "p50", "p99")}}

    def intervals(self):
        """For each one that is stated, whether it holds the truth."""
        return [abs(self.paths[path][f"{kind}_ns"] - true_ns) <= error_ns
                for path, truth in self.truths.items()
                for kind, true_ns in (("total", truth["total_ns"]),
                                      ("self", self_ns(self.truths, path)))
                if (error_ns := self.paths[path].get(f"{kind}_error_ns"))]
