"""No two functions share a name, and what has no name or line is told why, and what would help."""
import json
import os
import platform
import re
import shutil
import signal
import unittest
from pathlib import Path

from harness import BUILD, as_user, needs_namespaces, needs_root, unsanitized, wait_for
from stacks import PARANOID, Sampling, samples_of, stacks_of, x86_only

LIBRARY = [BUILD / "lib/libringprof.a", "-Wl,--undefined=ringprof_start"]
APART = "__attribute__((noinline))"
SPIN = '{ while (n--) __asm__ __volatile__(""); }'


def main_of(body):
    """Runs that for 0.15 s of CPU time; or with an argument, for ever."""
    return f"""
        #include <stdio.h>
        #include <time.h>
        int main(int count, char **words) {{
            if (count > 1)
                puts("ready"), fflush(stdout);
            while (count > 1 || clock() < CLOCKS_PER_SEC * 0.15) {{ {body} }}
        }}"""


class Programs(Sampling):
    def write(self, **sources):
        """`keys_c` is keys.c."""
        for name, text in sources.items():
            (self.folder / ".".join(name.rsplit("_", 1))).write_text(text + "\n")

    def build(self, command):
        self.shell(*command.split(), "-O2")

    def top(self, *options):
        return self.json("hits", self.output, *options)["hits"][0]

    def notes(self, *options):
        """What `hits` says under its table."""
        return self.cli("hits", self.output, "-n", 1, *options).stdout.split("\n\n")[-1]

    def assert_three_to_one(self, samples, first, second):
        self.assertAlmostEqual(samples[first] / (samples[first] + samples[second]), 0.75,
                               delta=0.2, msg=samples)


@unsanitized
class Namesakes(Programs):
    def setUp(self):
        super().setUp()
        self.write(**{f"{name}_c": f"""
            static {APART} void compare(long n) {SPIN}
            void sort_{name}(long n) {{ compare(n); __asm__ __volatile__(""); }}"""
                      for name in ("keys", "paths")},
                   main_c="void sort_keys(long), sort_paths(long);" +
                   main_of("sort_keys(300000); sort_paths(100000);"))

    def libraries(self, flags=""):
        for name in ("keys", "paths"):
            self.build(f"gcc -g -shared -fPIC {flags} {name}.c -o lib{name}.so")
        self.build("gcc main.c -L. -lkeys -lpaths -Wl,-rpath,$ORIGIN -o app")

    def timed(self):
        self.cli("run", "--preload", "-o", self.output, "--", "./app", budget="exact")
        return {name: row["calls"] for name, row in self.scopes().items() if "compare" in name}

    def test_static_functions_have_their_files_names(self):
        for linker in ("bfd", "gold", "lld", "mold"):
            self.build(f"gcc -fuse-ld={linker} keys.c paths.c main.c -o app")
            self.assert_three_to_one(samples_of(self.sample("./app")),
                                     "compare@keys.c", "compare@paths.c")
        self.assertEqual(set(self.hits(None, "--function", "compare")),
                         {"compare@keys.c", "compare@paths.c"})
        self.assertEqual(set(self.hits(None, "--function", "compare@keys.c")), {"compare@keys.c"})

    def test_and_numbers_where_the_files_have_one_name_too(self):
        for name in ("keys", "paths"):
            (self.folder / name).mkdir()
            (self.folder / f"{name}.c").rename(self.folder / name / "sort.c")
        self.build("gcc keys/sort.c paths/sort.c main.c -o app")
        self.assert_three_to_one(samples_of(self.sample("./app")),
                                 "compare@sort.c#1", "compare@sort.c#2")

    def test_those_of_two_modules_are_apart_in_trees_exports_and_diffs(self):
        self.libraries()
        rows = self.sample("./app")["hits"]
        self.assert_three_to_one({row["module"]: row["samples"] for row in rows
                                  if row["name"] == "compare"}, "libkeys.so", "libpaths.so")
        names = {"compare@libkeys.so", "compare@libpaths.so"}
        stacks = stacks_of(self.json("hits", self.output, "--stacks"))
        self.assertLessEqual(names, {stack[-1] for stack in stacks})
        self.assertLessEqual(names, {row["function"] for row in
                                     self.json("hits", self.output, "--by=line")["hits"]})
        self.cli("export", self.output, "--samples", "-o", "out.folded")
        self.assertLessEqual(names, set(re.findall(r"compare\S*",
                                                   (self.folder / "out.folded").read_text())))
        self.output.rename(self.folder / "both.ringprof")
        self.write(main_c="void sort_keys(long);" + main_of("sort_keys(300000);"))
        self.libraries()
        self.sample("./app")
        changes = self.cli("diff", "both.ringprof", self.output, "--samples", "--json").stdout
        self.assertEqual(set(re.findall(r'"(compare[^"]*)"', changes)), names)

    def test_timed_functions_are_apart_too(self):
        self.build("gcc -finstrument-functions keys.c paths.c main.c -o app")
        calls = self.timed()
        self.assertEqual(calls, dict.fromkeys(("compare@keys.c", "compare@paths.c"),
                                              self.scopes()["sort_keys"]["calls"]))
        self.libraries("-finstrument-functions")
        calls = self.timed()
        self.assertEqual(calls, dict.fromkeys(("compare", "compare@libpaths.so"),
                                              self.scopes()["sort_keys"]["calls"]))

    @unittest.skipUnless(platform.machine() == "x86_64", "needs x86-64")
    def test_a_pattern_switches_on_one_of_a_name_or_all(self):
        self.shell("cmake", "--install", BUILD, "--prefix", "prefix")
        flags = self.shell("pkg-config", "--cflags", "--libs", "ringprof-gcc",
                           PKG_CONFIG_PATH=next(self.folder.rglob("pkgconfig")))
        self.build(f"gcc keys.c paths.c main.c {flags} -o app")
        self.daemon()
        host = self.start(["./app", "on"]).ready()
        self.await_state(host.pid)
        for pattern, names in (("compare@keys.c", {"compare@keys.c"}),
                               ("compare", {"compare@keys.c", "compare@paths.c"})):
            self.cli("enable", host.pid, pattern)
            wait_for(lambda: names <= set(self.scopes(host.pid)))
            self.assertEqual({name for name in self.scopes(host.pid) if "compare" in name}, names)

    def test_long_names_are_demangled_and_keep_both_ends_and_a_checksum(self):
        self.write(main_cpp=f"""
            #include <utility>
            template <int> struct stage_of_a_long_pipeline {{}};
            template <class...> struct chain {{ {APART} static void run(long n) {SPIN} }};
            template <int odd, int... i>
            chain<stage_of_a_long_pipeline<i == 100 ? odd : i>...>
            make(std::integer_sequence<int, i...>);
            template <int odd>
            using long_chain = decltype(make<odd>(std::make_integer_sequence<int, 200>()));
            """ + main_of("long_chain<777>::run(300000); long_chain<888>::run(100000);"))
        self.build("g++ -fno-ipa-icf -fno-ipa-cp main.cpp -o app")
        hits = samples_of(self.sample("./app"))
        names = [name for name in hits if "chain" in name]
        self.assert_three_to_one(hits, *names)
        for name in names:
            self.assertRegex(name, r"^chain<.*\.\.\.[0-9a-f]{8}\.\.\..*<199> >::run\(long\)$")

    def test_folded_code_has_each_name_and_an_alias_has_one(self):
        self.write(main_c=f"""
            {APART} void serve(long n) {SPIN}
            {APART} void drop(long n) {SPIN}
            {APART} void work(long n) {{ while (n--) __asm__ __volatile__("nop"); }}
            void __work(long) __attribute__((alias("work")));
            void work64(long) __attribute__((alias("work")));
            void labour(long) __attribute__((weak, alias("work")));
            """ + main_of("serve(100000 * count); work(100000 * count); drop(count);"))
        # mold lists all that is not exported as static, weak aliases too.
        for linker in ("gold", "lld", "mold -rdynamic"):
            self.build(f"gcc -fno-ipa-icf -ffunction-sections -fuse-ld={linker} -Wl,--icf=all "
                       "main.c -o app")
            self.assertEqual(set(list(samples_of(self.sample("./app")))[:2]),
                             {"drop or serve", "work"}, linker)
        self.assertEqual(list(self.hits(None, "--function", "serve")), ["drop or serve"])


@unsanitized
@unittest.skipUnless(platform.machine() == "x86_64", "has machine code of x86-64")
class Assembly(Programs):
    @x86_only
    def test_functions_without_a_size_far_from_any_table(self):
        self.write(main_c="void spin(void); int main(void) { spin(); }", spin_s="""
            .text; .type before, @function; .type spin, @function; .globl spin
            before: .fill 200000, 1, 0xc3
            spin: mov $200000000, %ecx
            1: imul %eax, %eax; imul %edx, %edx; add %eax, %edx; dec %ecx; jnz 1b; ret
            .section .note.GNU-stack, "", @progbits""")
        self.shell("gcc", "main.c", "spin.s", "-o", "app")
        start = int(re.search(r"(\w+) T spin", self.shell("nm", "app"))[1], 16)
        for name in ("spin", f"app+{start:#x}"):
            hits = samples_of(self.sample("./app"))
            self.assertGreater(hits.get(name, 0), 0.8 * sum(hits.values()), hits)
            self.shell("strip", "app")


class Jits(Programs):
    def run_jit(self, program, lines):
        """`lines` is the format of its perf map, which takes the code's address."""
        self.write(main_c=r"""
            #include <stdio.h>
            #include <string.h>
            #include <sys/mman.h>
            #include <unistd.h>
            static void (*code)(long);
            static __attribute__((constructor)) void compile(void) {
                char path[64];
                code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
                memcpy(code, "\x48\xff\xcf\x75\xfb\xc3", 6);
                sprintf(path, "/tmp/perf-%d.map", getpid());
                if (*LINES)
                    dprintf(fileno(fopen(path, "w")), LINES, code);
            }""".replace("LINES", json.dumps(lines)) + main_of("code(100000);"))
        self.build(f"gcc main.c -o {program}")
        self.sample(f"./{program}")
        self.addCleanup(Path(f"/tmp/perf-{self.facts()['pid']}.map").unlink, missing_ok=True)

    def test_a_reused_address_has_each_name(self):
        self.run_jit("app", "%1$lx 6 first\n%1$lx 6 second\n")
        self.assertEqual(self.top()["name"], "second or first")
        self.assertIn("a perf map holds only names", self.notes("--by=line"))
        self.assertNotIn("debug", self.notes("--by=line"))

    def test_the_advice_is_for_the_runtime(self):
        for program, lines, words in (("java", "", "no names unless.*jcmd PID Compiler.perfmap"),
                                      ("java", "1 1 other\n", "is not in.*jcmd"),
                                      ("node", "", "--perf-basic-prof"),
                                      ("app", "", "perf-PID.map. Most runtimes")):
            self.run_jit(program, lines)
            self.assertRegex(self.notes(), words)
            self.assertNotIn("debug", self.notes() + self.notes("--by=line"))


@unsanitized
class Advice(Programs):
    def needs_perf(self):
        self.host("nothing", output=self.output, sample=99).finish()
        if self.facts()["sampler"] == "timers":
            self.skipTest("needs perf events")

    @unittest.skipUnless(shutil.which("go"), "needs Go")
    def test_a_stripped_go_program_has_its_names(self):
        self.needs_perf()
        self.write(main_go="""package main
            //go:noinline
            func work(x int) int { for i := 0; i < 100000000; i++ { x = x*31 + i }; return x }
            func main() { work(1) }""")
        self.shell("go", "build", "-ldflags=-s -w", "-o", "app", "main.go",
                   GOCACHE=self.folder / "cache", GOPATH=self.folder / "go")
        self.assertEqual(self.sample("./app")["hits"][0]["name"], "main.work")
        self.assertIn("without -ldflags=-s or -w", self.notes("--by=line"))
        app = self.folder / "app"
        app.write_bytes(app.read_bytes().replace(b".gopclntab\0", b".elsewhere\0"))
        self.sample("./app")
        self.assertIn("This Go program is stripped", self.notes())

    @needs_root
    @unittest.skipIf(PARANOID > 2, "an ordinary user may not attach")
    def test_a_replaced_library_is_named_from_memory(self):
        self.needs_perf()
        self.share_folder()
        self.folder.chmod(0o777)
        user = as_user(61001)
        self.write(work_c=f"""static {APART} void inner(long n) {SPIN}
                              void work(long n) {{ inner(n); {SPIN} }}""",
                   main_c="void work(long);" + main_of("work(100000);"))
        self.build("gcc -g -shared -fPIC work.c -o libwork.so")
        self.build("gcc main.c -L. -lwork -Wl,-rpath,$ORIGIN -o app")
        inner = int(re.search(r"(\w+) t inner", self.shell("nm", "libwork.so"))[1], 16)
        server = self.start([*user, "./app", "on"]).ready()
        self.build("gcc -shared -fPIC -Dwork=imposter work.c -o libwork.so")
        self.daemon(prefix=user)
        attach = self.start([*user, self.bin / "ringprof", "attach", server.pid, "--sample", 997,
                             "-o", self.output])
        self.await_samples(server.pid, 50, function="work")
        attach.signal(signal.SIGINT)
        attach.finish()
        self.assertEqual(set(list(self.hits())[:2]), {"work", f"libwork.so+{inner:#x}"})
        self.assertRegex(self.notes(), "has been replaced.*sudo")
        self.assertNotIn("stripped", self.notes())

    def test_a_file_that_is_gone_is_not_called_stripped(self):
        self.write(main_c=f"{APART} void work(long n) {SPIN}" + main_of("work(100000);"))
        self.shell("gcc", "-O2", "main.c", *LIBRARY, "-o", "app")
        self.start(["./app"], sample=997, output=self.output).finish()
        (self.folder / "app").unlink()
        self.assertIn("replaced or removed", self.notes())
        self.assertNotIn("debug", self.notes() + self.notes("--by=line"))

    def test_and_a_stripped_one_stays_so_when_it_is_gone(self):
        self.write(main_c=f"{APART} void work(long n) {SPIN}" + main_of("work(100000);"))
        self.build("gcc -s main.c -o app")
        self.sample("./app")
        (self.folder / "app").unlink()
        self.assertIn("stripped file", self.notes())

    def test_a_limit_on_address_space_is_not_taken_for_one_on_locked_memory(self):
        self.needs_perf()
        server = self.start(["sh", "-c", "echo ready; read -r line"]).ready()

        def refusal(kib):
            attach = self.start(["prlimit", f"--as={kib << 10}", self.bin / "ringprof", "attach",
                                 server.pid, "--for=1ms"])
            return attach.popen.wait() and attach.stderr()

        # Just under the least that is enough, it is the last of its mappings that fails.
        low, high = 32 << 10, 256 << 10
        while high - low > 128:
            middle = (low + high) // 2
            message = refusal(middle)
            low, high = (middle, high) if message else (low, middle)
            if message:
                self.assertIn("ulimit -v", message)
        self.assertGreater(low, 32 << 10)

    def test_doctor_does_not_call_a_stock_server_linked(self):
        self.needs_perf()
        self.daemon()
        server = self.start(["sh", "-c", "echo ready; read -r line"]).ready()
        self.start([self.bin / "ringprof", "attach", server.pid])
        self.await_state(server.pid)
        text = self.cli("doctor", server.pid).stdout
        self.assertRegex(text, r"(?s)sampled from outside.*not linked with libringprof")
        self.assertNotIn("attached, with libringprof", text)


@unsanitized
class Inlines(Programs):
    def setUp(self):
        super().setUp()
        self.write(step_h=f"""
            namespace app {{
            struct steps {{
                static inline __attribute__((always_inline)) void inner_step(long n) {SPIN}
            }};
            }}""", main_cpp=f"""
            #include "step.h"
            namespace app {{ namespace {{
            {APART} void outer(long n) {{ [&]() {APART} {{ steps::inner_step(n); }}(); }}
            }} }}""" + main_of("app::outer(100000 * count);"))

    def assert_inlined(self, why=None):
        self.sample("./app")
        self.assertRegex(self.top("--by=line")["function"], "inner_step", why)

    def assert_told(self):
        self.sample("./app")
        top = self.top("--by=line")
        self.assertRegex(top["name"], r"step.h:\d")
        self.assertNotIn("inner_step", top["function"])
        self.assertIn("Inlined functions count as their callers", self.notes("--by=line"))

    def test_in_namespaces_under_lto_and_with_split_dwarf(self):
        for build in ("clang++", "clang++ -gsplit-dwarf", "clang++ -flto -fuse-ld=lld", "g++",
                      "g++ -flto", "g++ -gdwarf-4 -gsplit-dwarf", "g++ -gsplit-dwarf"):
            self.build(f"{build} -g main.cpp -o app")
            self.assert_inlined(build)
        for file in self.folder.glob("*.dwo"):
            file.unlink()
            os.mkfifo(file)
        self.assert_told()
        self.build(f"g++ -gsplit-dwarf -fdebug-prefix-map={self.folder}=sub -g main.cpp -o other")
        (self.folder / "other").rename(self.folder / "app")
        (self.folder / "sub").mkdir()
        for file in self.folder.glob("other*.dwo"):
            file.unlink()
            os.mkfifo(self.folder / "sub" / file.name)
        self.assert_told()

    def share(self, path, *more):
        self.shell("g++", "-O2", "-g", "main.cpp", *more, "-o", "app")
        shutil.copy(self.folder / "app", self.folder / "twin")
        self.shell("dwz", "-m", "shared.debug", "-M", path, "app", "twin")

    def test_with_a_part_that_dwz_has_moved_out(self):
        for path in ("shared.debug", self.folder / "shared.debug"):
            self.share(path)
            self.assert_inlined(path)
        self.build("g++ -g -Dinner_step=other_step main.cpp -o shared.debug")
        self.assert_told()

    @needs_namespaces
    def test_a_daemon_of_another_user_reads_that_part_only_if_everybody_may(self):
        self.share_folder()
        self.share("/usr/lib/debug/.dwz/shared.debug", *LIBRARY)
        (self.folder / "debug/.dwz").mkdir(parents=True)
        shared = (self.folder / "shared.debug").rename(self.folder / "debug/.dwz/shared.debug")
        for folder in (self.run_dir, self.state_dir):
            folder.mkdir(0o755 if folder == self.run_dir else 0o700)
        for path in (self.run_dir, self.state_dir, shared):
            shutil.chown(path, 61002)
        host = self.start([*as_user(61001), "./app", "on"], sample=997).ready()
        for mode in (0o600, 0o644):
            shared.chmod(mode)
            daemon = self.daemon(prefix=[
                "unshare", "-m", "sh", "-c", 'mount --bind debug /usr/lib/debug && exec "$@"', "-",
                *as_user(61002)])
            self.await_samples(host.pid, 20)
            top = wait_for(lambda: [hit for hit in self.ask("hits", host.pid, by="line")["hits"]
                                    if "step.h" in hit["name"]])[0]
            self.assertEqual("inner_step" in top["function"], mode == 0o644, top)
            self.stop_daemon(daemon)

    def test_zstd_gives_lines_or_says_why_not(self):
        self.build("g++ -g -Wl,--compress-debug-sections=zstd main.cpp -o app")
        self.sample("./app")
        if "inner_step" not in self.top("--by=line")["function"]:
            self.assertIn("compressed with zstd", self.notes("--by=line"))
