"""Builds with the flags of ringprof-gcc, and that switching their sites does no harm."""
import os
import re
import shutil
import unittest
from pathlib import Path

from harness import SOURCE, calls_of, unsanitized, wait_for
from switching import Switching

SWITCHES = int(os.environ.get("TEST_SWITCHES", 200))
CALLS = {"handle": 100, "handle/item_get": 200, "handle/item_put": 100}


@unsanitized
class Builds(Switching):
    def check(self, program="./server"):
        server = self.start([program], functions="handle,item_*", output=self.output)
        self.order(server.ready(), "s").ready().finish()
        calls = {re.sub(r"\.[\w.]+", "", path): n for path, n in calls_of(self.paths()).items()}
        self.assertEqual(calls, CALLS)
        self.assertEqual(list(self.folder.rglob("gmon.out")), [])

    def test_in_one_command(self):
        for flags in ("-O0 -g", "-pipe", "-no-pie -fno-pie", "-fPIC -Os", "-flto", "-flto -pipe",
                      "-fcf-protection", "-fuse-ld=mold", "-masm=intel", "-static -w",
                      "-save-temps", "-no-integrated-cpp", "-fpatchable-function-entry=5",
                      "-ffunction-sections -Wl,--gc-sections", "-fno-plt", "-fno-plt -masm=intel",
                      "-fuse-ld=lld -ffunction-sections -Wl,--gc-sections"):
            with self.subTest(flags):
                result = self.try_build("gcc", "switchable.c", *flags.split())
                self.assertEqual(result.returncode, 0, result.stderr)
                self.check()

    def test_in_two_and_with_hand_written_assembly(self):
        (self.folder / "own.S").write_text(
            '.macro call\n.endm\ncall\n.section .note.GNU-stack, ""\n')
        for flags in ([], ["-flto"]):
            self.shell("gcc", "-O2", *flags, *self.cflags, "-c", "own.S",
                       SOURCE / "tests/hosts/switchable.c")
            self.shell("gcc", "-O2", *flags, "switchable.o", "own.o", *self.libs, "-o", "server")
            self.check()

    def test_a_precompiled_header_is_used(self):
        (self.folder / "all.h").write_text("#include <vector>\n")
        (self.folder / "own.cpp").write_text('#include "all.h"\n')
        self.shell("g++", *self.cflags, "-c", "-x", "c++-header", "all.h")
        self.assertIn("! all.h.gch", self.try_build("g++", self.folder / "own.cpp", "-H", "-c",
                                                    "-O0").stderr.replace(f"{self.folder}/", ""))

    def test_with_cmake(self):
        (self.folder / "CMakeLists.txt").write_text(f"""
            cmake_minimum_required(VERSION 3.16)
            project(outside C)
            find_package(ringprof REQUIRED)
            add_executable(server "{SOURCE}/tests/hosts/switchable.c")
            target_link_libraries(server ringprof::gcc)""")
        self.shell("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={self.folder}/prefix",
                   "-DCMAKE_C_COMPILER=gcc", "-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON")
        self.shell("cmake", "--build", "build")
        self.check("build/server")

    def test_a_library_keeps_its_marks_for_cet_and_has_no_text_relocations(self):
        library = self.build("summing.c", "-shared", "-fPIC", "-fcf-protection", "-nostartfiles")
        facts = self.shell("readelf", "-nd", library)
        self.assertIn("IBT, SHSTK", facts)
        self.assertNotIn("TEXTREL", facts)

    def test_another_architecture_is_told_what_to_use(self):
        self.assertRegex(self.try_build("gcc", "summing.c", "-m32").stderr,
                         "is for x86-64.*-finstrument-functions")

    @unittest.skipUnless(shutil.which("clang"), "needs clang")
    def test_and_so_is_clang(self):
        result = self.try_build("clang", "summing.c")
        self.assertRegex(result.stderr, "error: .*With-clang-use-ringprof-xray")


@unsanitized
class Libraries(Switching):
    def setUp(self):
        super().setUp()
        self.plugin = self.build("summing.c", "-shared", "-fPIC", "-DRINGPROF_LOOKALIKE",
                                 name="plugin.so")

    def build_text(self, text):
        (self.folder / "own.c").write_text(text)
        self.assertEqual(self.try_build("gcc", self.folder / "own.c").returncode, 0)

    def test_the_setting_reaches_each_load_of_a_plugin(self):
        self.run_host(50, self.plugin, program="loader", functions="plugin_[sa]*", budget="exact")
        self.assertEqual(calls_of(self.paths()),
                         {"plugin_sum": 1000, "plugin_sum/plugin_add": 3000})

    def test_an_exit_from_a_signal_handler_during_a_load_does_not_hang(self):
        other = shutil.copy(self.plugin, self.folder / "other.so")
        self.build_text("""#include <dlfcn.h>
            #include <signal.h>
            #include <stdlib.h>
            #include <unistd.h>
            static void leave(int number) { exit(number != SIGALRM); }
            int main(int count, char **paths) {
                signal(SIGALRM, leave);
                dlopen(paths[1], RTLD_NOW);
                for (ualarm(20000, 0);;) dlclose(dlopen(paths[2], RTLD_NOW));
            }""")
        servers = []
        for _ in range(60):  # each may wait a second for a lock that it holds itself
            servers.append(self.start(["./server", self.plugin, other], functions="plugin_*"))
            wait_for(lambda: sum(each.popen.poll() is None for each in servers) < 30)
        for server in servers:
            server.finish()

    def test_data_that_shares_its_pages_with_code_stays_writable(self):
        self.build_text('''__asm__(".section .both, \\"awx\\"; nop; .text");
            volatile int data = 1;
            int main(void) { return --data; }''')
        self.start(["./server"], functions="main", output=self.output).finish()
        self.assertEqual(calls_of(self.paths()), {"main": 1})

    def test_only_the_first_bytes_of_sites_change_and_the_code_ends_up_read_only(self):
        def code():
            (start, end), = re.findall(r"(\w+)-(\w+) r-xp .*/plugin.so",
                                       Path(f"/proc/{host.pid}/maps").read_text())
            with open(f"/proc/{host.pid}/mem", "rb", 0) as memory:
                return os.pread(memory.fileno(), int(end, 16) - int(start, 16), int(start, 16))

        self.daemon()
        host = self.host(1, self.plugin, program="loader").ready()
        self.await_state(host.pid)
        before = code()
        self.assertEqual(self.json("enable", host.pid, "plugin_*")["processes"][0]["matched"], 3)
        listed = re.search(r"ringprof_sites0 +(\w+)", self.shell("objdump", "-h", self.plugin))
        self.assertEqual([pair for pair in zip(before, code()) if pair[0] != pair[1]],
                         [(0xa9, 0xe8)] * (int(listed[1], 16) // 4))
        self.cli("disable", host.pid, "*")
        self.assertEqual(code(), before)

    def test_switches_under_threads_that_throw_jump_fork_and_load_change_no_result(self):
        self.daemon()
        host = self.start([self.build("restless.cpp", "-pthread"), self.plugin], fork="off",
                          functions="work::fib*").ready()
        self.await_state(host.pid)
        self.assertEqual(self.scopes(host.pid).keys(), {"work::fibonacci(long)"})
        connection = self.connect()
        for turn in range(SWITCHES):
            reply = connection.ask("disable" if turn % 2 else "enable", host.pid,
                                   pattern="*" if turn % 6 < 4 else "work::*")
            self.assertNotIn("error", reply)
        self.assertLessEqual({"work::throws(long)", "work::Both::right(double, long)"},
                             self.scopes(host.pid).keys())
        self.assertEqual(host.finish(), ["0", "wrong"])
