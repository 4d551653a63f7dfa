"""To whoever starts it, `ringprof run` looks like its command: in signals, stops and statuses."""
import os
import pty
import select
import signal
import subprocess
import sys
from pathlib import Path

from harness import HOSTS, PATIENCE_S, Case, unsanitized, wait_for

# Prints each signal. Real-time signals queue, so none can hide behind another.
LISTEN = """
import os, signal, sys
if sys.argv[1:]: os.setpgid(0, 0)
heard = {signal.SIGTERM, signal.SIGCONT, signal.SIGTSTP, 40, 41}
signal.pthread_sigmask(signal.SIG_BLOCK, heard)
print("ready", flush=True)
while True: print(int(signal.sigwait(heard)), flush=True)
"""
CRASH = "import ctypes; ctypes.string_at(8)"


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


def children_of(pid):
    """By their names."""
    found = subprocess.run(["pgrep", "-l", "-P", str(pid)], capture_output=True, text=True).stdout
    return {line.split()[1]: int(line.split()[0]) for line in found.splitlines()}


@unsanitized
class Signals(Case):
    def listener(self, *arguments):
        run = self.start([self.bin / "ringprof", "run", sys.executable, "-c", LISTEN, *arguments])
        run.ready()
        (run.command,) = [pid for name, pid in children_of(run.pid).items() if "python" in name]
        self.addCleanup(lambda: run.popen.poll() is None and os.kill(run.command, signal.SIGKILL))
        return run

    def assert_hears_once(self, run, number):
        self.assertEqual(run.line(), str(int(number)))
        run.signal(41)
        self.assertEqual(run.line(), "41")

    def test_a_signal_arrives_once_whether_sent_to_the_group_or_to_run_alone(self):
        for arguments in ([], ["in a group of its own"]):
            run = self.listener(*arguments)
            for number in (40, signal.SIGTERM, signal.SIGTSTP, signal.SIGCONT) * 3:
                for send in (os.killpg, os.kill):
                    send(run.pid, number)
                    self.assert_hears_once(run, number)

    def test_a_search_by_name_does_not_find_the_witness(self):
        run = self.listener()
        run.signal(40)
        self.assert_hears_once(run, 40)
        for options in ([], ["-f"]):
            self.assertEqual(self.shell("pgrep", *options, "-g", run.pid, "ringprof").split(),
                             [str(run.pid)])

    def test_signals_are_passed_on_while_the_witness_is_stopped_or_dead(self):
        run = self.listener()
        witness = wait_for(lambda: children_of(run.pid).get("signal-witness"))
        for number in (signal.SIGSTOP, signal.SIGKILL):
            os.kill(witness, number)
            run.signal(40)
            self.assert_hears_once(run, 40)

    def test_it_stops_with_the_command_and_goes_on_whichever_is_continued(self):
        run = self.listener()
        for target in (run.pid, -run.pid, run.command) * 2:
            os.kill(run.command, signal.SIGSTOP)
            wait_for(lambda: state_of(run.pid) == "T")
            os.kill(target, signal.SIGCONT)
            self.assert_hears_once(run, signal.SIGCONT)
        os.kill(run.command, signal.SIGSTOP)
        wait_for(lambda: state_of(run.pid) == "T")
        os.kill(run.command, signal.SIGKILL)
        run.finish(-signal.SIGKILL)

    def test_it_reports_and_then_dies_of_the_same_signal_without_a_core(self):
        for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGSEGV, signal.SIGPIPE, 40):
            run = self.start(["env", "--default-signal", "sh", "-c",
                              'ulimit -c "$(ulimit -Hc)"; exec "$@"', "-", self.bin / "ringprof",
                              "run", "sh", "-c", f"ulimit -c 0; kill -{int(number)} $$"])
            ending = os.waitid(os.P_PID, run.pid, os.WEXITED | os.WNOWAIT)
            self.assertEqual(ending.si_code, os.CLD_KILLED)
            self.assertIn("scope", run.finish(-number))


@unsanitized
class Terminal(Case):
    def setUp(self):
        super().setUp()
        environment = self.environment(PS1="outer> ", TERM="dumb", HISTFILE="",
                                       PATH=f"{self.bin}:{os.environ['PATH']}")
        pid, self.terminal = pty.fork()
        if not pid:
            os.chdir(self.folder)
            os.execvpe("env", ["env", "--default-signal", "bash", "--norc"], environment)
        self.addCleanup(os.waitpid, pid, 0)
        self.addCleanup(os.close, self.terminal)
        self.type("", "outer> ")

    def type(self, keys, awaited):
        os.write(self.terminal, keys.encode())
        shown = ""
        while awaited not in shown:
            self.assertTrue(select.select([self.terminal], [], [], PATIENCE_S)[0], shown)
            shown += os.read(self.terminal, 4096).decode()
        return shown

    def test_a_shell_is_suspended_and_gets_its_terminal_back(self):
        self.type("ringprof run -- env PS1=in'ner> ' bash --norc\n", "inner> ")
        for _ in range(2):
            self.assertIn("Stopped", self.type("suspend\n", "outer> "))
            self.type("fg\n", "inner> ")
            self.assertIn("42", self.type("echo $((6 * 7))\n", "inner> "))
        self.type("exit 7\n", "outer> ")
        self.type("echo status $?\n", "status 7")

    def test_a_command_is_stopped_by_itself_or_by_the_keyboard(self):
        script = "kill -TSTP $$; echo $((6 * 7)); read line; echo got $line"
        self.assertIn("Stopped", self.type(f"ringprof run sh -c '{script}'\n", "outer> "))
        self.type("fg\n", "42")
        self.assertIn("Stopped", self.type("\x1a", "outer> "))
        self.type("fg\nthis\n", "got this")

    def test_ctrl_c_ends_a_loop(self):
        self.type("for i in 1 2; do ringprof run sh -c 'echo $((6 * 7)); exec cat'; touch next;"
                  "done\n", "42")
        self.type("\x03", "outer> ")
        self.type("echo status $?\n", "status 130")
        self.assertFalse((self.folder / "next").exists())

    def test_a_snapshot_is_not_written_to_it(self):
        self.assertIn("not for a terminal", self.type("ringprof run -o - true\n", "outer> "))


@unsanitized
class Results(Case):
    def test_a_report_that_cannot_be_written_leaves_the_status_alone(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        for redirection in (">&-", "<&- >&- 2>&-", ">/dev/full", ""):
            for options in ("", "--json", f"-o {self.output}"):
                for status in (0, 3):
                    line = f"{self.bin}/ringprof run {options} sh -c 'exit {status}' {redirection}"
                    result = subprocess.run(["sh", "-c", line], env=self.environment(),
                                            stdout=writer, stderr=subprocess.PIPE)
                    self.assertEqual(result.returncode, status, (line, result.stderr))
        self.shell("sh", "-c", f"{self.bin}/ringprof run test ! -e /proc/self/fd/1 >&-")

    def test_quiet_leaves_standard_output_to_the_command(self):
        for options in (["-q", "-o"], ["--quiet", "--json", "-o"], ["-qo"]):
            result = self.cli("run", *options, self.output, "echo", "hi")
            self.assertEqual((result.stdout, result.stderr), ("hi\n", ""))
            self.assertEqual(self.facts()["name"], "echo")
            self.output.unlink()
        self.assertIn('"-x"', self.cli("run", "-qx", "true", status=2).stderr)

    def test_a_dash_sends_the_snapshot_to_standard_output(self):
        self.shell("sh", "-c", f"{self.bin}/ringprof run -o - true >{self.output}")
        self.assertEqual(self.facts()["name"], "true")
        self.assertFalse((self.folder / "-").exists())

    def test_a_place_that_cannot_be_written_is_refused_before_the_command_runs(self):
        (self.folder / "file").touch()
        for place in (".", "", "new/", "file/x", "/proc/x", "/proc/version", "x" * 300):
            self.assertIn("cannot write",
                          self.cli("run", "-o", place, "touch", "ran", status=1).stderr)
        self.assertEqual([each.name for each in self.folder.iterdir()], ["file"])
        self.cli("run", "-o", "/dev/null", "true")
        self.cli("run", "-o", "/dev/full", "true", status=1)

    def test_what_cannot_be_executed_has_the_status_that_a_shell_gives(self):
        (self.folder / "text").touch()
        (self.folder / "script").write_text("#!/no/such/interpreter\n")
        (self.folder / "script").chmod(0o755)
        for name, status in (("none", 127), ("./none", 127), ("./script", 127), ("./text", 126),
                             ("text", 126), ("/", 126)):
            self.assertIn("cannot run",
                          self.cli("run", name, status=status, PATH=self.folder).stderr)

    def test_any_tmpdir_will_do(self):
        (self.folder / "a%pb%%").mkdir()
        for folder in ("/nowhere", "/proc", self.folder / "a%pb%%"):
            self.cli("run", "-o", self.output, "sh", "-c",
                     f"{HOSTS}/host calls work 3 </dev/null; :", TMPDIR=folder)
            self.assertEqual(self.scopes()["work"]["calls"], 3)

    def test_the_stack_of_a_crash_is_shown_also_for_an_early_child(self):
        stack = r"(?s)crashed with signal SEGV at address 0x8.*ffi_call"
        self.assertRegex(self.cli("run", sys.executable, "-c", CRASH, crash="on",
                                  status=-signal.SIGSEGV).stderr, stack)
        drained = ('(export RINGPROF=off; while [ -n "$(ls "$RINGPROF_RUN_DIR" | grep -v sock)" ]; '
                   "do sleep 0.05; done)")
        script = (f"{sys.executable} -c '{CRASH}'; {drained};"
                  f"for i in $(seq 40); do /bin/true; done; {drained}")
        self.assertRegex(self.cli("run", "-q", "sh", "-c", script, crash="on").stderr, stack)

    def test_the_heap_is_asked_for_by_the_option_or_the_variable(self):
        for options, variable, expected in (
                (["--heap"], None, "on"), (["--heap=64K"], "16K", "64K"),
                (["--heap"], "16K", "16K"), (["--heap"], "off", "on"), ([], "on", "on"),
                (["--heap=off"], "on", "off")):
            words = self.cli("run", "-q", *options, "sh", "-c", "echo $RINGPROF_HEAP $LD_PRELOAD",
                             heap=variable).stdout.split()
            self.assertEqual(words[0], expected)
            self.assertEqual("libringprof-heap" in words[-1], expected != "off")
        self.assertIn("1K to 1G", self.cli("run", "--heap=much", "true", status=2).stderr)

    def test_it_says_which_variables_it_overrides(self):
        self.assertIn("RINGPROF_OUTPUT", self.cli("run", "true", output="x").stderr)
        self.assertIn("RINGPROF=off", self.cli("run", "true", RINGPROF="off").stderr)

    def test_a_program_that_the_loader_refuses_is_not_blamed_for_its_environment(self):
        (self.folder / "old.map").write_text("RINGPROF_0.1 { old; };")
        self.shell("cc", "-shared", "-xc", "-", "-o", "libringprof.so.0",
                   "-Wl,-soname,libringprof.so.0,--version-script=old.map",
                   stdin="void old(void) {}")
        self.shell("cc", "-Wl,--no-as-needed", "libringprof.so.0", "-xc", "-",
                   stdin="void old(void); int main(void) { old(); }")
        said = self.cli("run", "--heap", "./a.out", status=1).stderr
        self.assertIn("rebuild it", said)
        self.assertNotIn("environment", said)
