"""The stacks that `perf record --call-graph dwarf` sees, with functions named as binutils do."""
import bisect
import functools
import re
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

RECORD = ["perf", "record", "-q", "-N", "--no-bpf-event"]
# Its default of 8 KiB is too little for memcached.
WITH_STACKS = ["--call-graph", "dwarf,20480"]


def output(*command):
    return subprocess.run(command, text=True, capture_output=True).stdout


class Module:
    """perf has no name for a stripped function, so the bounds come from the unwind table."""

    def __init__(self, path):
        self.name = Path(path).name
        self.bounds = sorted((int(start, 16), int(end, 16)) for start, end in re.findall(
            r" pc=(\w+)\.\.(\w+)", output("readelf", "--debug-dump=frames,no-follow-links", path)))
        debug = [f"/usr/lib/debug/.build-id/{a}/{b}.debug" for a, b in
                 re.findall(r"Build ID: (..)(\w+)", output("readelf", "-n", path))]
        self.symbols = [(int(start, 16), int(size, 16), name) for start, size, name in re.findall(
            r"^(\w+) (\w+) [tTwWi] ([^@\s]+)",
            output("nm", "-DS", path) + output("nm", "-S", path, *debug), re.MULTILINE)]

    def names(self, address):
        start, end = self.bounds[bisect.bisect(self.bounds, (address + 1,)) - 1]
        return ({name for first, size, name in self.symbols if first <= address < first + size}
                or start <= address < end and {f"{self.name}+{start:#x}"})


@functools.cache
def kernel_aliases():
    """For each of the kernel's symbols, all those at its address."""
    at = defaultdict(set)
    for address, _, name, *_ in map(str.split, Path("/proc/kallsyms").read_text().splitlines()):
        at[address].add(name)
    return {name: names for address, names in at.items() for name in names if int(address, 16)}


def stacks(data, known, with_kernel):
    """Outermost first. Of a function's aliases it takes one that is `known`."""
    module = functools.cache(Module)

    @functools.cache
    def name_of(line):
        address, symbol, path = re.fullmatch(r"\s*(\w+) (.*) \((.*)\)", line).groups()
        if address.startswith("ffff"):
            names = kernel_aliases().get(symbol, set()) & known or {symbol}
            return min(names) if with_kernel and "kernel" in path else None
        is_named = not path.startswith("/") or symbol.endswith("@plt")
        names = not is_named and module(path).names(int(address, 16)) or {symbol}
        return min(names & known or names)

    found = Counter()
    for sample in output("perf", "script", "-i", data, "--no-inline",
                         "-Fcomm,ip,sym,dso").strip().split("\n\n"):
        thread, *frames = sample.strip().splitlines()
        if not thread.startswith("ringprof"):
            found[tuple(filter(None, map(name_of, reversed(frames))))] += 1
    return found
