"""Over budget, every number is still about all calls."""
import json
import re
import signal
import statistics
import time

from harness import SEED, Case, calls_of, paths_of, scopes_of, series_of, unsanitized, wait_for
from truth import LIMITS, LOADS, Trial

FAKE = {"program": "truthful_faked", "clock": "monotonic"}
SEEDS = range(10 * SEED, 10 * SEED + 10)


@unsanitized
class FakeClock(Case):
    def test_no_load_biases_the_estimates_and_the_intervals_hold(self):
        held = []
        for load in set(LOADS) - {"crowd"}:
            with self.subTest(load=load, seed=SEED):
                trials = [Trial(self, load, 5000, seed, **FAKE) for seed in SEEDS]
                held += [holds for trial in trials for holds in trial.intervals()]
                for path in trials[0].truths:
                    offs = [trial.off(path, "total_ns") for trial in trials]
                    self.assertLess(abs(statistics.mean(offs)),
                                    0.5 + 5 * statistics.stdev(offs) / len(offs) ** 0.5, path)
                for kind, limit in LIMITS.items():
                    self.assertLess(statistics.median(trial.errors()[kind] for trial in trials),
                                    limit, kind)
                for trial in trials:
                    self.assert_counts(trial)
                    self.assertGreater(max(node["untimed"] / node["calls"]
                                           for node in trial.tree["nodes"]), 0.3)
        self.assertGreaterEqual(statistics.mean(held), 0.9)

    def assert_counts(self, trial):
        def by_name(paths):
            names = [path.rpartition("/")[2] for path in paths]
            return {name: sum(row["calls"] for other, row in zip(names, paths.values())
                              if other == name) for name in names}

        self.assertEqual(by_name(trial.paths), by_name(trial.truths))
        self.assertEqual(set(trial.paths), set(trial.truths))
        self.assert_adds_up(trial.tree)
        for path in trial.truths:
            self.assertLess(abs(trial.off(path, "calls")), 5, path)

    def test_calls_that_find_the_ring_full_are_estimated_too(self):
        trial = Trial(self, "rootless", 3000, SEED, budget="100%", memory="1M", **FAKE)
        self.assertGreater(trial.paths["get"]["untimed"], 0)
        self.assert_counts(trial)
        for path, truth in trial.truths.items():
            self.assertLess(abs(trial.off(path, "p50_ns")), 5)
            self.assertLess(abs(trial.paths[path]["total_ns"] - truth["total_ns"]),
                            0.05 * truth["total_ns"] + 2 * trial.paths[path]["total_error_ns"])

    def test_every_export_shows_the_estimates(self):
        trial = Trial(self, "callers", 3000, SEED, **FAKE)
        selves = {path.replace("/", ";"): node["self_ns"] for path, node in trial.paths.items()
                  if node["self_ns"]}
        folded = self.cli("export", self.output, "--format", "folded").stdout.splitlines()
        self.assertEqual({path: int(ns) for path, ns in map(str.split, folded)}, selves)
        speedscope = json.loads(self.cli("export", self.output, "--format", "speedscope").stdout)
        self.assertEqual(speedscope["profiles"][0]["endValue"], trial.tree["total_ns"])
        self.assertIn("estimates", speedscope["name"])

        get = self.scopes()["get"]
        series = series_of(self.cli("export", self.output, "--format", "prometheus").stdout)
        labels = '{service="truthful_faked",scope="get"}'
        self.assertEqual(series["ringprof_scope_duration_seconds_count" + labels], get["calls"])
        for name in ("duration_seconds_sum", "self_seconds_total"):
            self.assertAlmostEqual(series[f"ringprof_scope_{name}{labels}"] * 1e9 / get["total_ns"],
                                   1, delta=0.1)
        fast = series["ringprof_scope_duration_seconds_bucket" + labels[:-1] + ',le="1e-06"}']
        self.assertAlmostEqual(fast / get["calls"], 10 / 12, delta=0.02)

        text = self.cli("report", self.output).stdout
        self.assertRegex(text, r"SELF +\+/- +SHARE(.*\n)+get +~[\d.]+ s +[\d.]+ m?s ")
        self.assertIn("~ An estimate", text)

    def test_diff_sees_through_quiet_and_busy_phases(self):
        for name, seed, busy_ns in (("old", 0, 500), ("same", 1, 500), ("slower", 2, 1500),
                                    ("faster", 3, 60)):
            self.run_host("bursty", 5600, SEED + seed, busy_ns,
                          output=self.folder / f"{name}.ringprof", **FAKE)
        gate = ["--fail-over", "10%", "--match", "get", "--metric"]
        for metric in ("mean", "p50", "p99"):
            self.cli("diff", "old.ringprof", "slower.ringprof", *gate, metric, status=3)
            self.cli("diff", "old.ringprof", "faster.ringprof", *gate, metric)
            self.cli("diff", "old.ringprof", "same.ringprof", *gate, metric)


class RealClock(Case):
    def shedding(self, *scenario, names=1, budget="0.5%", **options):
        host = self.host(*scenario, budget=budget, output=self.output, **options).ready()
        wait_for(lambda: self.ask("ps", host.pid).get("processes", [{}])[0].get("shed_names", 0)
                 >= names)
        return host

    def test_spans_and_fibers_are_estimated_and_their_stalls_kept(self):
        self.daemon()
        for kind in ("spans", "fibers"):
            with self.subTest(kind):
                made, inside_ns = map(int, self.shedding("shed_jobs", kind, names=2).go().finish())
                scopes = self.scopes()
                for row in (scopes["job"], scopes["step"]):
                    self.assertEqual(row["calls"], made)
                    self.assertGreater(row["untimed"], 100000)
                    self.assertGreater(row["total_ns"] + 2 * row["total_error_ns"], 0.8 * inside_ns)
                    self.assertGreater(row["max_ns"], 290e6)
                self.assertLess(scopes["step"]["total_ns"] - 2 * scopes["step"]["total_error_ns"],
                                1.5 * inside_ns)
                self.assertNotIn("(untimed)", self.paths())
                (call,) = self.json("slow", self.output, "--match", "job", "--tag",
                                    "stalled")["calls"]
                self.assertEqual(call["events"][call["cause"]]["name"], "step")

    def test_ranges_metrics_and_the_signals_report_have_the_estimates(self):
        self.http_daemon("--history-step", "200ms")
        host = self.shedding("shed_and_sampled", names=3)
        labels = '{service="host",scope="mixing"}'
        last = {}
        for _ in range(5):
            series = series_of(self.get("/metrics").body.decode())
            self.assertEqual(series["ringprof_scope_duration_seconds_count" + labels],
                             series["ringprof_scope_calls_total" + labels])
            for name, value in last.items():
                self.assertTrue("scope" not in name or series[name] >= value, name)
            last = series

        start = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 1))
        window = wait_for(lambda: (reply := self.ask("tree", host.pid, **{"from": start}))
                          .get("window_ns", 0) > 1e9 and reply, every_s=0.1)
        self.assertEqual(set(paths_of(window)), {"request", "request/mixing", "request/stirring",
                                                 "request/napping"})
        self.assertGreater(paths_of(window)["request/mixing"]["untimed"], 0)
        self.assertLess(abs(window["total_ns"] - window["window_ns"]),
                        0.2 * window["window_ns"] + 2 * window["total_error_ns"])
        self.assert_adds_up(window)

        host.signal(signal.SIGUSR2)
        text = self.await_dump(pattern="*.txt").read_text()
        mixing = self.scopes(self.await_dump(pattern="host-*.ringprof"))["mixing"]
        total_ms = float(re.search(r"\n *([\d.]+) .* mixing,\n", text)[1])
        self.assertLess(abs(total_ms * 1e6 - mixing["total_ns"]),
                        0.05 * mixing["total_ns"] + 2 * mixing["total_error_ns"])
        self.assertRegex(text, r"\n~ mixing: .* their time is an estimate")

    def test_calls_deeper_than_the_stack_of_untimed_ones_keep_their_paths(self):
        self.daemon()
        host = self.shedding("deep_when_shed")
        made = int(host.go().line())
        host.ready()
        (thread,) = self.ask("now", host.pid)["threads"]
        self.assertEqual(len(thread["open"]), 150)
        deep = scopes_of(self.ask("report", host.pid))["deep"]
        self.assertEqual((deep["calls"], deep["open"]), (made, 150))
        self.assertEqual(max(path.count("/") for path in calls_of(self.paths(host.pid))), 149)
