"""What the flags of ringprof-gcc add to a build grows no faster than the code."""
import re
import shutil
import unittest
from collections import Counter

from harness import calls_of, unsanitized
from switching import Switching


def functions(count, prefix=""):
    return "volatile int sum;\n" + "".join(
        f"{prefix} void f{i}(void) {{ sum += {i}; }}\n" for i in range(count))


def caller(name, numbers):
    return f"int {name}(void) {{ {''.join(f'f{i}();' for i in numbers)} return 0; }}\n"


@unsanitized
class Growth(Switching):
    def compile_text(self, name, text, *flags):
        (self.folder / name).write_text(text)
        self.shell("gcc", "-c", name, *flags, *self.cflags)

    def parts(self, name):
        return Counter(re.findall(r" (ringprof_sites\d+) ", self.shell("readelf", "-SW", name)))

    def called(self, pattern):
        self.start(["./server"], functions=pattern, output=self.output).finish()
        return calls_of(self.scopes())

    def test_one_section_of_code_adds_one_of_sites(self):
        self.compile_text("many.c", functions(1000))
        self.assertEqual(self.parts("many.o"), {"ringprof_sites0": 1})

    @unittest.skipUnless(shutil.which("valgrind"), "needs valgrind")
    def test_four_times_the_functions_take_four_times_the_assemblers_instructions(self):
        def instructions(count):
            self.compile_text("many.c", functions(count) + caller("main", range(count)),
                              "-ffunction-sections", "-save-temps")
            self.shell("valgrind", "--tool=cachegrind", "--cache-sim=no",
                       "--cachegrind-out-file=counts", "as",
                       next(self.folder.rglob("ringprof-gcc.s")), "many.s")
            return int(re.search(r"summary: (\d+)", (self.folder / "counts").read_text())[1])

        self.assertLess(instructions(2048) / instructions(512), 4.3)

    def test_functions_in_every_list_are_found_and_unused_ones_are_dropped(self):
        used = [0, 255, 256, 1099]  # none in two of the lists
        self.compile_text("many.c", functions(1100) + caller("main", used), "-ffunction-sections")
        self.assertEqual(max(self.parts("many.o").values()), 256)
        for linker, *options in (["bfd", "-Wl,-z,start-stop-gc"], ["lld"], ["mold"]):
            with self.subTest(linker):
                self.shell("gcc", f"-fuse-ld={linker}", "-Wl,--gc-sections", *options, "many.o",
                           *self.libs, "-o", "server")
                self.assertEqual(self.called("f*"), {f"f{i}": 1 for i in used})
                if linker != "mold":
                    self.assertNotIn(" f700\n", self.shell("nm", "server"))

    def test_an_inline_function_of_two_files_is_listed_once(self):
        inlines = functions(600, "inline").replace("volatile", "inline volatile")
        self.compile_text("one.cpp", inlines + caller("other", range(300)))
        self.compile_text("two.cpp", inlines + caller("main", range(600)))
        for linker in ("bfd", "gold", "lld", "mold"):
            with self.subTest(linker):
                self.shell("g++", f"-fuse-ld={linker}", "one.o", "two.o", *self.libs,
                           "-o", "server")
                self.assertEqual(self.called("*f?*"), {f"f{i}()": 1 for i in range(600)})
