"""The daemon's life, and the query socket."""
import base64
import json
import signal
import stat
import subprocess
import unittest

from harness import HOSTS, SANITIZER, Case, calls_of, paths_of, scopes_of, wait_for


class Life(Case):
    def test_hosts_attach_whichever_starts_first(self):
        early = self.host("calls", "early", 3).ready()
        self.daemon()
        late = self.host("calls", "late", 4).ready()
        self.assertEqual(self.states()[late.pid], "live")
        self.await_state(early.pid)
        self.assertEqual(calls_of(scopes_of(self.ask("report"))), {"early": 3, "late": 4})

    def test_a_killed_daemon_loses_nothing_and_its_sockets_are_no_obstacle(self):
        daemon = self.daemon()
        host = self.host("calls", "work", 5).ready()
        daemon.signal(signal.SIGKILL)
        daemon.finish(-signal.SIGKILL)
        host.go().ready()
        self.assertIn("no daemon", self.cli("ps", status=1).stderr)
        self.daemon()
        self.await_state(host.pid)
        self.assertEqual(self.scopes(host.pid)["work"]["calls"], 10)

    def test_a_stopped_daemon_makes_no_difference_to_hosts(self):
        self.daemon().stop()
        for _ in range(3):
            self.run_host("requests", 2, 100)
            self.assertEqual(self.scopes()["request"]["calls"], 200)

    def test_a_second_daemon_is_refused(self):
        first = self.daemon()
        second = self.start([self.bin / "ringprofd", "--state-dir", self.state_dir])
        second.finish(1)
        self.assertIn(f"another ringprofd (pid {first.pid}) is already running", second.stderr())
        self.assertEqual(self.ask("ps"), {"processes": []})

    def test_a_clean_stop_removes_the_sockets_and_leaves_hosts_running(self):
        daemon = self.daemon()
        host = self.host("calls", "work", 1).ready()
        self.connect().send(b'{"query":"report"}\n' * 50)
        daemon.signal(signal.SIGINT)
        daemon.finish()
        self.assertEqual(list(self.run_dir.glob("*.sock")), [])
        host.go().ready().finish()

    def test_its_signal_writes_a_private_snapshot_of_every_host(self):
        daemon = self.daemon()
        hosts = [self.host("calls", "work", calls).ready() for calls in (1, 2)]
        daemon.signal(signal.SIGUSR2)
        for calls, host in enumerate(hosts, 1):
            file = self.await_dump(self.state_dir, f"host-{host.pid}-*.ringprof")
            self.assertEqual(self.scopes(file)["work"]["calls"], calls)
            self.assertEqual(stat.S_IMODE(file.stat().st_mode), 0o600)
        self.assertEqual(stat.S_IMODE(self.state_dir.stat().st_mode), 0o700)

    def test_what_keeps_it_from_starting_is_named(self):
        (self.folder / "file").touch()
        state = ["--state-dir", self.state_dir]
        for arguments, folder, status, words in (
                (state, self.folder / ("x" * 100), 1, "too long"),
                (state, self.folder / "file/run", 1, "Not a directory"),
                (["--state-dir", "file/state"], self.run_dir, 1, "state folder"),
                (["--colour"], self.run_dir, 2, "unknown option"),
                (["--state-dir"], self.run_dir, 2, "needs a value"),
                (["--group", "no such group"], self.run_dir, 2, "no group"),
                (["ps"], self.run_dir, 2, "unexpected argument")):
            daemon = self.start([self.bin / "ringprofd", *arguments], dir=folder)
            daemon.finish(status)
            self.assertIn(words, daemon.stderr())


class Queries(Case):
    def setUp(self):
        super().setUp()
        self.daemon()

    def test_a_reply_holds_every_call_that_ended_before_the_question(self):
        host = self.host("calls", "work", 7)
        connection = self.connect()
        for turn in range(1, 200):
            host.ready()
            self.assertEqual(connection.ask("report", host.pid)["scopes"][0]["calls"], 7 * turn)
            host.go()

    def test_a_stopped_host_is_read_whole(self):
        host = self.host("calls", "work", 1000).ready().go().ready()
        host.stop()
        for _ in range(3):
            report = self.ask("report", host.pid)
            self.assertEqual((report["scopes"][0]["calls"], report["stale"]), (2000, False))
        host.signal(signal.SIGCONT)
        host.go().ready()
        self.assertEqual(self.scopes(host.pid)["work"]["calls"], 3000)

    def test_a_host_whose_collector_is_stuck_is_read_whole(self):
        host = self.host("starved", 200000, budget="100%", memory="4M").ready()
        report = self.ask("report", host.pid)
        self.assertEqual((scopes_of(report)["flood"]["calls"], report["stale"]), (201000, False))
        (thread,) = self.ask("now", host.pid)["threads"]
        self.assertEqual([call["name"] for call in thread["open"]], ["before", "refused"])
        self.assertFalse(thread["open"][0]["approximate"])
        self.assertGreater(thread["open"][0]["age_ns"], thread["open"][1]["age_ns"] or 0)
        host.finish()

    def test_now_and_recent_show_each_thread(self):
        host = self.host("inside").ready()
        threads = {thread["name"]: thread for thread in self.ask("now")["threads"]}
        self.assertEqual({name: [call["name"] for call in thread["open"]]
                          for name, thread in threads.items()},
                         {"boss": ["outer", "inner"], "by-kernel": ["loop", "epoll"]})
        outer, inner = threads["boss"]["open"]
        self.assertGreater(outer["age_ns"], inner["age_ns"])
        self.assertEqual(threads["boss"]["tid"], host.pid)
        events = {t["name"]: t["events"] for t in self.ask("recent")["threads"]}["boss"]
        self.assertEqual([(event["name"], event["depth"], event["open"]) for event in events],
                         [("outer", 0, True), *[("done", 1, False)] * 256, ("inner", 1, True)])
        for before, after in zip(events[1:], events[2:]):
            self.assertLessEqual(before["start_ns"] + before["duration_ns"], after["start_ns"])

    def test_targets_are_pids_names_or_arrays(self):
        a, b, c = [self.host("calls", "work", calls, name=name).ready()
                   for calls, name in ((1, "web"), (10, "web"), (100, "db"))]
        for target, calls in ((a.pid, 1), (str(b.pid), 10), ("web", 11), (" db ", 100), (None, 111),
                              ([c.pid, a.pid], 101), (["web", a.pid, "web"], 11), ([], 111)):
            self.assertEqual(self.ask("report", target)["scopes"][0]["calls"], calls, target)
        a.finish()
        self.assertEqual(self.ask("report")["scopes"][0]["calls"], 110)
        self.assertEqual(self.ask("report", "web")["scopes"][0]["calls"], 11)

    def test_the_reply_is_what_the_command_prints(self):
        host = self.host("requests", 2, 100)
        host.finish()
        for query, options, fields in (
                ("ps", [], {}), ("now", [], {}), ("tree", ["--threads"], {"threads": True}),
                ("report", ["--sort=calls", "-n2"], {"sort": "calls", "limit": 2}),
                ("tree", ["--match", "st*"], {"match": "st*"})):
            self.assertEqual(self.ask(query, host.pid, **fields),
                             self.json(query, host.pid, *options))
        self.assertEqual(list(paths_of(self.ask("tree", host.pid, match="st*"))),
                         ["request", "request/store"])
        self.output.write_bytes(base64.b64decode(self.ask("dump", host.pid)["snapshot"]))
        self.assertEqual(self.json("report", self.output), self.ask("report", host.pid))

    def test_requests_work_as_people_type_them(self):
        self.host("calls", "work", 1).finish()
        connection = self.connect()
        expected = connection.ask("report", "host", limit=1)
        self.assertEqual(expected["scopes"][0]["calls"], 1)
        clean = b'{"query":"report","target":"host","limit":1}'
        spellings = [clean + b"\r\n", b"\xef\xbb\xbf" + clean + b"\n",
                     b"\n \r\n\t" + clean + b" \n",
                     b'{ "Query" : "Report" , "target" : [ "host" ] , "limit" : "1" }\n',
                     b'{"limit":1.0,"target":"ho\\u0073t","sort":null,"query":"report"}\n']
        connection.send(b"".join(spellings))
        for _ in spellings:
            self.assertEqual(connection.reply(), expected)
        for byte in clean + b"\n":
            connection.send(bytes([byte]))
        self.assertEqual(connection.reply(), expected)
        socat = ["socat", "-t60", "-", f"UNIX-CONNECT:{self.run_dir}/query.sock"]
        self.assertEqual(json.loads(subprocess.check_output(socat, input=clean)), expected)

    def test_bad_requests_get_an_error_and_keep_the_connection(self):
        connection = self.connect()
        for request, code, words in (
                (b'{"query":"report"', "bad_request", "not valid JSON"),
                (b'{"query":"ps"} x', "bad_request", "not valid JSON"),
                (b'\xff\xfe', "bad_request", "not valid JSON"),
                (b'["ps"]', "bad_request", "names no query"),
                (b'{"query":"fly"}', "unknown_query", "report"),
                (b'{"query":"ps","colour":1}', "bad_request", "colour"),
                (b'{"query":"report","limit":-1}', "bad_request", "whole number"),
                (b'{"query":"report","limit":1e999}', "bad_request", "whole number"),
                (b'{"query":"report","sort":"size"}', "bad_request", "p99"),
                (b'{"query":"report","target":{}}', "bad_request", "a pid, a name"),
                (b'{"query":"report","target":1.5}', "bad_request", "a pid, a name"),
                (b'{"query":"report","target":"a\\u0000b"}', "bad_request", "zero byte"),
                (b'{"query":"report","target":"/etc/passwd"}', "bad_request", "opens none"),
                (b'{"query":"dump","output":"x"}', "bad_request", "output"),
                (b'{"query":"report","target":"n\xffbody"}', "no_such_target", "ringprof ps"),
                (b'{"query":"report","target":0}', "no_such_target", "pid 0"),
                (b"[" * 100, "too_large", "nests")):
            error = connection.send(request + b"\n").reply()["error"]
            self.assertEqual(error["code"], code, request)
            self.assertIn(words, error["message"])
        self.assertEqual(connection.ask("ps"), {"processes": []})

    def test_a_request_over_the_limit_is_refused_before_it_ends(self):
        connection = self.connect().send(b'{"query":"' + b"x" * 70000)
        self.assertEqual(connection.reply()["error"]["code"], "too_large")
        connection.send(b"x" * 1000000 + b'"}\n')
        self.assertEqual(connection.ask("ps"), {"processes": []})

    @unittest.skipIf(SANITIZER == "thread", "TSan reports closing another thread's descriptor")
    def test_a_host_that_closes_every_descriptor_stays_visible(self):
        old_kernel = ["strace", "-fo/dev/null", "-etrace=close_range",
                      "-einject=close_range:error=ENOSYS"]
        for prefix in ([],) if SANITIZER else ([], old_kernel):
            name = f"closer{len(prefix)}"
            host = self.host("close_everything", prefix=prefix, name=name).ready().go().ready()
            wait_for(lambda: self.ask("ps", name)["processes"][0]["state"] == "live")
            wait_for(lambda: calls_of(scopes_of(self.ask("report", name))) == {"work": 2})
            host.finish()

    def test_a_host_that_stops_and_starts_is_counted_once(self):
        host = self.host("stopped").ready()
        self.await_state(host.pid, "exited")
        host.go().ready()
        self.assertEqual(self.facts("host")["state"], "live")
        self.assertEqual(self.scopes("host")["work"]["calls"], 5)

    def test_a_host_can_rename_itself(self):
        host = self.host("set", "name", "renamed")
        self.assertEqual(host.line(), "0")
        host.ready()
        self.assertEqual([process["name"] for process in self.ask("ps")["processes"]], ["renamed"])

    def test_two_copies_of_the_library_get_a_warning(self):
        host = self.host(1, HOSTS / "first_static.so", HOSTS / "second_static.so",
                         program="loader").ready()
        self.assertEqual(self.scopes(host.pid)["plugin"]["calls"], 40)
        self.assertIn("more than one copy", self.cli("ps").stdout)
        host.finish()
