"""What whole stacks cost on the distribution's own memcached, beside perf."""
import resource
import signal
import statistics
import subprocess
import time

import perf
from harness import BUILD, HOSTS, MIB, SOURCE, status_bytes
from profilers import cpu_ns, family
from tables import against, heading, row, scratch

PROGRAM = SOURCE / "build/memcached/stock/usr/bin/memcached"
SERVER_CORE, LOAD_CORE = ["taskset", "-c", "0"], ["taskset", "-c", "1"]
PRELOADED = {"LD_PRELOAD": BUILD / "lib/libringprof.so.0", "sample": 99}
ROUNDS, ROUND_S, RUN_S = 15, 2.5, 10


def attach(case, server, hz=99):
    return [case.bin / "ringprof", "attach", server.pid, "--sample", hz]


def record_flat(case, server):
    return [*perf.RECORD, "-e", "cpu-clock", "-F", 99, "-p", server.pid, "-o",
            case.folder / "perf.data"]


def record(case, server):
    return [*record_flat(case, server), *perf.WITH_STACKS]


def cost_over_plain(profiler, prefix, settings):
    """Both servers run at once on one core and their loads on another, so both see one machine."""
    with scratch() as first, scratch() as second:
        servers = [first.memcached(prefix=SERVER_CORE, program=PROGRAM),
                   second.memcached(prefix=[*SERVER_CORE, *prefix], program=PROGRAM, **settings)]
        outside = [second.start(profiler(second, servers[1]))] if profiler else []
        loads = [first.drive(server, 0, LOAD_CORE) for server in servers]

        def sample():
            return [(cpu_ns([pid for each in group for pid in family(each.pid)]),
                     sum(first.counters(group[0]).values()))
                    for group in ([servers[0]], [servers[1], *outside])]

        time.sleep(1)
        before = sample()
        time.sleep(ROUND_S)
        plain, profiled = ((b[0] - a[0]) / (b[1] - a[1]) for a, b in zip(before, sample()))
        for load in loads:
            load.finish()
        for process in outside:
            assert process.popen.poll() is None, process.stderr()
            process.signal(signal.SIGINT)
            process.popen.wait()
        return profiled / plain


def costs():
    heading("stock memcached at 99 Hz", "all CPU a request over plain", "target", "quartiles")
    for title, target, *way in (("plain against itself", None, None, [], {}),
                                ("`ringprof attach`", 1.015, attach, [], {}),
                                ("preloaded, perf events", 1.015, None, [], PRELOADED),
                                ("preloaded, timers", 1.015, None, [HOSTS / "refuse_perf"],
                                 PRELOADED),
                                ("`perf record`, no stacks", None, record_flat, [], {}),
                                ("`perf record --call-graph dwarf`", None, record, [], {})):
        ratios = [cost_over_plain(*way) for _ in range(ROUNDS)]
        low, middle, high = statistics.quantiles(ratios, n=4)
        row(title, *(against(middle, target, 3) if target else (f"{middle:.3f}", "-")),
            f"{low:.3f} to {high:.3f}")


def cpu_ms(command):
    def so_far():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return 1000 * (usage.ru_utime + usage.ru_stime)

    before = so_far()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return so_far() - before


def to_a_report(case, server):
    for seconds, rounds in ((RUN_S, 3), (6 * RUN_S, 1)):
        ours, theirs = map(statistics.median, zip(*(
            (cpu_ms([*attach(case, server), "--for", seconds]),
             cpu_ms([*record(case, server), "--", "sleep", seconds])
             + cpu_ms(["perf", "report", "--stdio", "-i", case.folder / "perf.data"]))
            for _ in range(rounds))))
        row(f"{seconds} s and a report, our CPU over perf's ({ours:.0f} and {theirs:.0f} ms)",
            *against(ours / theirs, 0.2))


def unwinding(case, server):
    for hz in (99, 999):
        lines = case.shell(BUILD / "tests/bench/unwinding", server.pid, hz, RUN_S * hz).splitlines()
        times, frames = zip(*(map(int, line.split()) for line in lines))
        row(f"unwinding a sample at {hz} Hz, median us (mean {statistics.mean(times) / 1000:.1f}; "
            f"{statistics.mean(frames):.0f} frames)",
            *against(statistics.median(times) / 1000, 3, 1))


def growth(case, server):
    case.daemon()
    process = case.start(attach(case, server, 999))
    start = time.monotonic()
    for seconds in (RUN_S, 10 * RUN_S):
        time.sleep(start + seconds - time.monotonic())
        row(f"`attach` at 999 Hz after {seconds} s, resident MiB",
            *against(status_bytes(process.pid, "VmRSS") / MIB, 64, 1))
    sizes = [path.stat().st_size for path in case.state_dir.glob("history-*/*/*.ringprof")]
    row("the largest point of its history, kB", f"{max(sizes) / 1000:.0f}", "-")


def sampling():
    costs()
    heading("the same server, with a core to itself", "measured", "target")
    with scratch() as case:
        server = case.memcached(prefix=SERVER_CORE, program=PROGRAM)
        case.drive(server, 0, LOAD_CORE)
        for part in (to_a_report, unwinding, growth):
            part(case, server)
