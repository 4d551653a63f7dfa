"""The HTTP server, and the errors of exports. tests/readers loads them in their real readers."""
import base64
import gzip
import json
import select
import signal
import socket

from harness import PATIENCE_S, Case, series_of, status_bytes, unsanitized, wait_for

CALLS = 'ringprof_scope_calls_total{service="host",scope="%s"}'


class Http(Case):
    def open(self, text=b""):
        connection = socket.create_connection(("127.0.0.1", self.web.port))
        self.addCleanup(connection.close)
        connection.sendall(text)
        return connection

    def request(self, path):
        return self.open(f"GET {path} HTTP/1.1\r\nHost: x\r\n"
                         f"Authorization: Bearer {self.web.token}\r\n\r\n".encode())

    def test_every_route_needs_the_token(self):
        token = self.http_daemon().token
        file = self.state_dir / "http.token"
        self.assertEqual((file.read_text(), file.stat().st_mode & 0o777), (token + "\n", 0o600))
        for path in ("/", "/api/ps", "/metrics", "/debug/pprof/wall", "/nothing", "/?token=x",
                     f"/api/ps?token={token}"):
            for headers in ({}, {"Authorization": "Bearer "}, {"Authorization": f"Bearer {token}0"},
                            {"Authorization": f"Bearer {token[:-1]}"}):
                response = self.get(path, 401, headers)
                self.assertIn(b"http.token", response.body)
        basic = base64.b64encode(f"anybody:{token}".encode()).decode()
        self.get("/api/ps", headers={"Authorization": f"Basic {basic}"})
        cookie = self.get(f"/?token={token}", headers={}).getheader("Set-Cookie").split(";")[0]
        page = self.get("/", headers={"Cookie": cookie})
        self.assertNotIn(token, cookie + page.body.decode())
        for stolen in (cookie, f"{cookie.split('=')[0]}={token}"):
            self.get("/api/ps", 401, {"Cookie": stolen})
        self.assertIn("default-src 'none'", page.getheader("Content-Security-Policy"))

        self.stop_daemon(self.web)
        file.write_text("\ufeff  ourOwnToken0123456789\r\n")
        self.assertEqual(self.http_daemon().token, "ourOwnToken0123456789")
        self.get("/api/ps")

    def test_metrics_are_compressed_if_asked_and_hold_no_control(self):
        token = self.http_daemon().token
        self.await_state(self.host("calls", "a\x1b[2J\x9b\r\x7f", 1, name="b\x07").ready().pid)
        plain = self.get("/metrics").body
        self.assertIn(rb'{service="b\\x07",scope="a\\x1b[2J\\x9b\\x0d\\x7f"} 1', plain)
        self.assertNotRegex(plain.decode(), r"[\0-\t\v-\x1f\x7f-\x9f]")
        for codings, coding in (("gzip", "gzip"), ("br, GZIP;q=0.5", "gzip"), ("gzip;q=0", None),
                                ("br;q=1", None)):
            response = self.get("/metrics", headers={"Authorization": f"Bearer {token}",
                                                     "Accept-Encoding": codings})
            self.assertEqual(response.getheader("Content-Encoding"), coding)
            text = gzip.decompress(response.body) if coding else response.body
            self.assertEqual(series_of(text.decode()).keys(), series_of(plain.decode()).keys())

    def test_the_api_gives_the_sockets_replies_and_changes_nothing(self):
        self.http_daemon()
        host = self.host("medley")
        host.finish()
        self.await_state(host.pid, "exited")
        for path, query, fields in (("report?target=host&sort=calls&limit=3", "report",
                                     {"sort": "calls", "limit": 3}),
                                    (f"tree?target={host.pid}&threads", "tree", {"threads": True}),
                                    ("slow?target=host&match=%E8%A7%A3*", "slow", {"match": "解*"})):
            self.assertEqual(json.loads(self.get("/api/" + path).body),
                             self.ask(query, "host", **fields))
        export = self.get("/api/export?target=host&format=folded")
        self.assertEqual(export.body.decode(), self.cli("export", "host", "-f", "folded").stdout)
        self.assertIn("ringprof.folded", export.getheader("Content-Disposition"))
        for path, status, code in (("set?target=host&budget=5", 404, "unknown_query"),
                                   ("report?target=nobody", 404, "no_such_target"),
                                   ("report?target=/etc/passwd", 400, "bad_request"),
                                   ("report?target=a%00b", 400, "bad_request"),
                                   ("report?target", 400, "bad_request"),
                                   ("export?format=xml", 400, "bad_request"),
                                   ("export?format=folded&output=x", 400, "bad_request")):
            self.assertEqual(
                json.loads(self.get("/api/" + path, status).body)["error"]["code"], code)
        self.get("/api/ps", 405, method="POST")

    def test_the_trend_has_each_windows_own_numbers(self):
        self.http_daemon("--history-step", "200ms")
        host = self.host("on_demand").ready()

        def windows():
            trend = json.loads(self.get("/api/trend?target=host&name=work").body)
            return [window for window in trend["windows"] if window["calls"]]

        host.do("work", 1, 1000)
        wait_for(windows)
        host.do("work", 1, 30000)
        wait_for(lambda: sum(window["calls"] for window in windows()) == 2)
        self.assertGreater(max(window["busy_ns"] for window in windows()), 0)
        self.assertEqual(max(window["max_ns"] for window in windows()),
                         self.scopes("host")["work"]["max_ns"])

    def test_waits_are_bounded_and_end_with_their_client(self):
        self.http_daemon()
        for seconds in ("0", "-1", "301", "1e9", "99999999999999999999999", "soon", "", "1.5"):
            response = self.get(f"/debug/pprof/wall?seconds={seconds}", 400)
            self.assertEqual(response.getheader("X-Go-Pprof"), "1")
            self.assertIn(b"from 1 to 300", response.body)
        waiting = [self.request("/debug/pprof/wall?seconds=300") for _ in range(17)]
        (refused,), _, _ = select.select(waiting, [], [], PATIENCE_S)
        self.assertIn(b" 503 ", refused.recv(100))
        self.get("/api/ps")
        for connection in waiting:
            connection.close()
        wait_for(lambda: b" 200 " in self.request("/debug/pprof/wall?seconds=1").recv(100))
        self.assertIn(b"nanoseconds",
                      gzip.decompress(self.get("/debug/pprof/profile?seconds=1").body))
        self.request("/debug/pprof/wall?seconds=300")
        self.get("/api/ps")

    def test_slow_clients_make_way_and_are_cut_off(self):
        self.http_daemon()
        idle = [self.open(b"GET / HTTP/1.1\r\nX: ") for _ in range(400)]
        self.get("/api/ps")
        for connection in idle:
            connection.settimeout(60)
            try:
                self.assertEqual(connection.recv(100), b"")
            except ConnectionResetError:
                pass

    @unsanitized
    def test_replies_that_nobody_reads_take_bounded_memory(self):
        self.http_daemon()
        self.host("paths", 300, 299, budget="exact").ready()
        wait_for(self.states)
        unread = [self.request("/api/tree") for _ in range(16)]
        statuses = {connection.recv(12)[9:] for connection in unread}
        self.assertEqual(statuses, {b"200", b"503"})
        self.assertLess(status_bytes(self.web.pid, "VmRSS"), 400 << 20)

    def test_bad_addresses_and_taken_ports_are_named(self):
        port = self.http_daemon().port
        (self.folder / "other").mkdir()
        (self.folder / "other/http.token").write_text("short")
        for address, status, message in ((port, 1,
                                          "Address already in use"), (f" HTTP://localhost:{port}/ ",
                                                                      1, "Address already in use"),
                                         ("70000", 2,
                                          "cannot read the address"), ("localhost", 2,
                                                                       "cannot read the address"),
                                         ("1.2.3:80", 2,
                                          "cannot read the address"), (":0", 1,
                                                                       "does not hold one token")):
            daemon = self.start([self.bin / "ringprofd", "--http", address, "--state-dir", "other"],
                                dir=self.folder / "other")
            daemon.finish(status)
            self.assertIn(message, daemon.stderr())
        self.assertEqual(list(self.folder.glob("other/*.sock")), [])


class Metrics(Case):
    def scrape(self):
        return series_of(self.get("/metrics").body.decode())

    def test_counters_run_on_through_exits_and_restarts(self):
        daemon = self.http_daemon()
        first, second = (self.host("on_demand").ready().do("work", 10) for _ in range(2))
        self.assertEqual(self.scrape()[CALLS % "work"], 20)
        first.do("work", 5).finish()
        self.await_state(first.pid, "exited")
        self.assertEqual(self.scrape()[CALLS % "work"], 25)
        daemon.signal(signal.SIGKILL)
        daemon.finish(-signal.SIGKILL)
        second.do("work", 100)
        self.http_daemon()
        self.await_state(second.pid)
        series = self.scrape()
        self.assertEqual(
            (series[CALLS % "work"], series['ringprof_processes{service="host",state="live"}'],
             series['ringprof_scope_duration_seconds_count{service="host",scope="work"}']),
            (125, 1, 125))

    def test_series_are_capped_and_the_choice_is_stable(self):
        daemon = self.http_daemon()
        host = self.host("on_demand").ready()
        for number in range(300):
            host.do(f"n{number}", 1)
        host.do("heavy", 1, 200000)
        before = self.scrape()
        host.do("later", 1, 300000)
        self.stop_daemon(daemon)
        self.http_daemon()
        self.await_state(host.pid)
        after = self.scrape()
        self.assertEqual(set(before), set(after))
        calls = {name: value for name, value in after.items() if "scope_calls_total" in name}
        self.assertEqual((len(calls), sum(calls.values()), calls[CALLS % "heavy"]), (251, 302, 1))


class Exports(Case):
    def test_the_name_decides_and_errors_leave_no_file(self):
        self.run_host("medley")
        for name, start in (("a.pb.gz", b"\x1f\x8b"), ("a.folded", b"request"),
                            ("a.PROM", b"# HELP"), ("a.speedscope.json", b'{"$schema"'),
                            ("a.json", b'{"traceEvents"'), ("a.html", b"<!doctype")):
            self.cli("export", self.output, "-o", name)
            self.assertTrue((self.folder / name).read_bytes().startswith(start), name)
        before = set(self.folder.iterdir())
        for options, status, message in ((["-o", "b.txt"], 2, "cannot tell the format"),
                                         (["-f", "svg", "-o", "b"], 2, 'unknown format "svg"'),
                                         ([], 2, "needs a format"),
                                         (["-o", "no/b.folded"], 1, "No such file"),
                                         (["--samples", "-o", "b.folded"], 1, "no samples")):
            self.assertIn(message, self.cli("export", self.output, *options, status=status).stderr)
        result = self.cli("export", self.output, "-o", "b.html", status=1,
                          prefix=["prlimit", "--fsize=999"])
        self.assertIn("File too large", result.stderr)
        self.assertEqual(set(self.folder.iterdir()), before)

    def test_folding_keeps_the_total(self):
        self.run_host("paths", 30, 29)
        total = self.json("report", self.output)["total_ns"]
        for limit in (1, 2, 20, 500, 5000):
            lines = self.cli("export", self.output, "-f", "folded", "-n", limit).stdout.splitlines()
            self.assertLessEqual(len(lines), limit)
            self.assertEqual(sum(int(line.rsplit(" ", 1)[1]) for line in lines), total)

    def test_a_window_can_be_exported(self):
        self.daemon()
        self.host("on_demand").ready().do("work", 3, 100)
        wait_for(self.states)
        self.assertEqual(self.cli("export", "--last=1h", "-ffolded").stdout,
                         f"work {self.scopes('host')['work']['self_ns']}\n")
