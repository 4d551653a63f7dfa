"""`ringprof top`, in tmux."""
import contextlib
import os
import re
import signal
import subprocess
import unicodedata
import unittest

from harness import SANITIZER, Case, wait_for


def width(text):
    return sum(2 if unicodedata.east_asian_width(c) == "W" else 1 for c in text)


class Top(Case):
    def tmux(self, *arguments):
        return self.shell("tmux", "-u", "-f", "/dev/null", "-S", self.folder / "tmux", *arguments,
                          LC_ALL="C.UTF-8", TMUX="")

    def top(self, *arguments, prefix="", size=(80, 24)):
        """Its shell notes the terminal's modes before and after, and its exit status."""
        self.tmux(
            "new-session", "-d", "-x", size[0], "-y", size[1],
            f"stty -g >before; echo underneath; {prefix} sh -c 'echo $$ >pid; exec \"$@\"' sh "
            f"{self.bin}/ringprof top {' '.join(map(str, arguments))}; "
            "echo status $?; stty -g >after; echo over; read line")
        self.addCleanup(subprocess.run, ["tmux", "-S", self.folder / "tmux", "kill-server"],
                        capture_output=True)
        self.addCleanup(self.end_top)

    def end_top(self):
        """A hang-up during LeakSanitizer's check at exit would leave it spinning for ever."""
        with contextlib.suppress(OSError, ValueError):
            pid = int((self.folder / "pid").read_text())
            if os.path.samefile(f"/proc/{pid}/cwd", self.folder):
                os.kill(pid, signal.SIGKILL)

    def see(self, pattern, *options):
        self.last = ""

        def look():
            self.last = self.tmux("capture-pane", "-p", *options)
            return re.search(pattern, self.last, re.MULTILINE) and self.last

        try:
            return wait_for(look, every_s=0.03)
        except AssertionError:
            self.fail(f"no {pattern!r} in:\n{self.last}")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def assert_restored(self, status=0):
        self.assertRegex(self.see("^over"), rf"^underneath\n(.*\n)?status {status}\n")
        self.assertEqual((self.folder / "before").read_text(), (self.folder / "after").read_text())
        self.assertEqual(self.tmux("display", "-p", "#{alternate_on}#{cursor_flag}"), "01\n")

    def busy_host(self, **options):
        host = self.host("on_demand", **options).ready().do("early", 5000).do("解析请求", 1)
        host.popen.stdin.write(b"steady 100000000 1000\n")
        self.await_state(host.pid)
        return host

    def test_it_shows_the_last_interval_and_fits_any_size(self):
        self.daemon()
        self.busy_host()
        self.top("host", "-d", "0.2")
        text = self.see(r"^steady +[\d,.]+ +100% .* [▁-█]{8}$")
        self.assertRegex(text, r"\nSCOPE +CALLS/S +SHARE +SELF +P50 +P99 +MAX +TREND\n")
        self.assertRegex(text, r"\nearly +0.0 +0.0% +- +- +- +- +▁{8}\n")
        # Calls of a millisecond. One that began before the interval adds five a second.
        rate = float(re.search(r"\nsteady +([\d,.]+)", text)[1].replace(",", ""))
        self.assertTrue(0 < rate <= 1010, text)
        for columns, rows in ((80, 24), (132, 40), (40, 8), (5, 2), (80, 24)):
            self.tmux("resize-window", "-x", columns, "-y", rows)
            if rows > 2:
                lines = self.see(r"^解析请求.*\n(.*\n)*\? keys.*\n\Z" +
                                 ("" if columns == 40 else r"(?<=pause\n)")).splitlines()
                self.assertEqual((len(lines), len({width(line) for line in lines[3:7]})), (rows, 1))
        self.press("q")
        self.assert_restored()

    def test_the_keys(self):
        self.daemon()
        first = self.busy_host()
        second = self.host("medley", name="other").ready()
        self.await_state(second.pid)
        self.top("-d", "200ms")
        self.see(r"^host and others, 2 live.*\n.*\n\n.*\nsteady ")
        self.press("?")
        self.see("choose the process")
        self.press("x", "S")
        self.see(r"by NAME\n\n.*\n</script>(.*\n)*new\\nline")
        self.press("/", "求", "x", "BSpace", "Enter")
        self.see(r"/求\nSCOPE.*\n解析 请求.*\n解析请求.*\n\n")
        self.press("Escape")
        self.see("^steady")
        self.press("3")
        self.see(rf"^host {first.pid} .*\n steady ")
        self.press("Tab")
        self.see(r"\[4 now\](.*\n)*.*tid.* steady")
        self.press("5")
        self.see(r"^request took .*, tag <img src=x>")
        self.press("2", "Space")
        paused = self.see(r"\[2 tree\].*PAUSED(.*\n)*steady")
        calls = self.scopes(first.pid)["steady"]["calls"]
        wait_for(lambda: self.scopes(first.pid)["steady"]["calls"] > calls + 500)
        self.assertEqual(self.see("PAUSED"), paused)
        self.press("c")
        self.see(rf"{second.pid} +other")
        self.press("End", "Enter")
        self.see(rf"^other, pid {second.pid}")

    @unittest.skipIf(SANITIZER == "thread", "its own functions get the samples")
    def test_a_process_without_scopes_opens_on_its_samples_and_has_its_waits(self):
        self.daemon()
        host = self.host("namesakes", 10**6, sample=999).ready()
        self.await_state(host.pid)
        host.go()
        self.top("-d", "0.3")
        self.see(r"cores busy.*\n.*\[6 samples\].*by FUNCTION\n(.*\n)*.* burn")
        self.press("s", "s")
        self.see(r"THREAD +TID\n.* host +\d+\n.* host +\d+\n")
        self.press("7")
        self.see(r"\[7 waits\](.*\n)*.*VALUE.*FUNCTION")

    def test_long_names_keep_their_ends_and_the_marker_at_80_columns(self):
        self.daemon()
        host = self.host("messy", 1)
        tid = host.line()
        self.await_state(host.ready().pid)
        self.top("-d", "1h")
        self.press("4")
        self.see(rf"INSIDE.*\nworker \(tid {tid}\).* stuck_request")
        self.press("5", "/", "Compact", "Enter")
        self.see(r"CompactRange\(\.\.\)\n.*FlushMemTable\(\.\.\)  <- here$")
        self.press("1")
        self.see(r"^stor.*CompactRange\(\.\.\) +[\d.]+ ")
        self.press("/", "orders", "Enter")
        self.see(r"^example.*\.handleRefund +[\d.]+ ")

    def test_a_list_that_is_cut_says_so(self):
        self.daemon()
        self.await_state(self.host("many_names", 2100).ready().pid)
        self.top("-d", "1h")
        self.see("^key ")
        self.press("End")
        self.see("^102 more rows are not shown")

    def test_it_outlasts_the_host_and_the_daemon(self):
        daemon = self.daemon()
        host = self.busy_host()
        self.top("host", "-d", "0.2")
        self.see("^steady")
        daemon.stop()
        self.see("has not answered")
        self.press("2")
        self.see(r"\[2 tree\]")
        self.stop_daemon(daemon)
        self.see("The daemon is gone(.*\n)*steady")
        self.daemon()
        self.see(r"over the last.*\n.*\n\n")
        host.signal(signal.SIGKILL)
        self.see(f"^host, pid {host.pid} died")
        self.press("4")
        self.see(r"died at(.*\n)*.*tid")
        self.press("C-c")

    def test_signals_leave_the_terminal_as_it_was(self):
        self.daemon()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT):
            self.top()
            self.see("No process is attached")
            os.kill(int((self.folder / "pid").read_text()), number)
            self.assert_restored()
            self.tmux("kill-server")
            wait_for(lambda: subprocess.run(["tmux", "-S", self.folder / "tmux", "ls"],
                                            capture_output=True).returncode)
            (self.folder / "tmux").unlink(missing_ok=True)

    def test_without_colour_or_unicode(self):
        self.daemon()
        host = self.busy_host()
        self.top("-d", "0.2", prefix="NO_COLOR=1 LC_ALL=C")
        self.see(r"^steady .* [-_.=#]{8}$")
        host.signal(signal.SIGKILL)
        self.assertNotRegex(self.see("died", "-e"), r"\x1b\[[\d;]*(3[0-8]|4[0-8])[;m]")

    def test_what_it_cannot_do_gets_a_message(self):
        self.assertIn("no daemon", self.cli("top", status=1).stderr)
        self.daemon()
        for arguments, status, message in (([], 2, "needs a terminal"), (["nobody"], 1,
                                                                         "no process is named"),
                                           (["a.ringprof"], 2, "is a file"), (["-d", "0"], 2,
                                                                              "from 100ms")):
            self.assertIn(message, self.cli("top", *arguments, status=status).stderr)
        self.top(prefix="TERM=nonsense")
        self.assertIn("cannot draw on a terminal", self.see("^over"))
