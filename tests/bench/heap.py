"""What heap profiles cost, beside those of jemalloc and gperftools."""
import statistics
import time

from functions import Sqlite, cost_over_plain
from harness import BUILD, MIB, status_bytes
from heaps import ALLOCATORS, MB
from tables import against, heading, row, scratch

HOOKS = BUILD / "lib/libringprof-heap.so.0"
JEMALLOC, TCMALLOC = ALLOCATORS["jemalloc"], ALLOCATORS["tcmalloc"]
ROUNDS, RUN_S = 21, 6


def ways(interval):
    """Each has the settings without and with its profiler."""
    return (("ringprof on glibc", {}, {"LD_PRELOAD": HOOKS, "heap": interval}),
            ("ringprof on jemalloc", {"LD_PRELOAD": JEMALLOC},
             {"LD_PRELOAD": f"{HOOKS} {JEMALLOC}", "heap": interval}),
            ("jemalloc's `prof`", {"LD_PRELOAD": JEMALLOC},
             {"LD_PRELOAD": JEMALLOC,
              "MALLOC_CONF": f"prof:true,lg_prof_sample:{interval.bit_length() - 1}"}),
            ("gperftools' sampler", {"LD_PRELOAD": TCMALLOC},
             {"LD_PRELOAD": TCMALLOC, "TCMALLOC_SAMPLE_PARAMETER": interval}))


def pairs(case):
    heading("a malloc and free that are not sampled", "ns added", "target", "ns without")
    for title, plain, profiled in ways(1 << 30):
        rounds = [[float(case.shell(BUILD / "tests/bench/pairs", **settings))
                   for settings in (plain, profiled)] for _ in range(2 * ROUNDS)]
        added = statistics.median(after - before for before, after in rounds)
        row(title, *(against(added, 3, 1) if "ringprof" in title else (f"{added:.1f}", "-")),
            f"{statistics.median(before for before, _ in rounds):.1f}")


def engine():
    heading("SQLite, a sample every 512 KiB", "all CPU a request over that allocator alone",
            "target", "quartiles")
    for title, plain, profiled, rounds in (
            *((*way, ROUNDS if "glibc" in way[0] else ROUNDS // 2) for way in ways(512 << 10)),
            ("gperftools' `HEAPPROFILE`", {"LD_PRELOAD": TCMALLOC},
             {"LD_PRELOAD": TCMALLOC, "HEAPPROFILE": "dump"}, 2)):
        ratios = [cost_over_plain(Sqlite, "plain", plain, **profiled) for _ in range(rounds)]
        low, middle, high = statistics.quantiles(ratios, n=4, method="inclusive")
        row(title, *(against(middle, 1.01, 3) if "ringprof" in title else (f"{middle:.3f}", "-")),
            f"{low:.3f} to {high:.3f}")


def resident(host):
    return status_bytes(host.pid, "VmRSS")


def leak(case):
    heading("1 MB a second leaks among 1 GB, at the defaults", "measured", "target")
    case.daemon()
    host = case.host("churn", 2, 500 * RUN_S, 2000, program="allocating", heap="on")
    twin = case.host("churn", 2, 500 * RUN_S, 2000, program="allocating", RINGPROF="off").ready()
    host.ready()
    start, first_s = time.monotonic(), None
    for turn in range(1, 11):
        twin.go()
        host.go().ready()
        twin.ready()
        hits = case.ask("hits", host.pid, kind="heap")["hits"]
        is_top = bool(hits) and hits[0]["name"] == "leak_here"
        first_s = (first_s or time.monotonic() - start) if is_top else None
        if turn in (1, 10):
            row(f"ringprof's memory after {turn * RUN_S} s, MiB",
                f"{case.facts(host.pid)['memory_bytes'] / MIB:.1f}", "-")
            row("resident memory over that of the same run with `RINGPROF=off`, MiB",
                f"{(resident(host) - resident(twin)) / MIB:.1f}", "-")
    row("the leak is the top row from, s", *against(first_s or 1e9, 60, 0))
    reply = case.ask("hits", host.pid, kind="alloc")
    row("`alloc` against the program's count, %",
        *against(abs(100 * reply["value"] / (10010 * RUN_S * MB) - 100), 10, 1))
    row(f"the leak of {10 * RUN_S} MB, with a sample every {reply['interval_bytes'] >> 10} KiB, MB",
        f"{hits[0]['value'] / MB:.0f}", "-")


def heap():
    with scratch() as case:
        pairs(case)
    engine()
    with scratch() as case:
        leak(case)
