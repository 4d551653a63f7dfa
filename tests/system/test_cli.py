"""The command line: tables, options, files and errors."""
import fcntl
import os
import pty
import re
import struct
import subprocess
import termios
import unicodedata

from harness import Case, calls_of

COMMANDS = ("ps", "report", "tree", "now", "slow", "recent", "hits", "diff", "dump", "export",
            "top", "enable", "disable", "set", "run", "attach", "doctor")


def width(line):
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in line)


class Tables(Case):
    def on_terminal(self, columns, *arguments, **settings):
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        process = subprocess.Popen([self.bin / "ringprof", *arguments], stdout=theirs,
                                   stderr=theirs, env=self.environment(TERM="xterm", **settings))
        os.close(theirs)
        output = b""
        try:
            while chunk := os.read(ours, 65536):
                output += chunk
        except OSError:
            pass  # Linux reports the end of a terminal as EIO.
        os.close(ours)
        process.wait()
        return output.decode().replace("\r\n", "\n")

    def test_tables_fit_the_terminal(self):
        self.run_host("odd_names")
        for view in ("ps", "report", "tree", "now", "recent"):
            for columns in (50, 80, 132):
                text = self.on_terminal(columns, view, self.output, NO_COLOR=1)
                self.assertLessEqual(max(map(width, text.splitlines())), columns, text)

    def test_columns_line_up_around_wide_characters(self):
        self.run_host("odd_names")
        lines = self.on_terminal(100, "report", self.output, NO_COLOR=1).split("\n\n")[1]
        self.assertIn("解析 请求", lines)
        self.assertEqual(len(set(map(width, lines.splitlines()))), 1, lines)

    def test_colour_is_for_terminals_that_want_it(self):
        self.run_host("requests", 1, 10)
        self.assertIn("\033[1m", self.on_terminal(80, "report", self.output))
        self.assertNotIn("\033", self.on_terminal(80, "report", self.output, NO_COLOR=1))
        self.assertNotIn("\033", self.cli("report", self.output).stdout)

    def test_the_table_says_what_the_json_says(self):
        self.run_host("requests", 2, 1234, budget="exact")
        units = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}
        rows = [line.split() for line in self.cli("report", self.output).stdout.splitlines()[4:]]
        scopes = self.json("report", self.output)["scopes"]
        self.assertEqual([(row[0], row[6]) for row in rows],
                         [(scope["name"], f"{scope['calls']:,}") for scope in scopes])
        for row, scope in zip(rows, scopes):
            self.assertAlmostEqual(float(row[1]) * units[row[2]], scope["self_ns"],
                                   delta=scope["self_ns"] / 100)
        self.assertEqual(scopes, sorted(scopes, key=lambda scope: -scope["self_ns"]))

    def test_match_sort_and_limit_narrow_a_view(self):
        self.run_host("paths", 3, 12)

        def names(*options):
            return [row["name"] for row in self.json("report", self.output, *options)["scopes"]]

        self.assertEqual(names("--match", "inner 1*", "--sort", "name"),
                         ["inner 1", "inner 10", "inner 11"])
        self.assertEqual(names("--sort=CALLS", "--limit=2"), ["inner 0", "inner 1"])
        self.assertEqual(names("--sort", "Share"), names())
        self.assertEqual(names("--limit", "0"), [])
        for limit in (["-n", 2], ["-n2"], ["-n=2"], ["-N", 2], ["--n", 2], ["--LIMIT", 2]):
            self.assertIn("13 more rows", self.cli("report", self.output, *limit).stdout)
        self.assertEqual(len(self.paths(None, "--limit", 7)), 7)

    def test_a_snapshot_does_not_go_to_a_terminal(self):
        self.run_host("nothing")
        self.assertIn("binary", self.on_terminal(80, "dump", self.output, "-o", "-"))
        self.assertIn("binary", self.on_terminal(80, "export", self.output, "--format", "pprof"))


class Commands(Case):
    def test_every_command_has_help_with_an_example(self):
        overview = self.cli("--help").stdout
        self.assertEqual(tuple(re.findall(r"^  (\w+)  ", overview, re.MULTILINE)), COMMANDS)
        for command in COMMANDS:
            text = self.cli(command, "--help").stdout
            self.assertIn(f"Example:\n  ringprof {command}", text)
            self.assertEqual("--json" in text, command != "top")
            self.assertLessEqual(max(map(len, text.splitlines())), 80)

    def test_dump_writes_one_file_for_its_targets(self):
        self.daemon()
        first = self.host("calls", "work", 1).ready()
        self.host("calls", "work", 2).ready()
        path = self.cli("dump", first.pid).stdout.strip()
        self.assertRegex(path, rf"host-{first.pid}-.*\.ringprof$")
        self.assertEqual(self.json("dump", "host", "-o", "both.ringprof")["processes"], 2)
        self.assertEqual(self.scopes("both.ringprof")["work"]["calls"], 3)
        merged = self.json("report", path, "both.ringprof", first.pid)
        self.assertEqual(merged["scopes"][0]["calls"], 5)

    def test_files_need_no_daemon_and_any_name(self):
        self.run_host("calls", "work", 2)
        self.output.rename(self.folder / "plain")
        self.assertEqual(calls_of(self.scopes("./plain")), {"work": 2})

    def test_wrong_usage_exits_with_2_and_names_the_remedy(self):
        for arguments, words in (
                ([], "--help"), (["reprot"], "report"), (["--limit", "1"], "command comes first"),
                (["report", "--colour"], "--match"), (["ps", "--threads"], "no option"),
                (["diff", "a", "b", "-match", "x"], "no option"), (["ps", "--js"], "no option"),
                (["report", "--match", "--json"], "needs a value"), (["ps", "---"], "no option"),
                (["report", "--limit"], "needs a value"), (["report", "-n", "x"], "whole number"),
                (["tree", "--sort", "size"], "p99"), (["report", ""], "empty"),
                (["doctor", "name"], "one pid"), (["set", "budget=5", "app"], "comes first")):
            result = self.cli(*arguments, status=2)
            self.assertRegex(result.stderr, r"\Aringprof: .*\n\Z")
            self.assertIn(words, result.stderr)

    def test_failures_exit_with_1_and_name_the_cause(self):
        self.run_host("calls", "work", 2)
        data = self.output.read_bytes()
        files = {"text": b"hello, this is no snapshot\n", "empty": b"", "short": data[:-9],
                 "newer": data[:12] + b"\x63" + data[13:],
                 "flipped": data[:-1] + bytes([data[-1] ^ 1])}
        for name, content in files.items():
            (self.folder / name).write_bytes(content)
        for arguments, words in (
                (["report", "./text"], "not a ringprof snapshot"),
                (["report", "./empty"], "not a ringprof snapshot"),
                (["report", "/dev/zero"], "not a ringprof snapshot"),
                (["report", "./short"], "truncated"), (["tree", "./flipped"], "damaged"),
                (["now", "./newer"], "version 99"), (["report", "x.ringprof"], "No such file"),
                (["report", "./"], "Is a directory"), (["ps"], "Start one with `ringprofd`"),
                (["dump", self.output, "-o", "missing/x"], "cannot write missing/x")):
            self.assertIn(words, self.cli(*arguments, status=1).stderr)
        self.assertIn("too long", self.cli("ps", status=1, dir="/" + "x" * 120).stderr)
        self.daemon()
        self.assertIn("ringprof ps", self.cli("report", "nobody", status=1).stderr)
        self.assertIn("nothing to dump", self.cli("dump", status=1).stderr)
        self.assertEqual(self.json("now", 4194305, status=1)["error"]["code"], "no_such_target")
        self.assertIn("No process is attached", self.cli("report").stdout)

    def test_a_target_that_is_nearly_right_is_explained(self):
        daemon = self.daemon()
        host = self.host("calls", "work", 1).ready()
        self.await_state(host.pid)
        self.assertIn('Did you mean "host"?', self.cli("report", "Host", status=1).stderr)
        self.assertIn("That is the daemon", self.cli("doctor", daemon.pid, status=1).stdout)
        host.finish()
        self.await_state(host.pid, "exited")
        for target in ("host", host.pid):
            self.assertIn("has ended", self.cli("set", target, "budget=5", status=1).stderr)

    def test_a_failed_dump_keeps_the_old_file(self):
        self.run_host("paths", 10, 10)
        (self.folder / "old").write_text("precious")
        result = self.cli("dump", self.output, "-o", "old", prefix=["prlimit", "--fsize=900"],
                          status=1)
        self.assertIn("File too large", result.stderr)
        self.assertEqual((self.folder / "old").read_text(), "precious")
        self.assertEqual(len(list(self.folder.iterdir())), 2)
