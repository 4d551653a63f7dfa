"""Three daemons and a real Prometheus, with the scrape configuration and rules that are shipped."""
import json
import re
import shutil
import signal
import time
import urllib.parse
import urllib.request

from harness import SOURCE, Case, wait_for

CALLS = 'ringprof_scope_calls_total{scope="request"}'
BOUNDS = [step * 10.0**power for power in range(-6, 2) for step in (1, 2.5, 5)]
EXAMPLES = SOURCE / "docs/examples"


class Fleet(Case):
    def machine(self, number, port=0):
        self.state_dir, self.run_dir = self.folder / f"state{number}", self.folder / f"run{number}"
        self.state_dir.mkdir(exist_ok=True)
        shutil.copy(self.folder / "http.token", self.state_dir)
        return self.http_daemon(port=port)

    def prometheus(self, ports):
        text = (EXAMPLES / "prometheus.yml").read_text().replace("15s", "500ms")
        (self.folder / "prometheus.yml").write_text(
            text.replace('["127.0.0.1:9464"]', json.dumps([f"127.0.0.1:{port}" for port in ports])))
        shutil.copy(EXAMPLES / "alerts.yml", self.folder)
        self.shell("promtool", "check", "config", "prometheus.yml")
        server = self.start([
            "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data",
            "--web.listen-address=127.0.0.1:0"
        ])
        wait_for(lambda: "ready to receive" in server.stderr())
        self.address = wait_for(
            lambda: re.search(r'"Listening on" address=(\S+)', server.stderr()))[1]

    def query(self, expression, **more):
        url = f"http://{self.address}/api/v1/query?" + urllib.parse.urlencode({
            "query": expression,
            **more
        })
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
            return json.load(response)["data"]["result"]

    def value(self, expression, **more):
        result = self.query(expression, **more)
        return float(result[0]["value"][1]) if result else None

    def await_calls(self, count):
        wait_for(lambda: self.value(f"sum({CALLS})") == count, every_s=0.1)

    def serve(self, worker, calls, microseconds):
        """Gives the seconds that each took, which are more on a busy machine."""
        worker.popen.stdin.write(f"{calls} {microseconds}\n".encode())
        return [int(ns) / 1e9 for ns in worker.line().split()]

    def test_quantiles_and_rates_are_right_across_machines_exits_and_restarts(self):
        (self.folder / "http.token").write_text("sharedByTheWholeFleet\n")
        daemons, workers = [], []
        for number in range(3):
            daemons.append(self.machine(number))
            workers += [self.host("timed_on_demand").ready() for _ in range(2)]
        for worker in workers:
            self.serve(worker, 1000, 0)
        self.prometheus([daemon.port for daemon in daemons])
        self.await_calls(6000)
        start = time.time()
        wait_for(lambda: self.value(f"min(timestamp({CALLS}))") > start + 1, every_s=0.1)

        # Of the calls, 60% take 150 us, 30% 1.5 ms and 10% 15 ms, each kind on one machine.
        truth = []
        for worker, (calls, microseconds) in zip(workers[::2],
                                                 ((600, 150), (300, 1500), (100, 15000))):
            truth += self.serve(worker, calls, microseconds)
        workers[4].finish()
        self.await_calls(7000)
        daemons[2].signal(signal.SIGKILL)
        daemons[2].finish(-signal.SIGKILL)
        truth = sorted(truth + self.serve(workers[5], 30, 150))
        self.machine(2, daemons[2].port)
        self.await_calls(7030)
        end = time.time()
        wait_for(lambda: self.value(f"min(timestamp({CALLS}))") > end + 1, every_s=0.1)

        window = {"time": end + 1}
        seconds = end + 1 - start
        within = f"[{round(seconds * 1000)}ms]"
        self.assertEqual(self.value(f"sum(resets({CALLS}[1h]))"), 0)
        self.assertAlmostEqual(self.value(f"sum(rate({CALLS}{within}))", **window) * seconds, 1030,
                               delta=1030 * 1.2 / (seconds - 1.2))
        buckets = ('sum by (le) (rate(ringprof_scope_duration_seconds_bucket{scope="request"}'
                   f'{within}))')
        for quantile in (0.3, 0.75, 0.95):
            # Prometheus knows only the bucket, and each series' rate to within a scrape.
            low = max(bound for bound in BOUNDS if bound < truth[int((quantile - 0.04) * 1030)])
            high = min(bound for bound in BOUNDS if bound > truth[int((quantile + 0.04) * 1030)])
            value = self.value(f"histogram_quantile({quantile}, {buckets})", **window)
            self.assertTrue(low <= value <= high, (quantile, low, value, high))

        self.host("medley").ready()
        # A scrape may have seen only its first scopes.
        wait_for(lambda: self.value('ringprof_scope_calls_total{scope="f(long)"}'))
        names = {row["metric"]["scope"] for row in self.query("ringprof_scope_calls_total")}
        self.assertLess({'quote"back\\slash', "new\nline", "解析 请求", "bad\\xff\\xc3("}, names)

    def test_the_alerts_fire(self):
        shutil.copy(EXAMPLES / "alerts.yml", self.folder)
        bucket = 'ringprof_scope_duration_seconds_bucket{service="a",scope="request",le="%s"}'
        series = {bucket % "0.05": "0+1x40", bucket % "0.1": "0+9x40", bucket % "+Inf": "0+9x40",
                  'ringprof_processes{service="a",state="died"}': "0x35 1x5",
                  'ringprof_cost_ratio{service="a"}': "0.06x40"}
        (self.folder / "test.yml").write_text(json.dumps({"rule_files": ["alerts.yml"], "tests": [{
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in series.items()],
            "promql_expr_test": [{"expr": 'count(ALERTS{alertstate="firing"})', "eval_time": "39m",
                                  "exp_samples": [{"labels": "{}", "value": 3}]}]}]}))
        self.shell("promtool", "test", "rules", "test.yml")
