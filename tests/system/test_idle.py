"""Without scopes, waits for work are set apart, and waits within it are not."""
import sys
from collections import Counter

from harness import HOSTS, unsanitized
from stacks import IS_GLIBC, Sampling

PYTHON_POOL = """
import os, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
pool, lock = ThreadPoolExecutor(6), threading.Lock()
def job():
    with lock:
        time.sleep(0.025)
def feed():
    while True:
        pool.submit(job)
        time.sleep(float(sys.argv[1]))
list(pool.map(time.sleep, [0.1] * 6))
threading.Thread(target=feed, daemon=True).start()
print("ready", flush=True)
sys.stdin.read()
os._exit(0)
"""


@unsanitized
class Pools(Sampling):
    def profile(self, *commands):
        """For each command, the time in each function under `wait`, and under `idle`."""
        if not IS_GLIBC:
            self.skipTest("needs stacks that go through libc")
        servers = [self.start(command).ready() for command in commands]
        for profiler in [self.start([self.bin / "ringprof", "attach", server.pid, "--for", "2s",
                                     "-o", f"{server.pid}.ringprof"]) for server in servers]:
            profiler.finish()
        for server in servers:
            server.finish()
        return [[self.values(f"./{server.pid}.ringprof", kind) for kind in ("wait", "idle")]
                for server in servers]

    def values(self, file, kind):
        values = Counter()
        for hit in self.json("hits", file, "--kind", kind, "--stacks", "-n", 10000)["hits"]:
            values[hit["name"]] += hit["value"]
        return values

    def test_a_pool_that_waits_for_work_is_idle_and_one_that_waits_for_a_backend_is_not(self):
        spare, children, locked, *saturated = self.profile(*(
            [HOSTS / "pools", what] for what in ("spare", "children", "locked_children",
                                                 "shared_backend", "slow_backend", "hung_backend")))

        def kinds(profile, *names):
            return [[name for name in names if values[name]] for values in profile]

        self.assertEqual(kinds(spare, "query", "await_job"), [["query"], ["await_job"]])
        self.assertEqual(kinds(children, "await_row", "await_client"),
                         [["await_row"], ["await_client"]])
        self.assertEqual(kinds(locked, "await_row"), [["await_row"], []])
        for profile in saturated:
            self.assertEqual(kinds(profile, "await_backend"), [["await_backend"], []])

    def test_wrappers_and_names_tell_waiters_for_work_and_housekeepers(self):
        shapes, prefork, backend = self.profile(*(
            [HOSTS / "pools", what] for what in ("shapes", "prefork", "hung_backend")))
        within = ["back_off", "worker_run_query", "pop_within_work", "table_lock"]
        for_work = ["wrapped", "named", "purge", "await_end"]
        self.assertEqual([[name for name in within + for_work if values[name] > 2e8]
                          for values in shapes], [within, for_work])
        self.assertGreater(prefork[1]["watch_children"], 10 * prefork[0]["watch_children"])
        # With no thread that listens, the main thread may be reading for its work.
        self.assertEqual([bool(values["await_end"]) for values in backend], [True, False])

    def test_so_it_is_in_an_interpreter(self):
        spare, saturated = self.profile(*([sys.executable, "-c", PYTHON_POOL, pause]
                                          for pause in (0.1, 0.002)))
        acquire = "PyThread_acquire_lock_timed"
        self.assertGreater(spare[1][acquire], 10 * spare[0][acquire])
        self.assertGreater(saturated[0][acquire], 5e9)
        self.assertFalse(saturated[1])
