"""Holds profiles of tests/hosts/random_server.c against what it knows of itself."""
import json
import os
import random
from pathlib import Path

from harness import HOSTS, wait_for
from stacks import TIMERS

WAYS = ("run", "attach", "timers")
REMAINDER = "(not sampled)"
# A server cannot measure its own exit, which takes up to this much CPU time.
OWN_EXIT_NS = 2e6
# Samples come in whole periods.
PERIOD_NS = 1e9 / 99


class Trial:
    """One server in three shares its core with a rival."""

    def __init__(self, case, seed, way):
        self.case, self.name = case, f"seed {seed}, {way}"
        self.output = case.folder / f"{way}-{seed}.ringprof"
        lots = random.Random(seed)
        core = ["taskset", "-c", lots.choice(sorted(os.sched_getaffinity(0)))]
        core = core if lots.random() < 1 / 3 else []
        rival = core and case.start([*core, "sh", "-c", "while :; do :; done"])
        self.truth = self.serve([*core, HOSTS / "random_server", seed], way)
        if rival:
            rival.end()
        self.cpu = self.ask("cpu")
        self.waits = self.ask("wait", "idle")
        self.heap = self.ask("heap") if way == "timers" else None

    def serve(self, command, way):
        ringprof = [self.case.bin / "ringprof"]
        if way == "attach":
            server = self.case.start(command).ready()
            profiler = self.case.start([*ringprof, "attach", server.pid, "-o", self.output])
            wait_for(lambda: "perf_event" in Path(f"/proc/{profiler.pid}/maps").read_text())
        else:
            ringprof = [*TIMERS, *ringprof, "run", "--heap"] if way == "timers" else [
                *ringprof, "run"]
            server = profiler = self.case.start(
                [*ringprof, "--sample", 99, "-o", self.output, "--", *command]).ready()
        truth = json.loads(server.go().line())
        # `attach` comes after the start. Where the library is in a child, the server cannot tell
        # how much of the time that it left unmeasured was the collector's.
        truth["cpu_ns"] += (way != "attach") * truth["start_ns"]
        truth["most_cpu_ns"] = truth["cpu_ns"] + truth["exits_ns"] + OWN_EXIT_NS
        truth["cpu_ns"] += (way != "timers") * truth["exits_ns"]
        profiler.finish()
        server.end()
        profiler.end()
        return truth

    def ask(self, *kinds):
        """For each function, with all that it calls: its value, and the error of that."""
        rows = {}
        for kind in kinds:
            reply = self.case.json("hits", self.output, "--kind", kind, "--stacks", "-n", 100000)
            roots = [hit for hit in reply["hits"] if hit["parent"] is None]
            self.case.assertEqual(sum(hit["value"] for hit in roots), reply["value"], self.name)
            for hit in [*reply["hits"], {**reply, "name": "all"}]:
                value, error = rows.get(hit["name"], (0, 0))
                rows[hit["name"]] = value + hit["value"], max(error, hit["value_error"])
        return rows

    def tables(self):
        return [(rows, self.truth[name]) for rows, name in (
            (self.cpu, "work"), (self.waits, "wait"), (self.heap, "leak")) if rows]

    def cpu_off(self):
        """These two give a share of the outside count, with its sign."""
        shown = self.cpu["all"][0]
        return shown / min(max(shown, self.truth["cpu_ns"]), self.truth["most_cpu_ns"]) - 1

    def waits_off(self):
        blocked_ns = self.waits["all"][0] - self.waits.get("await_line", [0])[0]
        return blocked_ns / self.truth["blocked_ns"] - 1

    def adds_up(self):
        """Within 3%. The kernel forgets a thread that has ended, and with it how much of its last
        pauses went in waiting for a processor. At most half of that may be misjudged."""
        forgotten = self.truth["last_queued_ns"] / self.truth["blocked_ns"]
        return abs(self.cpu_off()) < 0.03 and abs(self.waits_off()) < 0.03 + forgotten / 2

    def intervals(self):
        """For each that is stated, whether it holds the truth."""
        return [abs(rows[name][0] - true) <= rows[name][1]
                for rows, truths in self.tables() for name, true in truths.items() if name in rows]

    def impossible(self):
        """Rows of what never happened, or of more than there was."""
        totals = self.truth["cpu_ns"], self.truth["blocked_ns"], float("inf")
        return [name for (rows, truths), total in zip(self.tables(), totals)
                for name, true in truths.items()
                if name in rows and (not true or rows[name][0] > 1.03 * total + PERIOD_NS)]

    def wrong_leaders(self):
        """Rows that are first, though another truly leads them by more than the errors of both."""
        wrong = []
        for rows, truths in self.tables():
            true = max(truths, key=truths.get)
            shown = max(truths, key=lambda name: rows.get(name, [0])[0])
            errors = sum(rows.get(name, rows["all"])[1] for name in (true, shown))
            if truths[true] - truths[shown] > errors:
                wrong.append(shown)
        return wrong
