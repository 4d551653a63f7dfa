"""What looks at blocked threads cost on a host with 1,000 threads, beside gdb."""
import statistics
import subprocess
import time
from pathlib import Path

from tables import against, heading, row, scratch, time_ms

THREADS, ROUNDS, RUN_S = 1000, 11, 10


def pause_ms(case, pid, command):
    """For how long the main thread is seen stopped while the command runs."""
    stops = []
    with subprocess.Popen(list(map(str, command)), env=case.environment(),
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            if Path(f"/proc/{pid}/task/{pid}/stat").read_text().rsplit(") ")[-1][0] in "tT":
                stops.append(time.monotonic())
            time.sleep(0.001)
    assert process.returncode == 0, command
    return 1000 * (stops[-1] - stops[0]) if stops else 0


def looks(case):
    heading(f"every stack of {THREADS:,} threads", f"median of {ROUNDS}, ms", "target", "slowest",
            "the host is stopped for")
    for title, settings in (("`now --stacks`, a linked host", {}),
                            ("`now --stacks`, from outside", {"RINGPROF": "off"})):
        host = case.host("pool", THREADS, 0, **settings).ready()
        if not settings:
            case.await_state(host.pid)
        command = ["now", host.pid, "--stacks"]
        times = [time_ms(lambda: case.cli(*command)) for _ in range(ROUNDS)]
        assert sum(bool(thread["stack"]) for thread in case.json(*command)["threads"]) > THREADS
        row(title, *against(statistics.median(times), 200, 0), f"{max(times):.0f}",
            f"{pause_ms(case, host.pid, [case.bin / 'ringprof', *command]):.0f}")
    gdb = ["gdb", "-batch", "-nx", "-p", host.pid, "-ex", "thread apply all bt"]
    start = time.monotonic()
    pause = pause_ms(case, host.pid, gdb)
    row("gdb's `thread apply all bt`, once", f"{1000 * (time.monotonic() - start):.0f}", "-", "-",
        f"{pause:.0f}")


def steady_cost(case):
    heading("sampling with waits at 99 Hz", "the collector, % of a core", "target")
    for threads in (10, THREADS):
        host = case.host("pool", threads, 1000000, sample=99).ready().go()
        time.sleep(2)
        (collector,) = (task.name for task in Path(f"/proc/{host.pid}/task").iterdir()
                        if (task / "comm").read_text().startswith("ringprof"))
        stat = Path(f"/proc/{host.pid}/task/{collector}/schedstat")
        before = int(stat.read_text().split()[0])
        time.sleep(RUN_S)
        row(f"{threads:,} idle threads, and two that wait all the time",
            *against((int(stat.read_text().split()[0]) - before) / RUN_S / 1e7, 2))
        host.popen.kill()


def waits():
    for part in (looks, steady_cost):
        with scratch() as case:
            case.daemon()
            part(case)
