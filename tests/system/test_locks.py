"""Kinds of wait, holders and deadlocks with each C library, and with Rust.

TEST_SYSROOTS may name the roots of other releases of glibc, with colons between."""
import os
import re
import shutil
import unittest
from pathlib import Path

from harness import SOURCE, needs_namespaces, unsanitized, wait_for
from stacks import Sampling

SYSROOTS = [Path(root) for root in os.environ.get("TEST_SYSROOTS", "").split(":") if root]
# By thread: the kind, and the holder with glibc and with musl.
WAITS = {
    **dict.fromkeys(["mutex", "timed mutex"], ("mutex", "main", None)),
    **dict.fromkeys(["recursive", "checking", "robust", "inheriting"], ("mutex", "main", "main")),
    "shared": ("mutex", None, None),
    **dict.fromkeys(["read on write", "write on write", "timed write"], ("rwlock", "main", None)),
    **dict.fromkeys(["write on read", "write on reads"], ("rwlock", None, None)),
    **dict.fromkeys(["condition", "timed condition", "used condition", "semaphore",
                     "timed semaphore", "own semaphore", "own condition"],
                    ("condition", None, None)),
    **dict.fromkeys(["barrier", "bare 0", "bare 2"], ("other", None, None)),
    "join": ("join", "joined", "joined"), "join main": ("join", "main", "main"),
    "joined": ("sleep", None, None), "main": ("io", None, None)}


class Looking(Sampling):
    def look(self, *command, threads):
        """Gives each thread's kind and holder, and the deadlocks, all by name."""
        host = self.start(command).ready()
        self.pid = host.pid
        if command[0] == "unshare":
            self.pid = int(Path(f"/proc/{host.pid}/task/{host.pid}/children").read_text())
        await_rest(self.pid, threads)
        reply = self.json("now", self.pid, "--stacks")
        names = {None: None, **{thread["tid"]: thread["name"] for thread in reply["threads"]}}
        return ({thread["name"]: (thread["wait"]["kind"], names[thread["wait"]["holder_tid"]])
                 for thread in reply["threads"]},
                [[names[tid] for tid in ring] for ring in reply["deadlocks"]])

    def text(self):
        return re.sub(r" \(tid \d+\)", "", self.cli("now", self.pid, "--stacks").stdout)


def await_rest(pid, count):
    """Until there are so many threads, and all have slept through a reading of them all."""
    def read():
        return [re.findall(r"State:\t(.)|ctxt_switches:\t(\d+)", (task / "status").read_text())
                for task in Path(f"/proc/{pid}/task").iterdir()]

    wait_for(lambda: len(all_ := read()) == count and all(one[0][0] == "S" for one in all_)
             and all_ == read())


class WithLibc:
    is_musl = False

    def setUp(self):
        super().setUp()
        self.shell(*self.compiler, "-O2", "-D_GNU_SOURCE", "-pthread",
                   SOURCE / "tests/hosts/locks.c", "-o", "locks")

    def assert_kinds(self, *prefix):
        self.assertEqual(self.look(*prefix, "./locks", "kinds", threads=len(WAITS)), (
            {name: (wait[0], wait[1 + self.is_musl]) for name, wait in WAITS.items()}, []))

    def test_each_wait_has_its_kind_and_no_false_holder(self):
        self.assert_kinds()

    @needs_namespaces
    def test_small_ids_are_not_mistaken_for_counts(self):
        container = ["unshare", "-pf", "--kill-child"]
        self.assert_kinds(*container)
        waits, deadlocks = self.look(*container, "./locks", "reader", threads=3)
        self.assertEqual((waits["one"], waits["two"], deadlocks),
                         (("mutex", "two"), ("rwlock", None), []))

    def test_deadlocks_through_mutexes_and_joins_are_named(self):
        for how, kind in (("plain", "mutex"), ("robust", "mutex"), ("join", "join")):
            waits, deadlocks = self.look("./locks", how, threads=3)
            self.assertEqual((waits["one"], waits["two"], deadlocks),
                             ((kind, "two"), ("mutex", "one"), [["one", "two"]]), how)
        self.assertIn("Deadlock:\n  one waits for two to end\n"
                      "  two waits for a mutex that one holds\n", self.text())

    def test_a_deadlock_that_the_kernel_has_refused_is_named_with_no_false_link(self):
        waits, (ring,) = self.look("./locks", "inherit", threads=3)
        first, last = ring
        self.assertEqual((sorted(ring), waits[first], waits[last]), (
            ["one", "two"], ("mutex", last), ("mutex", first if self.is_musl else None)))
        self.assertRegex(self.text(), r"Deadlock:\n(  (one|two) waits for .*mutex.*\n){2}")
        waits, (ring,) = self.look("./locks", "own", threads=3)
        self.assertEqual((waits["one"], ring[-1]),
                         (("mutex", "one" if self.is_musl else None), "one"))


@unsanitized
class Glibc(WithLibc, Looking):
    compiler = ["gcc"]


@unsanitized
@unittest.skipUnless(shutil.which("musl-gcc"), "needs musl-gcc")
class Musl(WithLibc, Looking):
    compiler, is_musl = ["musl-gcc", "-static"], True


for number, root in enumerate(SYSROOTS):
    globals()[f"OtherGlibc{number}"] = type(f"OtherGlibc{number}", (Glibc,), {"compiler": [
        "gcc", f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64",
        f"-Wl,--dynamic-linker={root}/lib64/ld-linux-x86-64.so.2",
        f"-Wl,--disable-new-dtags,-rpath,{root}/lib64"]})


@unsanitized
@unittest.skipUnless(shutil.which("rustc"), "needs rustc")
class Rust(Looking):
    def test_its_locks_have_their_kinds_and_no_holder(self):
        self.shell("rustc", "--edition", 2021, "-O", SOURCE / "tests/hosts/locks.rs", "-o", "rust")
        kinds = {"mutex": "mutex", "read": "rwlock", "write": "rwlock", "condition": "condition",
                 "park": "other", "rust": "io"}
        self.assertEqual(self.look("./rust", threads=6),
                         ({name: (kind, None) for name, kind in kinds.items()}, []))
        self.shell("strip", "rust", "-o", "stripped")
        waits, _ = self.look("./stripped", threads=6)
        self.assertEqual(set(waits.values()), {("other", None), ("io", None)})
