"""The parts of the benchmark. tests/bench/run prepares for them, and starts this."""
import json
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

from crowds import crowds
from estimates import estimates
from functions import functions
from harness import BUILD, MIB, scopes_of, status_bytes
from heap import heap
from outward import exports, metrics, page
from past import diff, history
from profilers import BUILDS, Loop, Missing, cpu_ns
from sampling import sampling
from tables import against, heading, row, scratch, slowest_ms
from waits import waits


def peers():
    heading("one thread, one path", "thread", "all CPU", "untimed", "MiB after 5M", "after 50M",
            "p99.9 ns", "max us", "idle wake-ups a second")
    for name in BUILDS:
        try:
            with Loop(name, budget="100%") as loop:
                loop.cost(4)
                early = loop.memory_bytes()
                thread, everything, floor_ns = loop.cost(45)
                late = loop.memory_bytes()
                latency = loop.line("latency")
                wakeups = loop.idle_wakeups()
                untimed = f"{loop.untimed_share():.1%}" if name.startswith("ringprof") else "-"
            row(f"floor, {floor_ns:.0f} ns" if name == "floor" else name, f"{thread:.2f}",
                f"{everything:.2f}", untimed, f"{early / MIB:.1f}", f"{late / MIB:.1f}",
                f"{latency['p999_ns']:.0f}", f"{latency['max_ns'] / 1000:.0f}", f"{wakeups:.0f}")
        except Missing as reason:
            row(name, f"missing: {reason}", *[""] * 7)


def probes():
    shapes = [(1, 1), (1, 1000), (1, 10000), (2, 1), (2, 1000), (16, 1), (16, 1000), (16, 10000)]
    heading("thread / all CPU, for threads x paths", *(f"{t} x {p:,}" for t, p in shapes))
    for name, budget in [*((name, "exact") for name in BUILDS if name != "floor"),
                         ("ringprof, shared", "100%")]:
        ours, cells = name.startswith("ringprof"), []
        try:
            for threads, paths in shapes:
                with Loop(name, threads, paths, 3200000 if ours else 800000, budget=budget) as loop:
                    thread, everything, _ = loop.cost(11 if ours else 3)
                    cells.append(f"{loop.untimed_share():.0%}" if budget == "100%"
                                 else f"{thread:.2f} / {everything:.2f}")
        except Missing as reason:
            cells = [f"missing: {reason}", *[""] * (len(shapes) - 1)]
        row("untimed, if ringprof never waits" if budget == "100%" else name, *cells)


def budget():
    heading("shared library", "measured", "target")
    for paths in (1, 1000):
        with Loop("ringprof, shared", 1, paths, 20000000, budget="0%") as loop:
            row(f"counted but untimed, {paths:,} paths, floors", *against(loop.cost(15)[1], 0.25))
    symbols = subprocess.check_output(["nm", "-S", loop.command[0]], text=True)
    sizes = re.findall(r"^\w+ (\w+) t leaves(?:\.cold)?$", symbols, re.MULTILINE)
    row("a site, bytes", *against(sum(int(size, 16) for size in sizes) / 99, 200, 0))
    with Loop("ringprof, shared", 1, 1000, 50000000, RINGPROF="off") as loop:
        row("RINGPROF=off, floors", *against(loop.cost(15)[1], 0.05, 3))
    with Loop("ringprof, shared", 1, 1000, 50000000) as loop:
        loop.case.daemon()
        loop.case.await_state(loop.process.pid)
        loop.case.cli("disable", loop.process.pid, "*")
        row("disabled site, floors", *against(loop.cost(15)[1], 0.05, 3))

    work = BUILD / "tests/bench/work"
    with scratch() as case:
        result = json.loads(case.start([work, "calls"]).finish()[0])
        row(f"{result['call_ns']:.0f} ns calls at the default budget, CPU over plain",
            *against(result["ratio"], 1.03, 3))
        case.start([work, "parent"], budget="exact", output=case.output).finish()
        scopes = case.scopes()
        row("1 ms among 10,000 empty children, median error in %",
            *against(abs(scopes["parent"]["p50_ns"] / 1e4 - 100), 10, 1))
        row("an empty scope's median, ns", *against(scopes["child"]["p50_ns"], 5, 0))

        case.daemon()
        host = case.host("flood")
        start = time.monotonic()
        host.ready()
        timing_ppm = 0
        while not 0 < timing_ppm < 20000:
            time.sleep(0.01)
            (facts,) = case.ask("ps")["processes"]
            timing_ppm = facts["cost_ppm"] - facts["counting_ppm"]
        row("a flood is within the budget after, s", *against(time.monotonic() - start, 1))


def memcached():
    """Both servers run at once on one core and their loads on another, so both see one machine."""
    heading("memcached, pipelined", "CPU a request over plain", "target", "quartiles", "untimed")
    for title, kind, settings in (("plain against itself", "plain", {}),
                                  ("RINGPROF=off", "scoped", {"RINGPROF": "off"}),
                                  ("default budget", "scoped", {}),
                                  ("every call timed", "scoped", {"budget": "100%"})):
        ratios, untimed = [], []
        for _ in range(15):
            with scratch() as first, scratch() as second:
                pin = ["taskset", "-c", "0"]
                second.daemon()
                servers = [first.memcached("plain", pin),
                           second.memcached(kind, pin, output=second.output, **settings)]
                loads = [first.drive(server, 0, ["taskset", "-c", "1"]) for server in servers]

                def sample():
                    return [(cpu_ns([server.pid]), sum(first.counters(server).values()))
                            for server in servers]

                time.sleep(1)
                before = sample()
                time.sleep(2.5)
                costs = [(b[0] - a[0]) / (b[1] - a[1]) for a, b in zip(before, sample())]
                ratios.append(costs[1] / costs[0])
                for load in loads:
                    load.finish()
                servers[1].popen.terminate()
                servers[1].finish()
                if second.output.exists() and kind == "scoped":
                    gets = second.scopes()["process_get_command"]
                    untimed.append(gets["untimed"] / gets["calls"])
        low, middle, high = statistics.quantiles(ratios, n=4)
        row(title, *(against(middle, 1.02, 3) if title == "default budget"
                     else (f"{middle:.3f}", "-")),
            f"{low:.3f} to {high:.3f}",
            f"{statistics.median(untimed):.1%}" if untimed else "-")


def queries():
    heading("the slowest of 20, ms", "measured", "target")
    with scratch() as case:
        late = case.host("nothing").ready()
        case.daemon()
        start = time.monotonic()
        case.await_state(late.pid)
        attach_ms = (time.monotonic() - start) * 1000
        host = case.host("paths", 100, 99).ready()
        row("`ringprof report` on 10,000 paths",
            *against(slowest_ms(lambda: case.cli("report", host.pid)), 100, 0))
        row("the same on the socket",
            *against(slowest_ms(lambda: case.ask("report", host.pid)), 100, 0))
        row("a waiting host attaches to a new daemon (once)", *against(attach_ms, 2000, 0))
        stops = case.host("stop_and_start", 20, budget="100%").line()
        row("`ringprof_stop` while threads record", *against(int(stops), 1000, 0))
        times = []
        for _ in range(20):
            victim = case.host("busy", 2, "counters", budget="100%").ready()
            time.sleep(0.1)
            start = time.monotonic()
            victim.popen.kill()
            case.await_dump(case.state_dir, f"*-{victim.pid}-*.ringprof")
            times.append((time.monotonic() - start) * 1000)
        row("from a busy host's death to its last snapshot", *against(max(times), 1000, 0))


def memory():
    heading("resident memory over RINGPROF=off", "MiB", "target", "calls untimed or under (other)")
    for title, scenario, turns, target in (
            ("an idle host", ["calls", "work", 1], 0, 2),
            ("1,000 live threads with 50 paths each", ["crowd", 1000], 0, 64),
            ("10,000 live threads with 50 paths each", ["crowd", 10000], 0, 64),
            ("100,000 names", ["many_names", 100000], 0, 64),
            ("1,000,000 names", ["many_names", 1000000], 0, 64),
            ("1,000,000 paths", ["paths", 1000, 999], 0, 64),
            ("20,000 short threads", ["short_threads", 20000], 0, 64),
            ("200,000 short threads", ["short_threads", 20000], 9, 64)):
        with scratch() as case:
            case.daemon()
            sizes = []
            for enabled in ("off", "on"):
                host = case.host(*scenario, RINGPROF=enabled, budget="exact").ready()
                for _ in range(turns):
                    host.go().ready()
                scopes = scopes_of(case.ask("report"))
                sizes.append(status_bytes(host.pid, "VmRSS"))
                host.finish()
            lost = sum(scope["calls" if name == "(other)" else "untimed"]
                       for name, scope in scopes.items())
            row(title, *against((sizes[1] - sizes[0]) / MIB, target, 1),
                f"{lost / sum(scope['calls'] for scope in scopes.values()):.0%}")


PARTS = {part.__name__: part
         for part in (peers, probes, budget, estimates, memcached, functions, sampling, waits, heap,
                      queries, memory, history, diff, exports, metrics, page, crowds)}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(PARTS):
        sys.exit(f"Usage: tests/bench/run [{'|'.join(PARTS)}...]")
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or ["?"]
    print(f"{len(models)} x {models[0]};",
          subprocess.check_output(["gcc", "--version"], text=True).splitlines()[0])
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
