"""The benchmark's parts for the exports, /metrics, the page and `top`."""
import gzip
import os
import statistics
import subprocess
import threading
import time

from harness import MIB, series_of, wait_for
from profilers import cpu_ns
from tab import Tab
from tables import against, heading, row, scratch, slowest_ms, time_ms

FORMATS = ("pprof", "folded", "speedscope", "trace", "prometheus", "html")
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def export_cost(case, file, kind):
    """Milliseconds, and MiB of peak memory."""
    start = time.monotonic()
    command = ["time", "-f%M", case.bin / "ringprof", "export", file, "--format", kind, "-o",
               case.folder / "exported"]
    peak = subprocess.run(command, capture_output=True, check=True).stderr.split()[-1]
    return (time.monotonic() - start) * 1000, int(peak) * 1024 / MIB


def exports():
    heading("the slowest of 5", "10,000 paths, ms", "MiB", "100,000 paths, ms", "target", "MiB")
    with scratch() as case:
        files = [case.folder / f"{name}.ringprof" for name in ("small", "large")]
        for file, count in zip(files, (10000, 100000)):
            case.run_host("working_paths", count, output=file, memory="256M", budget="exact")
            assert len(case.json("tree", file)["nodes"]) == count
        for kind in FORMATS:
            small, large = (max(export_cost(case, file, kind) for _ in range(5)) for file in files)
            row(kind, f"{small[0]:.0f}", f"{small[1]:.0f}", *against(large[0], 1000, 0),
                f"{large[1]:.0f}")

    heading("a small query during exports of 100,000 paths", "the slowest, ms", "target")
    with scratch() as case:
        case.http_daemon()
        large = case.host("working_paths", 100000, memory="256M", budget="exact").ready()
        small = case.host("paths", 10, 9).ready()
        case.await_state(large.pid)
        case.await_state(small.pid)
        exporter = threading.Thread(target=lambda: [
            case.get(f"/api/export?target={large.pid}&format={kind}") for kind in FORMATS * 2])
        exporter.start()
        times = []
        while exporter.is_alive():
            times.append(time_ms(lambda: case.ask("report", small.pid)))
            time.sleep(0.01)
        row(f"of {len(times)}", *against(max(times), 50, 0))


def metrics():
    heading("/metrics, 200 scopes a process", "the slowest of 20, ms", "target", "series", "kB",
            "gzipped")
    for title, names in (("one process", ["a"]), ("50 of one name", ["a"] * 50),
                         ("50 of 50 names", [f"s{i}" for i in range(50)])):
        with scratch() as case:
            case.http_daemon()
            for host in [case.host("many_names", 200, name=name).ready() for name in names]:
                case.await_state(host.pid)
            text = case.get("/metrics").body
            row(title, *against(slowest_ms(lambda: case.get("/metrics")), 100, 0),
                f"{len(series_of(text.decode())):,}",
                len(text) // 1000,
                len(gzip.compress(text)) // 1000)


def share_of_core(pid, seconds=30):
    """After the first two answers, from which a viewer learns how often it may ask."""
    time.sleep(3)
    before = cpu_ns([pid])
    time.sleep(seconds)
    return (cpu_ns([pid]) - before) / seconds / 1e7


def refresh_ms(tab):
    """All that the page's thread does for one, from the question to the picture."""
    time.sleep(1)
    before = tab("metrics")["TaskDuration"]
    tab("evaluate", f"pageFeed.refresh().then(() => {PAINTED})")
    return (tab("metrics")["TaskDuration"] - before) * 1000


def page():
    heading("the page and `top`", "measured", "target")
    with scratch() as case:
        tab, link = Tab(case), case.http_daemon().link
        case.await_state(case.host("churning", 3000, budget="exact").pid)
        tab("goto", f"{link}#rows=3000")
        tab.shows("#scopes .count", "3,000 of 3,000")
        tab("click", "#pause")
        row("a refresh of 3,000 changing rows, the slowest of 20, ms",
            *against(max(refresh_ms(tab) for _ in range(20)), 100, 0))
    with scratch() as case:
        tab, link = Tab(case), case.http_daemon().link
        host = case.host("working_paths", 50000, memory="256M", budget="exact").ready()
        case.await_state(host.pid)
        draws = []
        for _ in range(5):
            tab("goto", "about:blank")
            tab("goto", link)
            wait_for(lambda: tab("evaluate", "flame.tree.count") > 50000)
            draws.append(tab("evaluate", f"{PAINTED}.then(() => performance.now())"))
        row("50,000 paths, from the link to the picture, median ms",
            *against(statistics.median(draws), 1000, 0))
        zooms = [tab("evaluate", f"{{ const start = performance.now(); flame.zoomTo({i % 2}); "
                     f"{PAINTED}.then(() => performance.now() - start) }}") for i in range(1, 21)]
        row("a zoom in or out, the slowest of 20, ms", *against(max(zooms), 100, 0))
        row("the page open on it costs the host, % of a core",
            *against(share_of_core(host.pid), 0.5))
        tab("goto", "about:blank")
        tmux = ["tmux", "-S", case.folder / "tmux", "-f", os.devnull]
        case.shell(*tmux, "new", "-d", f"{case.bin}/ringprof top {host.pid}")
        case.addCleanup(case.shell, *tmux, "kill-server")
        row("`top` on it, % of a core", *against(share_of_core(host.pid), 0.5))
