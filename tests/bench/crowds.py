"""Servers of many processes."""
import statistics

from harness import scopes_of, series_of
from profilers import cpu_ns
from tables import against, heading, row, scratch, time_ms

FORKS_A_SECOND, SECONDS = 1000, 60


def forks():
    count = FORKS_A_SECOND * SECONDS
    heading(f"{FORKS_A_SECOND:,} forks a second for {SECONDS} s", "measured", "target")
    with scratch() as case:
        daemon = case.http_daemon()
        host = case.host("fork_burst", count, "exit", FORKS_A_SECOND).ready()
        case.get("/metrics")
        before = cpu_ns([daemon.pid])
        row("it took, s", f"{time_ms(lambda: host.go().ready()) / 1000:.1f}", SECONDS)
        metrics = series_of(case.get("/metrics").body.decode())
        found = {"live": scopes_of(case.ask("report", "host"))["query"]["calls"],
                 "in the history":
                     scopes_of(case.ask("report", "host", last="1h"))["query"]["calls"],
                 "in /metrics": metrics['ringprof_scope_calls_total{service="host",scope="query"}']}
        for place, calls in found.items():
            row(f"calls {place}", f"{calls:,.0f}",
                f"{count:,}" + ("" if calls == count else ", MISSED"))
        row("the daemon's CPU for a child, ms",
            *against((cpu_ns([daemon.pid]) - before) / count / 1e6, 0.5))


def workers():
    heading("workers of 200 scopes, the median and the slowest of 10, ms", "`report`", "/metrics",
            "target")
    for count in (100, 300, 1000):
        with scratch() as case:
            case.http_daemon()
            case.host("staying_workers", count, 200).ready()
            case.get("/metrics")
            times = [[time_ms(action) for _ in range(10)] for action in (
                lambda: case.cli("report", "host"), lambda: case.get("/metrics"))]
            row(f"{count:,}", *(f"{statistics.median(ms):.0f} / {max(ms):.0f}" for ms in times),
                against(max(map(max, times)), 1000)[1])


def crowds():
    forks()
    workers()
