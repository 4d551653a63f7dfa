"""Other people's programs give the same results and exit statuses under each mode as without us.

`run` beside this file builds them. TEST_GUESTS is `sample` or `all`.
"""
import contextlib
import difflib
import functools
import os
import shutil
import signal
import threading
from dataclasses import dataclass

from guests import BUILT, GUESTS
from harness import PATIENCE_S, Case, needs_namespaces
from modes import MODES, PLAIN
from parallel import ParallelSuite
from stacks import TIMERS

JOBS = int(os.environ.get("TEST_JOBS", 2 * len(os.sched_getaffinity(0))))
# Around every mode. Some tests bind every interface, and a shell's `&` leaves signals ignored.
ISOLATED = ["unshare", "--net", "sh", "-c", 'ip link set lo up && ulimit -c 0 && exec "$@"', "-",
            "env", "--default-signal"]
# Inside every mode. It waits for a line so that `attach` can begin, and keeps the program's output
# apart from the report of `ringprof run`.
GATE = ["sh", "-c", 'echo ready; read -r _; cd work && exec "$@" </dev/null >stdout 2>stderr', "-"]
SHOWN_LINES = 40


@dataclass
class Result:
    status: int
    lines: list[str]
    log: str  # for a failure's message; not compared


@needs_namespaces
class Guests(Case):
    plain_results = {}
    plain_locks = {guest.name: threading.Lock() for guest in GUESTS}

    def setUp(self):
        """Installs ringprof where a program can still read it after it has changed its user."""
        super().setUp()
        self.folder.chmod(0o755)
        self.prefix = self.folder / "prefix"
        # Not by ourselves: another case's fork would hold a program open for writing (ETXTBSY).
        self.shell("cp", "-a", BUILT / "prefix", self.prefix)
        self.bin = self.prefix / "bin"

    def command(self, guest, mode):
        settings = {"LC_ALL": "C.UTF-8", "RUST_BACKTRACE": "0", **mode.settings}
        if mode.is_preloaded:
            settings["LD_PRELOAD"] = next(self.prefix.rglob("libringprof.so.0"))
        runner = [] if mode.run is None else [
            self.bin / "ringprof", "run", *mode.run, "-o", self.output, "--"]
        return [*ISOLATED, *(f"{name}={value}" for name, value in settings.items()),
                *(TIMERS if mode.has_timers else []), *runner, *GATE,
                *(guest.linked if mode.is_linked else guest.command)]

    def execute(self, guest, mode):
        work = self.folder / "work"
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir()
        process = self.start(self.command(guest, mode)).ready()
        if mode.is_attached:
            attach = self.start([self.bin / "ringprof", "attach", process.pid, "-o", self.output])
            self.await_state(process.pid)
        try:
            process.popen.communicate(b"\n", timeout=10 * PATIENCE_S)
        finally:
            # A suite that fails may leave its servers behind.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        if mode.is_attached:
            attach.finish()
        log = process.stderr().splitlines()
        for name in ("stdout", "stderr"):
            log += (work / name).read_text(errors="replace").splitlines()[-SHOWN_LINES:]
        return Result(process.popen.returncode, guest.read(work), "\n".join(log))

    def plain(self, guest):
        with self.plain_locks[guest.name]:
            if guest.name not in self.plain_results:
                self.plain_results[guest.name] = self.execute(guest, PLAIN)
            return self.plain_results[guest.name]

    def check_plain(self, guest):
        """Two runs that fail alike would be the same too."""
        plain = self.plain(guest)
        self.assertEqual(plain.status, guest.status, f"without ringprof:\n{plain.log}")
        self.assertIn(guest.proof, "\n".join(plain.lines), "without ringprof")

    def check_mode(self, guest, mode):
        self.daemon()
        result = self.execute(guest, mode)
        self.check_plain(guest)
        self.assert_same(self.plain(guest), result, mode)
        for kind in mode.kinds if guest.threads else ():
            if not (kind == "cpu" and mode.has_timers and guest.takes_sigurg):
                self.assert_sampled(guest, mode, kind)

    def assert_same(self, plain, result, mode):
        asked_for = {f"SigCgt: {name}" for name in mode.signals}
        before, after = ([line for line in each.lines if line not in asked_for]
                         for each in (plain, result))
        changes = list(difflib.unified_diff([f"exit status {plain.status}", *before],
                                            [f"exit status {result.status}", *after],
                                            "plain", mode.name, n=1, lineterm=""))
        if changes:
            self.fail("\n".join(["", *changes[:2 * SHOWN_LINES], "", "It ended with:", result.log]))

    def assert_sampled(self, guest, mode, kind):
        """In the program itself, and not only in what has started it."""
        reply = self.json("hits", self.output, "--kind", kind, "--thread", guest.threads)
        self.assertGreater(reply["samples"], 0, f"no {kind} samples of {guest.threads}")
        if kind == "cpu":
            samplers = {each["sampler"] for each in self.json("ps", self.output)["processes"]}
            self.assertEqual("timers" in samplers, mode.has_timers, samplers)


def add_cases(wants_all):
    """Gives their names in the order to run them in: every plain run first."""
    chosen = [(guest, mode) for guest in GUESTS for mode in MODES
              if (guest.linked or not mode.is_linked)
              and (wants_all or mode.name in guest.sample.split())]
    cases = {f"test_{guest.name}_plain": functools.partialmethod(Guests.check_plain, guest)
             for guest, _ in chosen}
    for guest, mode in chosen:
        cases[f"test_{guest.name}_{mode.name}"] = functools.partialmethod(
            Guests.check_mode, guest, mode)
    for name, method in cases.items():
        setattr(Guests, name, method)
    return list(cases)


ORDER = add_cases(os.environ.get("TEST_GUESTS") == "all")
Guests.shortDescription = lambda self: None


def load_tests(loader, tests, pattern):
    names = sorted(loader.getTestCaseNames(Guests), key=ORDER.index)
    return ParallelSuite(map(Guests, names), JOBS)
