"""The programs, how each is started, and what counts as its result."""
import re
import signal
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from harness import SOURCE

BUILT = SOURCE / "build/guests"
MEMCACHED = SOURCE / "build/memcached"
PROGRAMS = Path(__file__).resolve().parent / "programs"
VARYING = [
    (r"(?<!code=)(?<!addr=)\b0x[0-9a-f]+\??", "ADDRESS"),  # but a fault's own must be the same
    (r"\bm=\d+", "m=N"),  # Go's number of a thread
    (r"(thread '.*') \(\d+\)", r"\1"),  # Rust's
    (r"(line \d+:) +\d+ ", r"\1 PID "),  # bash's, for a child that was killed
]


def lines_of(path):
    return path.read_text(errors="replace").splitlines()


def printed(folder):
    """Each of these readers gives lines, from the folder that the program has written to."""
    errors = lines_of(folder / "stderr")
    for pattern, replacement in VARYING:
        errors = [re.sub(pattern, replacement, line) for line in errors]
    return lines_of(folder / "stdout") + [f"stderr: {line}" for line in errors]


def printed_by_go(folder):
    """Up to the second goroutine of a crash report, since the rest are the runtime's workers."""
    lines = printed(folder)
    starts = [i for i, line in enumerate(lines) if line.startswith("stderr: goroutine ")]
    return lines[:starts[1]] if len(starts) > 1 else lines


def cpython_outcomes(folder):
    report = folder / "junit.xml"
    cases = ElementTree.parse(report).iter("testcase") if report.exists() else []
    outcomes = {"skipped", "failure", "error"}
    return [f"{case.get('name')} {sorted(outcomes & {part.tag for part in case}) or 'ok'}"
            for case in cases]


def memcached_outcomes(folder):
    """Of each case of testapp, and each file in t/."""
    lines = lines_of(folder / "stdout")
    cases = [line for line in lines if re.match(r"(not )?ok \d+ - ", line)]
    files = [re.sub(r" \.+ ", " ", line) for line in lines if re.match(r"t/\S+ \.+ ", line)]
    return cases + sorted(files)


@dataclass(frozen=True)
class Guest:
    name: str
    command: list
    sample: str  # the modes that it has in the sample
    linked: list | None = None  # the command for its build with libringprof
    status: int = 0  # negative for a signal
    proof: str = ""  # a line of the plain result has this, if the case did what it is for
    threads: str | None = None  # a pattern for those that compute and allocate enough to be sampled
    takes_sigurg: bool = False  # so timers are refused
    read: Callable[[Path], list[str]] = printed


def compiled(language, program, case, sample, **fields):
    return Guest(f"{language}_{case}", [BUILT / "plain" / program, case], sample,
                 linked=[BUILT / "linked" / program, case], threads=program, **fields)


def go(case, sample, **fields):
    return compiled("go", "cgo", case, sample, takes_sigurg=True, read=printed_by_go, **fields)


def rust(case, sample, **fields):
    return compiled("rust", "threads", case, sample, **fields)


def script(case, sample, proof):
    return Guest(f"shell_{case}", [PROGRAMS / "script", case], sample, proof=proof)


def cpython(tests, sample):
    """Short modules go together, since each alone gives too few samples to be sure of one."""
    names = tests.split()
    command = ["/usr/bin/python3", "-m", "test", "--junit-xml", "junit.xml",
               *(f"test_{name}" for name in names)]
    return Guest(f"cpython_{names[0]}", command, sample, proof=" ok", threads="python3",
                 read=cpython_outcomes)


def memcached(case, sample, *files):
    plain, linked = ([PROGRAMS / "memcached-suite", MEMCACHED / kind, *files]
                     for kind in ("suite", "suite-scoped"))
    return Guest(f"memcached_{case}", plain, sample, linked=linked, proof=".t ok",
                 threads="mc-worker", read=memcached_outcomes)


EVERY = "linked preloaded run perf timers heap both crash attached"
# The slowest come first, so that the last ones to run keep all cores busy.
GUESTS = [
    memcached("suite", ""),
    cpython("signal", "timers"),
    cpython("subprocess", "both"),
    cpython("faulthandler", "crash"),
    memcached("part", "linked both attached", "t/getset.t", "t/flags.t", "t/daemonize.t",
              "t/shutdown.t", "t/maxconns.t", "t/udp.t", "t/dash-M.t", "t/binary.t"),
    cpython("threading thread threading_local", "heap timers"),
    cpython("fork1 wait3 wait4 posix", "preloaded attached"),
    cpython("threadsignals eintr", "run perf timers"),
    Guest("jvm", ["java", "-Xmx256m", "-XX:-UsePerfData", "-cp", BUILT / "plain", "Jit"],
          "preloaded perf both crash attached", proof="nulls 100, overflows 20",
          threads="*"),
    compiled("server", "coroutines", "boost", EVERY, proof="unguarded: sum"),
    compiled("server", "coroutines", "ucontext", "timers heap", proof="unguarded: sum"),
    go("work", EVERY, proof="exit status 3"),
    go("nil", "linked both crash", proof="nil pointer dereference:500"),
    go("fault", "linked both crash", status=2, proof="main._Cfunc_load"),
    rust("work", EVERY, proof="child Some(3)"),
    rust("overflow", "linked both crash", status=-signal.SIGABRT, proof="overflowed its stack"),
    rust("panic", "crash", status=101, proof="in main"),
    rust("abort", "linked run crash", status=-signal.SIGABRT, proof="sum"),
    script("namespaces", EVERY, "the holder's status is 0"),
    script("privileges", EVERY, "uid=61001"),
    script("signals", EVERY, "caught USR2"),
]
