"""What the tests of samples share."""
import json
import platform
import unittest
from collections import Counter
from pathlib import Path

from harness import HOSTS, SANITIZER, SOURCE, Case, wait_for

PARANOID = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
TIMERS = [HOSTS / "refuse_perf"]
# musl has no unwind tables, so stacks end in it.
IS_GLIBC = b"ld-musl" not in (HOSTS / "host").read_bytes()
x86_only = unittest.skipUnless(platform.machine() == "x86_64", "has machine code of x86-64")


def samples_of(reply):
    return {hit["name"]: hit["samples"] for hit in reply["hits"]}


def stacks_of(reply):
    """From `hits --stacks`: the samples of each stack, a tuple with the outermost first."""
    paths = {None: ()}
    for hit in reply["hits"]:
        paths[hit["id"]] = (*paths[hit["parent"]], hit["name"])
    return Counter({paths[hit["id"]]: hit["self_samples"] for hit in reply["hits"]
                    if hit["self_samples"]})


def functions_of(owner):
    """Of anything that has a `stack`; the outermost first."""
    return [frame["function"] for frame in owner["stack"] or []]


class Sampling(Case):
    def hits(self, target=None, *options):
        return samples_of(self.json("hits", target or self.output, *options))

    def await_samples(self, pid, count, **filters):
        wait_for(lambda: self.ask("hits", pid, **filters).get("samples", 0) >= count)

    def ways(self):
        """TSan runs a handler long after its signal, so timers tell it nothing."""
        return [[]] if SANITIZER == "thread" else [[], TIMERS]

    def compile(self, *flags, source="unwound.c", name="unwound"):
        self.shell("g++" if source.endswith("pp") else "gcc", "-O2", "-D_GNU_SOURCE", "-pthread",
                   SOURCE / "tests/hosts" / source, *flags, "-o", name)

    def sample(self, *command, **options):
        return json.loads(self.cli("run", "--sample", 997, "-o", self.output, "--json", "--",
                                   *command, **options).stdout)

    def assert_calls(self, owner, *calls):
        """Its stack has those, in that order."""
        found = [name for name in functions_of(owner) if name in calls]
        self.assertEqual(found, list(calls), owner)

    def assert_stacks(self, *calls, target=None):
        """Nearly all stacks are whole. Those of the last of the calls come from the others."""
        reply = self.json("hits", target or self.output, "--stacks")
        stacks = stacks_of(reply)
        self.assertLessEqual(reply["cut_short"], 1 + reply["samples"] / 100, stacks)
        found = Counter()
        for stack, samples in stacks.items():
            if calls[-1] in stack:
                found[tuple(name for name in stack if name in calls)] += samples
        self.assertGreater(found[calls], max(5, 0.95 * sum(found.values())), stacks)
