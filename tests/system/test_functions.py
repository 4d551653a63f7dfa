"""Whole programs, through the compilers' hooks."""
import shutil
import unittest

from harness import BUILD, SOURCE, Case, calls_of, unsanitized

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
            "enter": 100, "enter@berry.so": 100, "apple": 100, "berry": 100})
        leaves = ["tail_caller()/leaf()/inlined()", "recurse(int)/recurse(int)/recurse(int)",
                  "catcher()/passes_through()/deep::thrower(int)", "catcher()/after_catch()",
                  "lander()/jumped_over()/jumper()", "lander()/leaf()/inlined()", "enter/apple",
                  "enter@berry.so/berry"]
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
