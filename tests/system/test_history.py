"""Windows of the past, and what changed between two profiles."""
import datetime
import signal
import time

from harness import Case, as_user, calls_of, moment, needs_root, paths_of, scopes_of, wait_for


def spelled(seconds):
    return datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc).isoformat()


class History(Case):
    def daemon(self, *arguments, **options):
        return super().daemon("--history-step", "200ms", *arguments, **options)

    def points(self, host, pattern="[0-9]*[0-9].ringprof"):
        return sorted(self.state_dir.glob(f"history-1/*-{host.pid}-*/{pattern}"))

    def edge(self, host):
        """The time of a point that holds all that the host has done, and nothing that follows."""
        start_ms = time.time() * 1000
        later = wait_for(
            lambda: [point for point in self.points(host) if int(point.stem) > start_ms])
        return spelled(int(later[0].stem) / 1000)

    def phases(self, **options):
        host = self.host("on_demand", **options).ready().do("work", 200, 20).do("early", 1, 30000)
        first = self.edge(host)
        second = self.edge(host.do("work", 100, 500).do("middle", 1, 20000))
        self.edge(host.do("late", 3))
        return host, first, second

    def test_a_window_has_its_own_calls_percentiles_and_slow_calls(self):
        self.daemon()
        host, first, second = self.phases()
        window = ["--from", first, "--to", second]
        report = self.json("report", "host", *window)
        self.assertEqual(calls_of(scopes_of(report)), {"work": 100, "middle": 1})
        self.assertGreater(scopes_of(report)["work"]["min_ns"], 480000)
        self.assertLess(self.scopes("host")["work"]["p50_ns"], 480000)
        self.assertTrue(
            moment(first) <= moment(report["from"]) < moment(second) <= moment(report["to"]))
        self.assertEqual(report, self.ask("report", host.pid, **{"from": first, "to": second}))
        self.assertRegex(self.cli("report", *window).stdout, r"\nFrom [-\d]+ [:\d]+ to .*\(.*s\)\n")

        tree = self.json("tree", host.pid, "--from", second)
        self.assert_adds_up(tree)
        self.assertEqual(calls_of(paths_of(tree)), {"late": 3})
        self.assertEqual({call["name"] for call in self.json("slow", *window)["calls"]} - {"work"},
                         {"middle"})
        self.assertEqual(calls_of(scopes_of(self.json("report", "host", "--last", "1", "hour"))),
                         calls_of(self.scopes("host")))
        self.cli("dump", "host", *window, "-o", self.output)
        self.assertEqual(self.json("report", self.output), report)

        diff = self.json("diff", "host", *window, "--base-to", first, "--fail-over", "50%",
                         status=3)
        self.assertEqual([(row["name"], row["verdict"]) for row in diff["scopes"]],
                         [("work", "rose"), ("middle", "new"), ("early", "vanished")])
        self.assertEqual(diff, self.ask("diff", "host", base_to=first, fail_over="50%",
                                        **{"from": first, "to": second}))

    def test_ranges_of_unequal_length_are_compared_by_their_rates(self):
        self.daemon()
        host = self.host("on_demand").ready()
        self.await_state(host.pid)
        edges = [self.edge(host), self.edge(host.do("work", 500, 1))]
        self.edge(host.do("work", 500, 1))
        first_s = moment(edges[1]) - moment(edges[0])
        wait_for(lambda: time.time() > moment(edges[1]) + 4 * first_s + 1)
        fields = {"metric": "calls", "base_from": edges[0], "base_to": edges[1], "from": edges[1],
                  "to": self.edge(host)}
        options = [f"--{key.replace('_', '-')}={value}" for key, value in fields.items()]
        diff = self.ask("diff", "host", **fields)
        self.assertEqual(diff, self.json("diff", "host", *options))
        (work,) = diff["scopes"]
        self.assertEqual((work["before"]["calls"], work["after"]["calls"], work["verdict"]),
                         (500, 500, "fell"))
        self.assertRegex(self.cli("diff", "host", *options).stdout,
                         r"\nwork +[\d,.]+/s +[\d,.]+/s +-\d+\.\d% +fell ")

    def test_a_range_and_the_time_before_it_share_no_window(self):
        self.daemon()
        host = self.host("on_demand").ready()

        def find_prompt_edge():
            """One with a whole window before it, whose numbers were taken without delay."""
            edge = [self.edge(host.do("work", 1)) for _ in range(3)][-1]
            self.edge(host)
            covered = self.json("report", "host", "--from", edge)["from"]
            return 0 <= moment(covered) - moment(edge) < 0.1 and edge

        start = spelled(moment(wait_for(find_prompt_edge)) + 0.1)
        for diff in (self.json("diff", "host", "--from", start),
                     self.ask("diff", "host", **{"from": start})):
            self.assertLessEqual(moment(diff["before"]["to"]), moment(diff["after"]["from"]))

    def test_samples_have_windows_too(self):
        self.daemon()
        host = self.host("on_demand", sample=1000).ready()
        wait_for(lambda: self.ask("hits", host.do("first", 1, 50000).pid).get("samples"))
        edge = self.edge(host)
        wait_for(lambda: self.ask("hits",
                                  host.do("second", 1, 50000).pid, scope="second")["samples"])
        rows = self.json("hits", "host", "--by", "scope", "--from", edge)["hits"]
        self.assertEqual({row["name"] for row in rows} - {"(no scope)", "(not sampled)"},
                         {"second"})

    def test_it_outlives_the_daemon_and_the_host(self):
        daemon = self.daemon()
        host, first, second = self.phases()
        expected = self.json("report", "host", "--from", first, "--to", second)
        daemon.signal(signal.SIGKILL)
        daemon.finish(-signal.SIGKILL)
        host.do("unseen", 5)
        daemon = self.daemon()
        self.edge(host)
        host.do("last", 2).finish()
        self.await_state(host.pid, "exited")
        self.stop_daemon(daemon)
        self.daemon()
        self.assertEqual(self.json("report", "host", "--from", first, "--to", second), expected)
        self.assertEqual(calls_of(scopes_of(self.json("report", host.pid, "--from", second))),
                         {"late": 3, "unseen": 5, "last": 2})

    def test_an_exit_is_told_and_its_history_answers_after_a_restart(self):
        daemon = self.daemon()
        host, unseen = (self.host("on_demand", name=name).ready().do("work", 7)
                        for name in ("host", "unseen"))
        self.edge(unseen)
        self.edge(host)
        host.finish()
        self.await_state(host.pid, "exited")
        self.stop_daemon(daemon)
        unseen.finish()
        self.daemon()
        told = f"pid {host.pid}, exited at"
        for target in ("host", host.pid):
            self.assertEqual(calls_of(self.scopes(target)), {"work": 7})
            self.assertIn(told, self.cli("report", target).stdout)
        self.assertEqual(len(self.json("slow", "host")["calls"]), 7)
        self.assertEqual(calls_of(self.scopes("unseen")), {"work": 7})
        self.assertNotIn("exited", self.cli("report", "unseen").stdout)
        for arguments, message in (
                (["ps", "host"], told),
                (["report", "host", "unseen"], told),
                (["report", "host", "--from", spelled(time.time())], told),
                (["ps", "unseen"], f"pid {unseen.pid}, was last seen at"),
                (["report", "host", "--to", "1h ago"], "It begins at"),
                (["report", "nobody"], "no process is named")):
            self.assertIn(message, self.cli(*arguments, status=1).stderr)

    def test_a_damaged_file_costs_only_its_own_window(self):
        daemon = self.daemon()
        host, first, second = self.phases()
        self.stop_daemon(daemon)
        (point,) = self.points(host, f"{round(moment(second) * 1000)}.ringprof")
        point.write_bytes(point.read_bytes()[:-20])
        daemon = self.daemon()
        self.await_state(host.pid)
        result = self.json("report", "host", "--from", first, "--to", second)
        self.assertEqual((scopes_of(result)["work"]["calls"], result["warnings"][0]["code"]),
                         (100, "damaged_history"))
        self.assertIn("damaged", self.cli("report", "host", "--from", second).stdout)
        self.assertIn(f"{point} is damaged", daemon.stderr())
        before = self.json("report", "host", "--to", first)
        self.assertEqual((calls_of(scopes_of(before)), before["warnings"]),
                         ({"work": 200, "early": 1}, []))

    def test_bad_ranges_get_messages(self):
        daemon = self.daemon()
        self.run_host("calls", "work", 1)
        for options, status, message in (
                (["--last", "5"], 2, "with a unit"),
                (["--last", "0s"], 2, "is empty"),
                (["--last", "5m", "--from", "03:00"], 2, "ambiguous"),
                (["--from", "03:05", "--to", "03:00"], 2, "is empty"),
                (["--from", "2400-01-01"], 2, "in the future"),
                (["--from", "teatime"], 2, 'cannot read the time "teatime"'),
                (["--from", "2020-01-01", "03:00", "--to", "03:05"], 1,
                 "nothing from 2020-01-01 03:00:00 to 03:05:00"),
                (["nobody", "--last", "5m"], 1, 'nothing of "nobody"'),
                ([self.output, "--last", "5m"], 2, "is a file")):
            self.assertIn(message, self.cli("report", *options, status=status).stderr)
        self.assertIn("threads merged", self.cli("tree", "--threads", "--last=1m", status=2).stderr)
        self.stop_daemon(daemon)
        self.daemon("--history-size", "0")
        self.assertEqual(self.ask("report", last="5m")["error"]["code"], "no_history")

    @needs_root
    def test_users_see_only_their_own_past(self):
        self.share_folder()
        daemon = self.daemon()
        for uid in (61001, 61002):
            host = self.host("on_demand", prefix=as_user(uid)).ready().do(f"of-{uid}", 1)
            self.edge(host)
            host.finish()
        self.stop_daemon(daemon)
        self.daemon()
        for prefix, names in ((as_user(61001), {"of-61001"}), ((), {"of-61001", "of-61002"})):
            self.assertEqual(
                set(scopes_of(self.json("report", "host", "--last", "1h", prefix=prefix))), names)


class Diff(Case):
    def record(self, name, *work):
        host = self.host("on_demand", output=self.folder / name, name=name.split(".")[0]).ready()
        for job in work:
            host.do(*job)
        return host

    def test_a_rise_that_one_slow_call_hides_from_the_mean_still_fails(self):
        self.record("old.ringprof", ("work", 100, 100), ("work", 1, 1000000)).finish()
        self.record("new.ringprof", ("work", 100, 200)).finish()
        self.assertRegex(
            self.cli("diff", "old.ringprof", "new.ringprof", "--fail-over", "10%", status=3).stdout,
            r"\nwork .* USUAL CALLS OVER THE LIMIT ")

    def test_a_rare_stall_is_pointed_out_and_the_maximum_fails_on_it(self):
        self.record("old.ringprof", ("work", 20, 100)).finish()
        self.record("new.ringprof", ("work", 20, 1), ("work", 1, 1000000)).finish()
        gate = ["diff", "old.ringprof", "new.ringprof", "--fail-over", "10%"]
        self.assertRegex(self.cli(*gate).stdout, r"\nwork shows .* `--metric max`")
        self.cli(*gate, "--metric=max", status=3)

    def test_files_and_processes_are_compared_per_call(self):
        self.daemon()
        hosts = [
            self.record("old.ringprof", ("slower", 500, 20), ("faster", 500, 100), ("rare", 2, 10),
                        ("gone", 1)),
            self.record("new.ringprof", ("slower", 1000, 200), ("faster", 500, 50),
                        ("rare", 2, 500), ("fresh", 1))
        ]
        wait_for(lambda: len(self.states()) == 2)
        live = self.json("diff", "old", hosts[1].pid, "--metric", "p50")
        for host in hosts:
            host.finish()
        files = ["old.ringprof", "new.ringprof"]
        diff = self.json("diff", *files, "--metric", "p50_ns")
        self.assertEqual(live["scopes"], diff["scopes"])
        self.assertEqual([(row["name"], row["verdict"]) for row in diff["scopes"]],
                         [("slower", "rose"), ("faster", "fell"), ("fresh", "new"),
                          ("gone", "vanished"), ("rare", "noise")])
        rows = scopes_of(diff)
        self.assertEqual(
            (rows["fresh"]["before"], rows["gone"]["after"], rows["slower"]["after"]["calls"]),
            (None, None, 1000))

        text = self.cli("diff", *files, "--fail-over", "10%", status=3).stdout
        self.assertRegex(text, r"\nslower .* OVER THE LIMIT ")
        self.cli("diff", *files, "--fail-over", "10%", "--min-calls", "600")
        self.cli("diff", *files, "--fail-over", "10%", "--match", "faster")
        self.assertIn(
            "nothing was compared",
            self.cli("diff", *files, "--fail-over=10%", "--match=Slower", status=3).stdout)
        self.cli("diff", files[0], files[0], "--fail-over", "0%")
        for options, message in ((files[:1], "needs two targets"), (files * 2, "not 4"),
                                 ([*files, "--fail-over", "0.1"], "in percent"),
                                 ([*files, "--metric", "name"], "cannot compare by")):
            self.assertIn(message, self.cli("diff", *options, status=2).stderr)
