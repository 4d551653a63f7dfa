"""Scopes, dumps and settings, with no daemon."""
import errno
import re
import signal
import stat
import unittest
import zlib

from harness import HOSTS, MIB, Case, calls_of, scopes_of

REQUESTS = {"request": 1, "request/parse": 2, "request/store": 1, "request/store/parse": 1}


class Scopes(Case):
    def test_exact_mode_times_every_call_of_every_thread(self):
        for program, clock in (("host", "auto"), ("host_static", "auto"), ("host", "monotonic")):
            with self.subTest(program=program, clock=clock):
                self.run_host("requests", 4, 50000, program=program, clock=clock, memory="4M",
                              budget="exact")
                self.assertEqual(calls_of(self.paths()),
                                 {path: 200000 * calls for path, calls in REQUESTS.items()})
                self.assert_adds_up(self.json("tree", self.output))

    def test_without_waiting_every_call_is_still_counted(self):
        for budget in ("100%", None):
            self.run_host("requests", 8, 100000, budget=budget, memory="2M")
            self.assertEqual(calls_of(self.scopes()),
                             {"request": 800000, "parse": 2400000, "store": 800000})
            self.assert_adds_up(self.json("tree", self.output))

    def test_ended_threads_merge_by_name(self):
        self.run_host("requests", 5, 10)
        paths = self.paths(self.output, "--threads")
        self.assertEqual((paths["even:request"]["calls"], paths["odd:request"]["calls"]), (30, 20))

    def test_durations_agree_with_the_system_clock(self):
        for clock in ("auto", "monotonic"):
            inside, outside = map(int, self.run_host("timed", clock=clock))
            sleep = self.scopes()["sleep"]
            self.assertTrue(inside * 0.999 <= sleep["total_ns"] <= outside * 1.001, sleep)
            self.assertEqual({sleep[key] for key in ("min_ns", "p50_ns", "p9999_ns", "max_ns")},
                             {sleep["total_ns"]})
        self.assertEqual(self.facts()["clock"], "monotonic")

    def test_recursion_counts_its_outermost_call_only(self):
        self.run_host("recursion", 20)
        scope = self.scopes()["descend"]
        self.assertEqual(scope["calls"], 20)
        self.assertEqual(scope["total_ns"], self.paths()["top/descend"]["total_ns"])
        self.assertEqual(self.paths()["top" + "/descend" * 20]["calls"], 1)

    @unittest.skipUnless((HOSTS / "classes").exists(), "no C++ compiler for this platform")
    def test_cplusplus_names_are_qualified_and_exceptions_end_scopes(self):
        self.run_host(program="classes")
        self.assertEqual(calls_of(self.paths()), {
            "net::Server::Server": 1, "main": 1, "main/net::Server::handle": 10, "main/caught": 5,
            "main/net::Server::handle/turn 0": 5, "main/net::Server::handle/turn 1": 5})

    def test_classic_report_has_a_row_for_each_id_in_order(self):
        self.run_host(program="numbered")
        text = (self.folder / "numbered.txt").read_text()
        total = float(re.match(r"Total Time +([\d.]+) ms\n\nFunction   Function", text)[1])
        rows = [line.split(None, 6) for line in text.splitlines()[6:]]
        self.assertEqual([(row[6], int(row[4])) for row in rows],
                         [("still open,", 1), ("twin,", 1), ("twin,", 2), ("hot,", 300000)])
        for row in rows:
            self.assertAlmostEqual(float(row[2]), float(row[0]) / total, delta=0.002)
        self.assertEqual(self.facts()["budget"], "exact")
        self.assertEqual(self.scopes()["twin"]["calls"], 3)
        again = self.cli("report", "--classic", self.output).stdout.splitlines()
        self.assertEqual([line.split(None, 6)[4::2] for line in again[6:]],
                         [row[4::2] for row in rows])


class Dumps(Case):
    def test_the_signal_writes_a_snapshot_and_a_report(self):
        host = self.host("inside", name="my server").ready()
        host.signal(signal.SIGUSR2)
        dump = self.await_dump()
        self.assertRegex(dump.name, rf"^my_server-{host.pid}-\d{{8}}T[\d.]+Z\.ringprof$")
        self.assertEqual(stat.S_IMODE(dump.stat().st_mode), 0o600)
        self.assertRegex(dump.with_suffix(".txt").read_text(), r" 300 +[\d.]+ +done,\n")
        report = self.json("report", dump)
        scopes = scopes_of(report)
        self.assertEqual((scopes["outer"]["calls"], scopes["outer"]["open"]), (0, 1))
        self.assertIsNone(scopes["outer"]["p50_ns"])
        self.assertEqual(scopes["epoll"]["kind"], "idle")
        self.assertEqual(report["idle_ns"], scopes["epoll"]["total_ns"])
        self.assertEqual(report["total_ns"],
                         scopes["outer"]["total_ns"] + scopes["loop"]["self_ns"])
        host.finish()

    def test_the_call_writes_what_has_happened_so_far(self):
        self.assertEqual(self.host("dump", "a.ringprof").finish(), ["0"])
        self.assertEqual(calls_of(self.scopes("a.ringprof")), {"before": 3, "dumping": 0})
        (self.folder / "dumps").mkdir()
        self.host("dump", "default", dump_dir="dumps").finish()
        self.assertEqual(self.scopes(self.await_dump(self.folder / "dumps"))["before"]["calls"], 3)

    def test_a_failed_dump_says_why_and_leaves_nothing(self):
        self.assertEqual(self.host("dump", "missing/a").finish(), [str(-errno.ENOENT)])
        self.assertEqual(self.host("dump", "/dev/full").finish(), [str(-errno.ENOSPC)])
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_the_file_is_as_the_manual_describes_it(self):
        self.run_host("calls", "work", 300)
        data = self.output.read_bytes()
        self.assertEqual(data[:16], b"\x89RINGPROF\r\n\x1a\x02\0\0\0")
        self.assertEqual(zlib.crc32(data[:-4]).to_bytes(4, "little"), data[-4:])

        def number(stream):
            byte = next(stream)
            return byte if byte < 128 else byte - 128 + (number(stream) << 7)

        stream, items = iter(data[16:]), {}
        while kind := number(stream):
            body = iter([next(stream) for _ in range(number(stream))])
            items[kind] = [number(body) for _ in range(number(body))], bytes(body)
        (name, *_), text = items[2]
        self.assertEqual(text, b"\x04work")
        self.assertEqual(items[4][0][:5], [1, name, 0, 300, 0])


class Settings(Case):
    def test_values_are_read_as_people_type_them(self):
        for name, field, expected, spellings in (
                ("memory", "memory_cap_bytes", 8 * MIB, ("8m", "8MiB", " 8 MB\r", "8192K")),
                ("budget", "budget", "0.5%", ("0.5", "0.5 %", ".5%", "'0,5%'")),
                ("signal", "signal", "USR1", ("usr1", "SIGUSR1", "10"))):
            for spelling in spellings:
                with self.subTest(spelling):
                    host = self.host("nothing", output=self.output, **{name: spelling})
                    host.finish()
                    self.assertEqual((self.facts()[field], host.stderr()), (expected, ""))

    def test_an_unreadable_value_gets_the_default_and_one_line(self):
        host = self.host("nothing", output=self.output, budget="lots\n\033")
        host.finish()
        self.assertRegex(host.stderr(), r'\Aringprof: [^\n\033]*RINGPROF_BUDGET[^\n\033]*\n\Z')
        self.assertEqual(self.facts()["budget"], "2%")

    def test_the_environment_outranks_the_program(self):
        self.assertEqual(self.run_host("set", "budget", "5%"), ["0"])
        self.assertEqual(self.facts()["budget"], "5%")
        self.assertEqual(self.run_host("set", "budget", "5%", budget="7"), ["0"])
        self.assertEqual(self.facts()["budget"], "7%")

    def test_set_refuses_what_it_cannot_do(self):
        self.assertEqual(self.run_host("set", "colour", "red"), [str(-errno.ENOENT)])
        self.assertEqual(self.run_host("set", "budget", "red"), [str(-errno.EINVAL)])
        self.run_host("set_memory_late")
        self.assertEqual(self.scopes()["work"]["calls"], 2)

    def test_the_cap_can_be_set_before_the_first_scope(self):
        self.assertEqual(self.run_host("set", "memory", "4M"), ["0"])
        self.assertEqual(self.facts()["memory_cap_bytes"], 4 * MIB)
        self.assertEqual(self.scopes()["work"]["calls"], 1)

    def test_another_signal_can_be_chosen(self):
        host = self.host("calls", "work", 2, signal="USR1").ready()
        host.signal(signal.SIGUSR1)
        self.assertEqual(self.scopes(self.await_dump())["work"]["calls"], 2)
        host.signal(signal.SIGUSR2)
        host.finish(-signal.SIGUSR2)

    def test_off_starts_nothing_and_catches_no_signal(self):
        self.assertEqual(self.run_host("dump", "a.ringprof", RINGPROF="Off"), [str(-errno.ESRCH)])
        host = self.host("requests", 2, 10, RINGPROF="off").ready()
        host.signal(signal.SIGUSR2)
        host.finish(-signal.SIGUSR2)
        self.assertEqual(list(self.folder.iterdir()), [])
