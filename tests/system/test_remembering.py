"""Neither a restart nor a step of the clock makes the daemon forget."""
import signal
import struct
import time

from harness import HOSTS, Case, calls_of, moment, scopes_of, series_of, unsanitized, wait_for


class Crashes(Case):
    def crash(self, *scenario, **settings):
        host = self.host(*scenario, **settings).ready()
        self.await_state(host.pid)
        host.signal(signal.SIGKILL)
        self.await_state(host.pid, "died")
        return host.pid

    def test_a_death_is_found_after_a_restart_as_before_it(self):
        def answers():
            (facts,) = self.json("ps", "victim")["processes"]
            return facts, self.scopes("victim"), self.json("now", pid), self.json("recent", pid)

        self.http_daemon()
        pid = self.crash("hung_request", name="victim")
        self.crash("calls", "work", 5, name="counted")
        self.host("calls", "work", 2, name="counted").ready()
        before, metrics = answers(), series_of(self.get("/metrics").body.decode())
        self.stop_daemon(self.web)
        self.http_daemon()
        self.assertEqual(answers(), before)
        wait_for(lambda: "live" in self.states().values())
        series = 'ringprof_scope_calls_total{service="counted",scope="work"}'
        self.assertEqual([metrics[series], series_of(self.get("/metrics").body.decode())[series]],
                         [7, 7])

    def test_a_crash_loop_hides_no_other_crash(self):
        daemon = self.daemon()
        pid = self.crash("calls", "work", 1, name="once")
        for _ in range(70):
            last = self.crash("calls", "work", 1, name="often")
        for _ in range(2):
            self.assertEqual([self.states().get(pid), self.states().get(last)], ["died"] * 2)
            self.stop_daemon(daemon)
            daemon = self.daemon()

    def test_a_damaged_snapshot_is_left_out(self):
        daemon = self.daemon()
        pid = self.crash("calls", "work", 1)
        self.stop_daemon(daemon)
        (file,) = self.state_dir.glob(f"host-{pid}-*")
        file.write_bytes(file.read_bytes()[:-3])
        self.assertIn(f"{file} cannot be read", self.daemon().stderr())
        self.assertEqual(self.states(), {})


@unsanitized
class Clock(Case):
    def shift(self, seconds):
        with open(self.folder / "shift", "r+b") as file:
            file.write(struct.pack("q", seconds))

    def points(self):
        return set(self.state_dir.glob(f"history-1/*-{self.pid}-*/*[0-9].ringprof"))

    def await_points(self):
        known = self.points()
        wait_for(lambda: len(self.points() - known) >= 2)

    def setUp(self):
        super().setUp()
        (self.folder / "shift").write_bytes(bytes(8))
        self.shifted = {"LD_PRELOAD": HOSTS / "libshifted_clock.so",
                        "CLOCK_SHIFT": self.folder / "shift"}

    def test_a_leap_that_is_taken_back_leaves_the_earlier_dates_alone(self):
        self.daemon("--history-step", "200ms", **self.shifted)
        host = self.host("on_demand", **self.shifted).ready().do("before", 3)
        self.pid = host.pid
        for seconds in (86400, 0):
            self.await_points()
            self.shift(seconds)
        host.do("after", 5)
        self.await_points()
        report = self.ask("report", "host", last="5m")
        self.assertEqual(calls_of(scopes_of(report)), {"before": 3, "after": 5})
        self.assertAlmostEqual(moment(report["from"]), time.time(), delta=200)

    def test_a_step_back_loses_no_history_and_ranges_keep_their_length(self):
        shifted = self.shifted
        daemon = self.daemon("--history-step", "1s", **shifted)
        started = time.monotonic()
        host = self.host("on_demand", **shifted).ready().do("before", 3)
        self.pid = host.pid
        self.run_host("calls", "ended", 2, **shifted)
        self.await_points()
        known = self.points()
        self.shift(-3600)
        host.do("after", 5)
        self.await_points()
        self.assertLessEqual(known, self.points())

        for restarts in (False, True):
            if restarts:
                self.stop_daemon(daemon)
                self.daemon("--history-step", "1s", **shifted)
                self.await_state(host.pid)
            report = self.ask("report", "host", last="5m")
            self.assertEqual(calls_of(scopes_of(report)), {"before": 3, "ended": 2, "after": 5})
            self.assertTrue(2 < report["window_ns"] / 1e9 <= time.monotonic() - started, report)
            self.assertAlmostEqual(moment(report["to"]), time.time() - 3600, delta=60)
            slow = self.ask("slow", "host", last="5m", limit=20)["calls"]
            self.assertCountEqual([call["name"] for call in slow],
                                  ["before"] * 3 + ["ended"] * 2 + ["after"] * 5)
            recent = self.ask("report", host.pid, last="1s")
            self.assertNotIn("before", [row["name"] for row in recent["scopes"] if row["calls"]])
            self.assertGreaterEqual(recent["window_ns"], 0.9e9)
        facts = self.facts(host.pid)
        self.assertTrue(2 < moment(facts["time"]) - moment(facts["started"]) < 3000)
