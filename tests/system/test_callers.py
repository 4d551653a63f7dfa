"""Callers that .eh_frame does not simply tell are right, or else absent."""
import re
import subprocess

from harness import BUILD, HOSTS, needs_namespaces, unsanitized, wait_for
from stacks import TIMERS, Sampling, functions_of, stacks_of, x86_only

POINTERS = "-fno-omit-frame-pointer"
ONLY_DEBUG_FRAME = ("-g", "-fno-asynchronous-unwind-tables")


class Callers(Sampling):
    def build(self, *flags):
        self.compile(*flags, source="callers.c", name="callers")

    def dump(self, what, function):
        """The thread that waits in that function: whether it is cut short, and its own calls."""
        host = self.start(["./callers", what, "waits"]).ready()
        own = set(re.findall(r" [tT] (\w+)", self.shell("nm", "callers")))

        def find():
            return [thread for thread in self.json("now", host.pid, "--stacks")["threads"]
                    if function in functions_of(thread)
                    and (thread["wait"] or {}).get("syscall") == "read"]
        (thread,) = wait_for(find)
        host.finish()
        return thread["cut_short"], [name for name in functions_of(thread) if name in own]

    def check(self, what, *calls, ways=None):
        for prefix in ways or self.ways():
            self.sample("./callers", what, prefix=prefix)
            self.assert_stacks(*calls)


@x86_only
@unsanitized
class Blocked(Callers):
    """In each, `earlier` has left a frame that leads on to the start of the thread."""

    def test_a_frame_of_known_size_has_its_caller_also_after_a_computed_call(self):
        for flags in ([POINTERS], ["-O0"], [POINTERS, "-fstack-clash-protection"]):
            self.build(*flags)
            for name in ("fixed", "aligned"):
                calls = ["_start", "main", "turn", f"to_{name}", "dispatch", name]
                self.assertEqual(self.dump(f"to_{name}", name), (False, calls))

    def test_one_of_varying_size_has_it_after_a_call_that_leads_there(self):
        self.build(POINTERS)
        for caller in ("direct", "tail_call"):
            self.assertEqual(self.dump(caller, "varying"),
                             (False, ["_start", "main", caller, "varying"]))
        self.assertEqual(self.dump("threaded", "worker"), (False, ["worker"]))

    def test_and_is_cut_short_where_a_stale_caller_would_do_as_well(self):
        self.build(POINTERS)
        self.assertEqual(self.dump("to_varying", "varying"), (True, ["varying"]))
        # The computed call may have led straight there, over stale frames of the direct one.
        self.assertEqual(self.dump("direct_below_computed", "varying"), (True, ["varying"]))


@x86_only
@unsanitized
class Found(Callers):
    def test_through_the_red_zone(self):
        self.build()
        self.check("red_zone", "main", "turn", "red_zone", "hidden")
        self.assertNotIn("earlier", {name for stack in self.stacks() if "hidden" in stack
                                     for name in stack})

    def stacks(self):
        return stacks_of(self.json("hits", self.output, "--stacks"))

    def test_through_assembly_without_a_table_which_is_one_row_when_stripped(self):
        self.build(POINTERS)
        self.check("assembly", "main", "turn", "assembly", "untabled")
        start = int(re.search(r"(\w+) t untabled", self.shell("nm", "callers"))[1], 16)
        self.shell("strip", "callers")
        self.sample("./callers", "assembly")
        hits = self.hits()
        self.assertGreater(hits.get(f"callers+{start:#x}", 0), 0.8 * sum(hits.values()), hits)

    def test_by_debug_frame(self):
        """`turn` never returns, so its code does not tell its frame."""
        self.build(*ONLY_DEBUG_FRAME)
        self.check("session", "main", "turn", "session", "leaf")
        self.assertEqual(self.dump("session", "leaf"),
                         (False, ["_start", "main", "turn", "session", "leaf"]))

    @needs_namespaces
    def test_by_that_of_a_debug_file(self):
        self.build(*ONLY_DEBUG_FRAME)
        build_id = re.search(r"Build ID: (\w+)", self.shell("readelf", "-n", "callers"))[1]
        folder = self.folder / "lib/debug/.build-id" / build_id[:2]
        folder.mkdir(parents=True)
        self.shell("objcopy", "--only-keep-debug", "callers", folder / f"{build_id[2:]}.debug")
        self.shell("strip", "-g", "callers")
        installed = ["unshare", "-m", "sh", "-c",
                     'mount -t overlay -o lowerdir=lib:/usr/lib none /usr/lib && exec "$@"', "sh"]
        self.check("session", "main", "turn", "session", "leaf",
                   ways=[installed, installed + TIMERS])

    def test_across_an_alternate_signal_stack(self):
        """A perf event copies only the handler's stack, so it needs frame pointers."""
        calls = ["main", "turn", "alternate", "interrupted", "handler", "leaf"]
        self.build()
        self.check("alternate", *calls, ways=[TIMERS])
        self.assertEqual(self.dump("alternate", "leaf"), (False, ["_start", *calls]))
        self.build(POINTERS, "-O0")
        self.check("alternate", *calls)

    def test_a_fibers_stack_is_whole_and_ends_at_its_entry(self):
        for flags in ([], [POINTERS]):
            self.build(*flags)
            for what, first in (("fiber", []), ("own_fiber", ["switched"])):
                self.check(what, "session", "leaf")
                self.assertEqual({stack.index("session") for stack in self.stacks()
                                  if "session" in stack}, {1})
                self.assertEqual(self.dump(what, "leaf"), (False, [*first, "session", "leaf"]))


@x86_only
class Instructions(Sampling):
    def test_those_of_the_c_library_have_the_lengths_that_objdump_gives(self):
        libc = re.search(r"=> (\S+/libc\.so\S*)", self.shell("ldd", HOSTS / "unwound"))[1]
        listing = self.shell("objdump", "-d", "--insn-width=16", libc)
        # objdump joins fwait to the instruction after it.
        known = dict(re.findall(r":\t(?!9b)([0-9a-f ]+?) *\t(.*)", listing))
        found = subprocess.run([BUILD / "tests/unit/instruction_oracle"], input="\n".join(known),
                               text=True, capture_output=True, check=True).stdout.splitlines()
        self.assertGreater(len(known), 50000)
        for (code, text), line in zip(known.items(), found, strict=True):
            flow = re.match(r"(?:\S+ )*?(call|jmp|ret)\b", text)
            self.assertEqual(line, f"{len(code.split())} {flow[1] if flow else '-'}", text)
