"""The ways in which ringprof gets into a program, or watches it."""
from dataclasses import dataclass, field

CRASH_SIGNALS = ("SEGV", "BUS", "ILL", "FPE", "ABRT")


@dataclass(frozen=True)
class Mode:
    name: str
    is_linked: bool = False  # takes the program's build with libringprof
    is_preloaded: bool = False  # by hand
    is_attached: bool = False
    run: tuple[str, ...] | None = None  # the options of `ringprof run`
    has_timers: bool = False  # perf events are refused
    settings: dict[str, str] = field(default_factory=dict)
    kinds: tuple[str, ...] = ()  # of the samples that it must take
    signals: tuple[str, ...] = ()  # that it is asked to catch, so a program may see them caught


PLAIN = Mode("plain")
MODES = [
    Mode("linked", is_linked=True),
    Mode("preloaded", is_preloaded=True),
    Mode("run", run=()),
    Mode("perf", run=("--sample", "99"), kinds=("cpu",)),
    Mode("timers", run=("--sample", "99"), has_timers=True, kinds=("cpu",), signals=("URG",)),
    Mode("heap", run=("--heap",), kinds=("alloc",)),
    Mode("both", run=("--heap", "--sample", "99"), has_timers=True, kinds=("cpu", "alloc"),
         signals=("URG",)),
    Mode("crash", run=(), settings={"RINGPROF_CRASH": "on"}, signals=CRASH_SIGNALS),
    Mode("attached", is_attached=True, kinds=("cpu",)),
]
