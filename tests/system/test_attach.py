"""`ringprof attach`: processes that are already running, and know nothing of it."""
import gzip
import json
import os
import signal
import unittest
from pathlib import Path

from harness import SANITIZER, as_user, needs_namespaces, needs_root, series_of, wait_for
from stacks import PARANOID, TIMERS, Sampling, samples_of


class Attach(Sampling):
    def setUp(self):
        super().setUp()
        self.name = self.folder.name.replace("ringprof-", "server-with-a-long-name-")
        self.compile("-g", name=self.name)
        self.host("nothing", output=self.output, sample=99).finish()
        if self.facts()["sampler"] == "timers":
            self.skipTest("needs perf events")

    def server(self, what="plain", prefix=()):
        return self.start([*prefix, f"./{self.name}", what, 0]).ready()

    def attach(self, *arguments, prefix=()):
        return self.start([*prefix, self.bin / "ringprof", "attach", "--sample", 997, "-o",
                           self.output, *arguments])

    def fork(self, server, milliseconds):
        server.popen.stdin.write(b"%d\n" % milliseconds)
        return int(server.line())

    def test_with_no_daemon_it_reports_when_the_time_is_up(self):
        server = self.server()
        reply = self.json("attach", server.pid, "--for", "1s", "-o", self.output)
        self.assertEqual(reply["hits"][0]["name"], "leaf")
        self.assertEqual((self.facts()["sample"], self.facts()["pid"]), (99, server.pid))
        # The value is held against the kernel's count, so a sample is worth only about a period.
        self.assertAlmostEqual(reply["value"] / reply["samples"], 1e9 / 99, delta=1e6)
        self.assert_stacks("_start", "main", "turn", "plain", "leaf")

    def test_a_name_may_have_the_prefix_that_other_commands_take(self):
        server = self.server()
        self.cli("attach", f"name:{self.name}", "--for", "100ms", "-o", self.output)
        self.assertEqual(self.facts()["pid"], server.pid)

    def test_a_whole_family_is_one_target_and_it_ends_with_them(self):
        self.daemon()
        server = self.server("family")
        early = self.fork(server, 0)
        attach = self.attach(server.pid)
        self.await_samples(early, 50, function="leaf")
        late = self.fork(server, 0)
        self.await_samples(late, 50, function="leaf")
        self.assertEqual({(each["pid"], each["name"]) for each in self.ask("ps")["processes"]},
                         {(pid, self.name) for pid in (server.pid, early, late)})
        os.kill(early, signal.SIGKILL)
        self.await_state(early, "died")
        server.finish()
        self.assertIn("leaf", attach.finish())
        self.assertEqual({each["pid"] for each in self.json("ps", self.output)["processes"]},
                         {server.pid, early, late})
        self.assert_stacks("turn", "plain", "leaf")

    def test_many_children_that_end_are_folded_and_keep_their_samples(self):
        self.daemon()
        server = self.server("family")
        attach = self.attach(self.name)
        self.await_state(server.pid)
        for _ in range(45):
            child = self.fork(server, 0)
            self.await_samples(child, 5)
            os.kill(child, signal.SIGKILL)
        server.finish()
        attach.finish()
        wait_for(lambda: "live" not in self.states().values())
        self.assertEqual(len(self.json("ps", self.output)["processes"]), 34)
        self.assertEqual(self.hits(), self.hits(self.name))

    def test_the_daemon_shows_it_like_any_other_process(self):
        server = self.server()
        attach = self.attach(self.name.upper())
        self.http_daemon("--history-step", "1s")
        self.await_samples(self.name, 200, function="leaf")
        self.assertEqual(self.warnings(server.pid), [])
        self.assertIn("leaf", self.hits(self.name, "--last", "1m"))
        lines = self.json("hits", self.name, "--last=1m", "--by=line")["hits"]
        self.assertEqual(lines[0]["function"], "inlined")
        self.assertIn(";turn;plain;leaf ", self.cli("export", self.name, "-f", "folded").stdout)
        self.assertTrue(any('"leaf"' in name and value >= 200 for name, value in
                            series_of(self.get("/metrics").body.decode()).items()))
        self.assertIn(b"unwound.c", gzip.decompress(
            self.get(f"/debug/pprof/profile?seconds=1&target={self.name}").body))
        self.cli("set", self.name, "sample=499")
        self.assertEqual(self.facts(server.pid)["sample"], 499)
        self.assertIn("no budget", self.cli("set", self.name, "budget=5%", status=1).stderr)
        attach.signal(signal.SIGINT)
        self.assertIn("leaf", attach.finish())
        self.await_state(server.pid, "exited")
        self.assertEqual(self.hits(server.pid), self.hits())
        self.cli("diff", self.output, server.pid, "--samples", "--fail-over", "1%")

    def test_killing_it_leaves_no_trace(self):
        def looks():
            status = Path(f"/proc/{server.pid}/status").read_text().splitlines()
            return (Path(f"/proc/{server.pid}/maps").read_text(),
                    os.listdir(f"/proc/{server.pid}/fd"), os.listdir(f"/proc/{server.pid}/task"),
                    [line for line in status
                     if line.startswith(("Tracer", "SigC", "SigB", "Shd", "volun"))])

        self.daemon()
        server = self.server()
        before = looks()
        attach = self.attach(server.pid)
        self.await_samples(server.pid, 100)
        self.assertEqual(looks(), before)
        attach.signal(signal.SIGKILL)
        self.await_state(server.pid, "exited")
        self.assertEqual(looks(), before)
        self.assertIn("leaf", self.hits(server.pid))
        server.finish()

    @needs_namespaces
    def test_a_container_keeps_its_names_when_it_ends(self):
        self.daemon()
        (self.folder / "box").mkdir()
        server = self.start(["unshare", "-mpf", "sh", "-c", "mount -t tmpfs none box && "
                             f"mv {self.name} box/boxed && exec box/boxed plain 0"]).ready()
        attach = self.attach(server.pid)
        self.await_samples("unshare", 50)
        server.finish()
        self.assertIn("leaf", attach.finish())

    @needs_root
    def test_root_sees_the_kernels_functions(self):
        if not int(self.shell("head", "-c16", "/proc/kallsyms"), 16):
            self.skipTest("the kernel hides its addresses")
        server = self.start(["dd", "if=/dev/urandom", "of=/dev/null", "bs=64k"])
        self.cli("attach", server.pid, "--for", "0.5", "--sample=997", "-o", self.output)
        self.assertGreater(len(self.hits(self.output, "--module=*kernel*")), 1)
        self.assertIn(";vfs_read;", self.cli("export", self.output, "-f", "folded").stdout)

    @needs_root
    @unittest.skipIf(SANITIZER, "its leak check needs rights")
    def test_an_ordinary_user_samples_their_own_and_is_told_what_others_need(self):
        self.share_folder()
        self.folder.chmod(0o777)
        user = as_user(61001)
        own, other = self.server(prefix=user), self.server(prefix=as_user(61002))
        self.assertIn(f"pid {other.pid} belongs to uid 61002. Run this as root",
                      self.cli("attach", other.pid, prefix=user, status=1).stderr)
        result = self.cli("attach", self.name, "--for=0.5s", "--json", prefix=user,
                          status=int(PARANOID > 2))
        if PARANOID > 2:
            self.assertIn("perf_event_paranoid", result.stderr)
        else:
            self.assertIn("leaf", samples_of(json.loads(result.stdout)))
            self.assertIn("1 process is left out", result.stderr)
        needed = "CAP_SYS_ADMIN" if PARANOID > 2 else "CAP_PERFMON"
        self.assertIn(f"{needed} and CAP_SYS_PTRACE", self.cli(
            "attach", own.pid, prefix=["setpriv", "--bounding-set=-all"], status=1).stderr)

    def test_the_ending_of_the_output_says_its_format(self):
        self.daemon()
        server = self.server()
        self.start([self.bin / "ringprof", "attach", server.pid])
        self.await_samples(server.pid, 5)
        for command in (["attach", server.pid, "--for=200ms"], ["dump", server.pid],
                        ["run", "--sample=999", "--", "timeout", "--preserve-status", "0.2", "sh",
                         "-c", "trap exit TERM; while :; do :; done"]):
            for name, start in (("a.HTML", rb"(?i:<!doctype html)"), ("a.pb.gz", rb"\x1f\x8b"),
                                ("a.folded", rb"[^\n\0]+ \d+\n"), ("a.other", rb".RINGPROF")):
                self.cli(command[0], "-o", name, *command[1:])
                self.assertRegex((self.folder / name).read_bytes(), b"^" + start, command)

    def test_what_cannot_be_attached_gets_a_message(self):
        server, gone = self.server(), self.server()
        gone.finish()
        for arguments, status, words in (
                ([], 2, "needs a pid or a name"), ([gone.pid], 1, f"no process has pid {gone.pid}"),
                (["no-such-program"], 1, "no running process is named"),
                ([server.pid, "--for", "soon"], 2, "such as 30s"),
                ([server.pid, "--sample", "0"], 2, "no samples"),
                ([server.pid, "-o", "missing/x"], 1, "cannot write")):
            self.assertIn(words, self.cli("attach", *arguments, status=status).stderr)
        self.assertIn("seccomp", self.cli("attach", server.pid, prefix=TIMERS, status=1).stderr)

    def test_other_commands_point_to_it(self):
        self.daemon()
        server = self.server()
        advice = f"ringprof attach {server.pid}"
        self.assertIn(advice, self.cli("hits", server.pid, status=1).stderr)
        self.assertIn(advice, self.cli("doctor", server.pid, status=1).stdout)
