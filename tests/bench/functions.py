"""Every function of a real program: what that costs, and how true it is."""
import json
import re
import signal
import statistics
import subprocess
import time
from pathlib import Path

import perf
from harness import SOURCE, scopes_of
from profilers import cpu_ns, family
from tables import against, heading, row, scratch
from test_stock import shares

BUILT = SOURCE / "build/memcached"
SERVER_CORE, LOAD_CORE = ["taskset", "-c", "0"], ["taskset", "-c", "1"]
UFTRACE = ["uftrace", "record", "--no-libcall", "-P", "."]
ROUNDS, SETTLE_S, ROUND_S, RUN_S, HOTTEST = 21, 2, 2, 20, 20


class Sqlite:
    def __init__(self, case, kind, prefix=(), **settings):
        self.process = case.start([*SERVER_CORE, *prefix, BUILT / f"sqlite-{kind}/engine", 0],
                                  **settings).ready()

    def requests(self):
        return int(self.process.go().line())


class Memcached:
    def __init__(self, case, kind, prefix=(), **settings):
        self.case, self.process = case, case.memcached(kind, [*SERVER_CORE, *prefix], **settings)
        case.drive(self.process, 0, LOAD_CORE)

    def requests(self):
        return sum(self.case.counters(self.process).values())


def cost_over_plain(program, kind, plain_options=None, **options):
    with scratch() as first, scratch() as second:
        servers = [program(first, "clang" if kind in ("sleds", "fewer") else "plain",
                           **plain_options or {}),
                   program(second, kind, **options)]

        def sample():
            return [(each.requests(), cpu_ns(family(each.process.pid))) for each in servers]

        is_slow_to_settle = "functions" in options or "prefix" in options
        time.sleep(SETTLE_S if is_slow_to_settle else ROUND_S / 4)
        before = sample()
        time.sleep(ROUND_S if is_slow_to_settle else ROUND_S / 2)
        plain, other = ((b[1] - a[1]) / (b[0] - a[0]) for a, b in zip(before, sample()))
        return other / plain


def costs(program):
    heading(program.__name__, "all CPU a request over plain", "target", "quartiles")
    for title, target, kind, options in (
            ("plain against itself", None, "plain", {}),
            ("ringprof-gcc, nothing on", 1.01, "sites", {}),
            ("ringprof-gcc, all on", 1.03, "sites", {"functions": "*"}),
            ("XRay, nothing on", None, "sleds", {}),
            ("XRay, all on", None, "sleds", {"functions": "*"}),
            *[("XRay from 200 instructions, nothing on", None, "fewer", {})] * (program is Sqlite),
            ("uftrace", None, "plain", {"prefix": UFTRACE})):
        ratios = [cost_over_plain(program, kind, **options)
                  for _ in range(2 if "prefix" in options else ROUNDS if target else ROUNDS // 3)]
        low, middle, high = statistics.quantiles(ratios, n=4, method="inclusive")
        row(title, *(against(middle, target, 3) if target else (f"{middle:.3f}", "-")),
            f"{low:.3f} to {high:.3f}")


def calls_against_gcov():
    """How many functions have calls that gcov's counters, in the same run, prove wrong."""
    folder = BUILT / "sqlite-counted"
    (folder / "sqlite3.gcda").unlink(missing_ok=True)
    with scratch() as case:
        engine = Sqlite(case, "counted", functions="*", output=case.output)
        time.sleep(RUN_S)
        engine.process.finish()
        ours = scopes_of(case.json("report", case.output))
    files = json.loads(subprocess.check_output(
        ["gcov", "--json-format", "--stdout", "sqlite3.gcda"], cwd=folder))["files"]
    theirs = {each["name"]: each["execution_count"] for file in files for each in file["functions"]}
    return sum(row["calls"] > theirs[name] if row.get("calls_at_least")
               else row["calls"] + row["open"] != theirs[name]
               for name, row in ours.items() if name in theirs)


def shares_against_perf(program):
    """Beside a run with nothing on. Time outside the program's functions is its last caller's."""
    with scratch() as case:
        server = program(case, "sites", functions="*", output=case.output)
        time.sleep(RUN_S)
        server.process.signal(signal.SIGUSR2)
        report = case.json("report", case.await_dump())
    ours = scopes_of(report)
    with scratch() as case:
        # perf's copy of a stack ends at a page that is not mapped, and our sampler maps those.
        server = program(case, "sites", sample=19)
        time.sleep(SETTLE_S)
        case.shell(*perf.RECORD, "--call-graph", "dwarf,40960", "-e", "cpu-clock", "-F", 997,
                   "-p", server.process.pid, "-o", "perf.data", "--", "sleep", RUN_S // 4)
        stacks = perf.stacks(case.folder / "perf.data", set(ours), False)
    inside = {}
    for stack, samples in stacks.items():
        own = tuple(name for name in stack if name in ours)
        inside[own] = inside.get(own, 0) + samples
    theirs = shares({stack: samples for stack, samples in inside.items() if stack})
    return [max(abs(100 * ours[name][f"{side}_ns"] / report["total_ns"] - share)
                for name, share in theirs[side].most_common(HOTTEST)) for side in theirs]


def growth(program):
    def sizes(kind, **settings):
        with scratch() as case:
            pid = program(case, kind, **settings).process.pid
            time.sleep(SETTLE_S)
            text = subprocess.check_output(["size", f"/proc/{pid}/exe"], text=True).split()[6]
            rollup = Path(f"/proc/{pid}/smaps").read_text()
            dirty = re.search(r" r.xp .*/(engine|memcached)\n(.*\n)*?Anonymous: +(\d+)", rollup)[3]
            return int(text), int(dirty)

    (plain, _), (code, off), (_, on) = sizes("plain"), sizes("sites"), sizes("sites", functions="*")
    row(f"{program.__name__}: code and read-only data grow by, %",
        f"{100 * code / plain - 100:.1f}", "-")
    row("private copies of its code with nothing and with all on, KiB", f"{off}, {on}", "-")


def truth():
    heading("with all functions on", "measured", "target")
    row("SQLite: functions whose calls contradict gcov's", *against(calls_against_gcov(), 0, 0))
    for program in (Sqlite, Memcached):
        for side, gap in zip(("self", "total"), shares_against_perf(program)):
            row(f"{program.__name__}: {side} shares against perf's, points", *against(gap, 5, 1))
        growth(program)
    with scratch() as case:
        results = {case.shell(BUILT / f"sqlite-{kind}/engine", 20000, functions="*", budget=budget)
                   for kind, budget in (("plain", None), ("sites", None), ("sites", "exact"))}
        row("different results of SQLite: plain, all on, and all on with `exact`",
            *against(len(results) - 1, 0, 0))


def functions():
    costs(Sqlite)
    costs(Memcached)
    truth()
