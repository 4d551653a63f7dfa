"""Servers of many processes: nothing is lost, or the reply says how much."""
import resource
import signal
import time
from pathlib import Path

from harness import Case, calls_of, follows_forks, scopes_of, series_of, unsanitized, wait_for

CALLS = 'ringprof_scope_calls_total{service="host",scope="%s"}'


@follows_forks
class Crowds(Case):
    def metrics(self):
        return series_of(self.get("/metrics").body.decode())

    def counts(self, **fields):
        """Calls of `query`, and missing processes."""
        report = self.ask("report", "host", **fields)
        return calls_of(scopes_of(report)).get("query", 0), report["missing_processes"]

    def test_a_burst_is_counted_live_in_the_history_and_in_the_metrics(self):
        daemon = self.http_daemon()
        self.run_host("calls", "other", 1, name="other")
        host = self.host("fork_burst", 400, "exit", 0).ready()
        for total, pauses in ((400, False), (800, True), (1200, False)):
            if pauses:
                daemon.stop()
            host.go().ready()
            daemon.signal(signal.SIGCONT)
            self.assertEqual(self.counts(last="1h"), (total, 0))
            self.assertEqual(self.counts(), (total, 0))
            self.assertEqual(self.metrics()[CALLS % "query"], total)
        self.assertLess(len(list((self.state_dir / "history-1").iterdir())), 200)
        host.finish()
        self.stop_daemon(daemon)
        self.daemon()
        self.assertEqual(self.counts(last="1h"), (1200, 0))
        self.assertIn("1,201 processes merged", self.cli("report", "host", "--last=1h").stdout)
        self.assertIn("other", scopes_of(self.ask("report", "other", last="1h")))

    def test_children_that_leave_no_word_behind_a_paused_daemon_are_counted_as_missing(self):
        daemon = self.http_daemon()
        host = self.host("fork_burst", 200, "_exit", 0).ready()
        self.await_state(host.pid)
        daemon.stop()
        host.go().ready()
        daemon.signal(signal.SIGCONT)
        self.assertEqual([self.counts(), self.counts(last="1h")], [(128, 72)] * 2)
        self.assertIn("The calls of 72 processes are missing", self.cli("report", "host").stdout)
        self.assertEqual(self.metrics()['ringprof_missing_processes{service="host"}'], 72)

    @unsanitized
    def test_those_that_found_both_sockets_full_are_counted_too(self):
        daemon = self.daemon()
        host = self.host("fork_burst", 4500, "exit", 0).ready()
        self.await_state(host.pid)
        daemon.stop()
        host.go().ready()
        daemon.signal(signal.SIGCONT)
        calls, missing = wait_for(lambda: (counts := self.counts())[1] and counts, every_s=0.1)
        self.assertEqual((calls + missing, calls > 128), (4500, True))

    def test_workers_that_came_while_the_daemon_was_paused_bring_their_segments_later(self):
        daemon = self.daemon()
        daemon.stop()
        host = self.host("staying_workers", 400, 2).ready()
        daemon.signal(signal.SIGCONT)
        self.assertEqual(calls_of(self.scopes("host")), {"scope 0": 1200, "scope 1": 1200})
        maps = Path(f"/proc/{daemon.pid}/maps")
        wait_for(lambda: maps.read_text().count("memfd:ringprof") == 401)
        self.assertEqual(calls_of(self.scopes("host")), {"scope 0": 1200, "scope 1": 1200})
        host.finish()
        self.assertEqual(calls_of(self.scopes("host")), {"scope 0": 1200, "scope 1": 1200})

    def test_a_long_queue_costs_no_client_its_connection(self):
        daemon = self.daemon(prefix=["prlimit", "--nofile=700"])
        host = self.host("fork_burst", 600, "exit", 0).ready()
        client = self.connect()
        client.ask("ps")
        daemon.stop()
        host.go().ready()
        client.send(b'{"query": "report", "target": "host"}\n')
        daemon.signal(signal.SIGCONT)
        self.assertEqual(calls_of(scopes_of(client.reply())), {"query": 600})

    def test_a_crowd_that_could_not_be_written_reaches_the_history_later(self):
        daemon = self.daemon()
        host = self.host("fork_burst", 100, "exit", 0).ready()
        host.go().ready()
        self.assertEqual(self.counts(last="1h"), (100, 0))
        unlimited = resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (0, -1))
        host.go().ready()
        self.assertEqual(self.counts(last="1h"), (200, 0))
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, unlimited)
        self.stop_daemon(daemon)
        self.daemon()
        self.assertEqual(self.counts(last="1h"), (200, 0))

    def test_hosts_that_are_turned_away_are_listed_as_missing(self):
        self.daemon(prefix=["prlimit", "--nofile=80"])
        host = self.host("staying_workers", 19, 1).ready()
        report = wait_for(lambda: (reply := self.ask("report", "host"))["missing_processes"] == 10
                          and reply)
        self.assertEqual(calls_of(scopes_of(report)), {"scope 0": 27})
        self.assertRegex(self.cli("ps").stdout, r"and 9 more of host: The daemon has no room")
        host.finish()

    def test_a_worker_that_starts_work_late_costs_the_metrics_nothing(self):
        self.http_daemon()
        host = self.host("idle_worker").ready()
        started = time.time()
        wait_for(lambda: self.metrics()[CALLS % "request"] == 10 and time.time() > started + 2.5,
                 every_s=0.2)
        self.metrics()
        for total in (30, 50):
            host.go().ready()
            self.assertEqual(self.metrics()[CALLS % "request"], total)

    def test_ps_gives_each_notice_once(self):
        self.daemon()
        self.host("staying_workers", 5, 1, clock="monotonic").ready()
        text = self.cli("ps").stdout
        self.assertEqual(text.count("slow clock"), 1)
        self.assertRegex(text, r"\d+ and 5 more of host: It uses the slow clock")
        self.assertIn("slow clock", self.cli("doctor").stdout)
