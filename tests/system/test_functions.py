"""Whole programs: the compilers' hooks, and XRay's sleds."""
import platform
import shutil
import subprocess
import unittest
from pathlib import Path

from harness import BUILD, SOURCE, Case, calls_of, scopes_of, unsanitized, wait_for

PLUGIN = """static volatile int sink;
static __attribute__((noinline)) void %s(void) { sink = 1; }
void enter(void) { %s(); sink = 2; }"""


@unsanitized
class Hooks(Case):
    def check(self, compiler, optimisation, is_linked):
        flags = [optimisation, "-finstrument-functions"]
        for name in ("apple", "berry"):
            (self.folder / "plugin.c").write_text(PLUGIN % (name, name))
            self.start(["gcc", *flags, "-shared", "-fPIC", "plugin.c", "-o", f"{name}.so"]).finish()
        library = [BUILD / "lib/libringprof.a", "-pthread"] if is_linked else []
        self.start([compiler, *flags, SOURCE / "tests/hosts/whole.cpp", *library, "-ldl"]).finish()
        self.cli("run", "-o", self.output, "./a.out", "./apple.so", "./berry.so", budget="exact")

        self.assertEqual(calls_of(self.scopes()), {
            "main": 1, "tail_caller()": 100, "leaf()": 200, "inlined()": 200, "recurse(int)": 300,
            "catcher()": 100, "passes_through()": 300, "deep::thrower(int)": 300,
            "after_catch()": 300, "lander()": 100, "jumped_over()": 100, "jumper()": 100,
            "enter": 200, "apple": 100, "berry": 100})
        leaves = ["tail_caller()/leaf()/inlined()", "recurse(int)/recurse(int)/recurse(int)",
                  "catcher()/passes_through()/deep::thrower(int)", "catcher()/after_catch()",
                  "lander()/jumped_over()/jumper()", "lander()/leaf()/inlined()", "enter/apple",
                  "enter/berry"]
        self.assertEqual({path for path in self.paths() if not path.startswith("(untimed)")},
                         {"/".join(["main", *leaf.split("/")[:depth]])
                          for leaf in leaves for depth in range(4)})
        self.assertEqual((self.scopes()["main"]["kind"], self.warnings()), ("function", []))
        self.assert_adds_up(self.json("tree", self.output))

    def test_frames_that_change_size_at_the_top_of_a_stack(self):
        for compiler in filter(shutil.which, ("gcc", "clang")):
            for flags in (["-O0"], ["-O2"], ["-O2", "-fno-omit-frame-pointer"]):
                with self.subTest(compiler=compiler, flags=flags):
                    self.shell(compiler, *flags, "-finstrument-functions",
                               SOURCE / "tests/hosts/frames.c")
                    text = self.cli("run", "-o", self.output, "./a.out", budget="exact").stdout
                    self.assertEqual(text.split()[0], "12")
                    self.assertEqual({path: node["calls"] for path, node in self.paths().items()
                                      if path.endswith("first")},
                                     {"main/work/with_buffer/first": 6,
                                      "main/work/aligned/first": 6})

    def test_gcc(self):
        for optimisation, is_linked in (("-O0", False), ("-O2", False), ("-O2", True)):
            self.check("g++", optimisation, is_linked)

    @unittest.skipUnless(shutil.which("clang++"), "needs clang")
    def test_clang(self):
        for optimisation, is_linked in (("-O0", True), ("-O2", False)):
            self.check("clang++", optimisation, is_linked)


@unsanitized
@unittest.skipUnless(shutil.which("clang") and platform.machine() == "x86_64", "needs clang")
class Sleds(Case):
    def setUp(self):
        super().setUp()
        self.start(["cmake", "--install", BUILD, "--prefix", "prefix"]).finish()
        self.flags = self.start(["pkg-config", "--cflags", "--libs", "ringprof-xray"],
                                PKG_CONFIG_PATH=next(self.folder.rglob("pkgconfig"))).finish()
        result = subprocess.run(["clang", "-O2", SOURCE / "tests/hosts/switchable.c", *self.flags,
                                 "-o", self.folder / "server"], capture_output=True, text=True)
        if "libclang_rt.xray" in result.stderr and "No such file" in result.stderr:
            self.skipTest("needs clang's XRay runtime")
        self.assertEqual(result.returncode, 0, result.stderr)
        self.daemon()

    def order(self, server, letter):
        server.popen.stdin.write(letter.encode() + b"\n")
        return server

    def test_functions_are_switched_on_and_off_by_name(self):
        server = self.order(self.start(["./server"]).ready(), "s").ready()
        self.assertEqual(self.scopes("server"), {})
        self.assertEqual(self.json("enable", "server", "item_*")["processes"][0]["matched"], 3)
        self.order(server, "s").ready()
        self.assertEqual(calls_of(self.paths("server")), {"item_get": 200, "item_put": 100})
        self.cli("enable", "server", "handle")
        self.cli("disable", "server", "item_g?t")
        self.order(server, "s").ready()
        self.assertEqual(calls_of(self.paths("server")),
                         {"item_get": 200, "item_put": 100, "handle": 100, "handle/item_put": 100})
        self.assertIn("no scope matches", self.cli("enable", "server", "nix_*", status=1).stderr)
        self.assertEqual(self.facts("server")["functions_on"], 3)

    def test_a_function_that_is_switched_off_while_open_does_not_stay_open(self):
        server = self.start(["./server"]).ready()
        self.cli("enable", "server", "item_*")
        self.order(server, "w").ready()
        self.assertEqual(self.scopes("server")["item_wait"]["open"], 1)
        self.cli("disable", "server", "item_wait")
        self.order(server.go().ready(), "s").ready()
        self.assertEqual(self.ask("now")["threads"][0]["open"], [])
        self.assertEqual(self.paths("server")["item_get"]["calls"], 200)
        self.assertEqual(self.scopes("server")["item_wait"]["calls"], 1)

    def test_hot_functions_take_turns_and_return(self):
        server = self.start(["./server"]).ready()
        self.cli("enable", "server", "*")
        self.order(server, "h")

        def hot():
            return scopes_of(self.ask("report"))["item_get"]

        wait_for(lambda: self.facts("server")["functions_resting"])
        calls = hot()["calls"]
        wait_for(lambda: hot()["calls"] > calls)
        self.assertTrue(hot()["partial"])
        wait_for(lambda: hot().get("calls_error") and hot()["untimed"] > 0.9 * hot()["calls"])
        self.assertIn("item_get (partial)", self.cli("report").stdout)
        self.assertEqual(self.warnings("server"), [])
        server.go().ready().ready()
        wait_for(lambda: not self.facts("server")["functions_resting"])
        calls = hot()["calls"]
        self.order(server, "s").ready()
        self.assertEqual(hot()["calls"], calls + 200)

    def resting_server(self):
        server = self.start(["./server"]).ready()
        self.cli("enable", "server", "*")
        self.order(server, "h")
        wait_for(lambda: self.facts("server")["functions_resting"])
        return server

    def test_a_child_marks_the_functions_that_were_resting_at_its_fork(self):
        server = self.order(self.resting_server(), "f").ready().ready()
        self.order(server, "h")
        (child,) = wait_for(lambda: [process["pid"] for process in self.ask("ps")["processes"]
                                     if process["pid"] != server.pid])
        hot = wait_for(lambda: scopes_of(self.ask("report", child)).get("item_get"))
        self.assertTrue(hot["partial"])

    def test_a_stop_during_a_turn_unpatches_the_resting_functions(self):
        server = self.order(self.resting_server(), "t").ready()
        self.assertEqual(server.line(), "unpatched")

    def test_where_patching_is_forbidden_enable_says_so(self):
        server = self.start(["./server", "forbid"])
        if server.line() != "ready":
            self.skipTest("needs Linux 6.3")
        self.assertIn("forbids", self.cli("enable", "server", "*", status=1).stderr)
        self.order(server, "s").ready()
        self.assertEqual((self.scopes("server"), server.stderr()), ({}, ""))

    def test_a_filter_that_kills_for_patching_makes_enable_fail(self):
        server = self.start([self.hosts / "forbid", "writable_code", "./server"])
        self.assertIn("forbids", self.cli("enable", server.ready().pid, "*", status=1).stderr)
        self.order(server, "s").ready()

    def test_every_register_comes_through(self):
        features = Path("/proc/cpuinfo").read_text().split()
        for width, feature in ((16, "sse2"), (32, "avx2"), (64, "avx512f")):
            if feature not in features:
                continue
            self.shell("clang", "-O2", f"-m{feature}", f"-DWIDTH={width}", "-Wl,--build-id",
                       SOURCE / "tests/hosts/wide.c", *self.flags, "-pthread", "-o", "wide")
            for budget in ("exact", "1%"):
                with self.subTest(width=width, budget=budget):
                    # Some of libc's routines for AVX-512 happen to leave the arguments alone.
                    host = self.start(["./wide"], budget=budget,
                                      GLIBC_TUNABLES="glibc.cpu.hwcaps=-AVX512VL").ready()
                    self.cli("enable", host.pid, "*")
                    self.assertEqual({host.go().line() for _ in range(10)}, {"0 wrong"})
                    self.assertLessEqual({"sum", "by_tail_call", "in_x87", "in_two"},
                                         set(self.scopes(host.pid)))


@unsanitized
class FakeSleds(Case):
    def test_a_patch_that_fails_is_not_recorded_and_foreign_ids_are_ignored(self):
        self.daemon()
        host = self.host(program="fake_xray").ready()
        self.assertIn("could not patch", self.cli("enable", host.pid, "*", status=1).stderr)
        self.assertEqual(self.facts(host.pid)["functions_on"], 2)
        host.go().ready().finish()
