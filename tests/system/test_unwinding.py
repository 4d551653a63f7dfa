"""Stacks are whole, and their frames rightly named, in programs that were not built for it."""
import json
import os
import re
import shutil
import signal
from pathlib import Path

from harness import (BUILD, HOSTS, SOURCE, as_user, needs_namespaces, needs_root, unsanitized,
                     wait_for)
from stacks import Sampling, samples_of, stacks_of, x86_only

LINKERS = ("bfd", "gold", "lld", "mold")
LIBRARY = [BUILD / "lib/libringprof.a", "-Wl,--undefined=ringprof_start"]


@unsanitized
class Stacks(Sampling):
    def check(self, *command, calls):
        for prefix in self.ways():
            self.sample(*command, prefix=prefix)
            for each in calls:
                self.assert_stacks(*each)

    def test_each_instruction_unwinds_as_with_libdw(self):
        for flags in ([], ["-O0"], ["-static"], ["-no-pie", "-Wl,-z,lazy", "-fcf-protection"]):
            self.compile(*flags)
            counts = json.loads(self.shell(BUILD / "tests/unit/unwind_oracle", 8000, 1, "./unwound",
                                           "steps", 1))
            self.assertEqual(counts["different"], 0, flags)
            self.assertEqual((counts["stacks"], counts["whole"]), (8000, 8000), flags)
            self.assertGreater(counts["whole_for_libdw"], 7500, flags)

    def test_and_so_does_a_stock_program_from_the_loaders_first_instruction(self):
        counts = json.loads(self.shell(BUILD / "tests/unit/unwind_oracle", 150000, 31, "sort", "-o",
                                       "/dev/null", SOURCE / "README.md"))
        self.assertEqual(counts["different"], 0)
        self.assertGreater(counts["whole"], max(3000, 0.99 * counts["stacks"]))

    def test_a_signal_handler_and_the_vdso(self):
        self.compile()
        self.check("./unwound", "signalled", 300,
                   calls=[("main", "turn", "signalled", "handler", "leaf")])
        self.check("./unwound", "vdso", 300, calls=[("main", "turn", "vdso")])
        self.assertLessEqual(len(self.hits(self.output, "--module", "*vdso*")), 3)
        self.assertNotIn("stripped", self.cli("hits", self.output).stdout)

    def test_the_return_from_a_signal_handler(self):
        self.compile()
        self.check("./unwound", "bounced", 1000, calls=[("main", "turn", "bounced")])

    def test_the_plt_of_each_linker(self):
        """How many samples land on its one jump depends on the processor."""
        self.daemon()
        for linker in LINKERS:
            self.compile(f"-fuse-ld={linker}")
            host = self.start(["./unwound", "plt", 0], sample=4999, output=self.output,
                              LD_PRELOAD=BUILD / "lib/libringprof.so.0").ready()
            self.await_samples(host.pid, 10, function="pthread_testcancel@plt")
            host.finish()
            self.assert_stacks("main", "turn", "plt", "pthread_testcancel@plt")

    @x86_only
    def test_assembly_with_an_expression_with_a_frame_pointer_and_with_nothing(self):
        self.compile()
        calls = ("main", "turn", "assembly", "realigned", "pointed", "bare")
        self.check("./unwound", "assembly", 500, calls=[calls[:4], calls[:5], calls])

    def test_a_static_program_and_one_without_tables(self):
        self.compile("-static", *LIBRARY)
        self.check("./unwound", "plain", 300, calls=[("_start", "main", "turn", "plain", "leaf")])
        self.compile("-fno-asynchronous-unwind-tables", "-fno-omit-frame-pointer")
        self.check("./unwound", "plain", 300, calls=[("main", "turn", "plain", "leaf")])

    def test_a_std_thread(self):
        self.compile(source="threaded.cpp")
        self.check("./unwound", calls=[("app::spin(long)",)])

    def test_a_stack_past_the_copy_needs_frame_pointers_and_says_so(self):
        self.compile("-fno-omit-frame-pointer")
        self.check("./unwound", "deep", 300, 30, calls=[("main", "turn", "deep", "leaf")])
        self.compile()
        self.sample("./unwound", "deep", 300, 30)
        reply = self.json("hits", self.output, "--stacks", "--function=leaf")
        self.assertEqual({stack[:2] for stack in stacks_of(reply)}, {("(cut short)", "recurse")})
        self.assertIn("Frame pointers help", self.cli("hits", self.output, "--stacks").stdout)

    def test_threads_that_trade_their_buffers_lose_no_time(self):
        """At its end each of the 24 leaves a period uncounted on average, which makes 5%."""
        self.compile()
        self.run_host("pool", 5000, program=self.folder / "unwound", sample=99, memory="4M",
                      LD_PRELOAD=BUILD / "lib/libringprof.so.0")
        self.assertGreater(self.json("hits", self.output)["value"], 0.92 * 5e9)

    def test_plugins_that_take_turns_at_one_address_keep_their_own_names(self):
        self.compile()
        for name in ("longer", "shorter"):
            self.compile("-shared", "-fPIC", f"-DSPINNER={name}", source="spinner.c", name=name)
        for prefix in self.ways():
            hits = samples_of(self.sample("./unwound", "plugins", 1200, "./longer", "./shorter",
                                          prefix=prefix))
            self.assertGreater(hits["longer"], 1.5 * hits["shorter"])
            self.assertGreater(hits["longer"] + hits["shorter"], 0.3 * sum(hits.values()))
            for name in ("longer", "shorter"):
                self.assertEqual(set(self.hits(self.output, "--by=module", f"--function={name}")),
                                 {name})
                self.assertIn(("main", "turn", "plugins", f"plugin_spin@{name}", name), {
                    stack[-5:] for stack in stacks_of(self.json("hits", self.output, "--stacks"))})

    def test_and_so_do_two_builds_at_one_path(self):
        self.compile()
        for name in ("longer", "shorter"):
            self.compile("-shared", "-fPIC", f"-DSPINNER={name}", source="spinner.c", name=name)
        self.daemon()
        for prefix in self.ways():
            host = self.start([*prefix, "./unwound", "reloaded", 0, "./plugin"], sample=997,
                              LD_PRELOAD=BUILD / "lib/libringprof.so.0").ready()
            for name in ("longer", "shorter"):
                shutil.copy(self.folder / name, self.folder / "next")
                (self.folder / "next").rename(self.folder / "plugin")
                host.go()
                self.await_samples(host.pid, 50, function=name)
            host.finish()


@unsanitized
class Names(Sampling):
    def assert_top(self, name, *command, **options):
        hits = samples_of(self.sample(*command, **options))
        self.assertGreater(hits.get(name, 0), 0.6 * sum(hits.values()), hits)

    def test_small_programs_and_plugins_of_each_linker(self):
        for linker in LINKERS:
            self.compile(f"-fuse-ld={linker}", source="split.c", name="split")
            self.assertEqual(self.sample("./split", 10)["hits"][0]["name"], "seventy", linker)
            self.compile(f"-fuse-ld={linker}")
            self.compile(f"-fuse-ld={linker}", "-shared", "-fPIC", source="spinner.c",
                         name="plugin")
            self.assert_top("spinner", "./unwound", "plugins", 300, "./plugin", "./plugin")

    @x86_only
    def test_a_jit_with_thousands_of_mappings(self):
        self.compile()
        for prefix in self.ways():
            self.assert_top("JS:compiled filter", "./unwound", "jit", 400, 3000, prefix=prefix)
            os.unlink(f"/tmp/perf-{self.facts()['pid']}.map")
            self.assert_stacks("main", "turn", "jit", "JS:compiled filter")
            self.assertEqual(self.warnings(), [])

    def test_code_that_was_moved_to_other_pages(self):
        self.compile()
        for prefix in self.ways():
            self.assert_top("leaf", "./unwound", "moved", 300, prefix=prefix)
            self.assert_stacks("main", "turn", "moved", "leaf")

    def test_a_stripped_program_has_a_row_for_each_function(self):
        self.compile()
        symbols = {line.split()[-1]: line.split()[0]
                   for line in self.shell("nm", "unwound").splitlines()}
        self.shell("strip", "unwound")
        self.assert_top(f"unwound+{int(symbols['leaf'], 16):#x}", "./unwound", "plain", 200)

    def test_lines_and_inlined_functions(self):
        source = SOURCE / "tests/hosts/unwound.c"
        number = 1 + source.read_text().partition("the hot line")[0].count("\n")
        self.compile("-g")
        self.sample("./unwound", "plain", 200)
        top = self.json("hits", self.output, "--by", "line")["hits"][0]
        self.assertIn(top["name"], (f"{source}:{number}", f"{source}:{number + 1}"))
        self.assertEqual(top["function"], "inlined")
        self.assertRegex(self.cli("hits", self.output, "--by", "Lines").stdout,
                         r"LINE +FUNCTION\n.*unwound.c:\d+ +inlined\n")

    def test_debug_files_are_fetched_only_on_request(self):
        self.compile("-g")
        build_id = re.search(r"Build ID: (\w+)", self.shell("readelf", "-n", "unwound"))[1]
        served = self.folder / "served/buildid" / build_id
        served.mkdir(parents=True)
        self.shell("objcopy", "--only-keep-debug", "unwound", served / "debuginfo")
        self.shell("strip", "unwound")
        server = self.start(["python3", "-u", "-m", "http.server", "-b127.0.0.1", "-dserved", 0])
        settings = {"DEBUGINFOD_URLS": re.search(r"http://[\d.:]+", server.line())[0],
                    "DEBUGINFOD_CACHE_PATH": self.folder / "cache", "NO_PROXY": "127.0.0.1"}
        self.assertNotIn("leaf", samples_of(self.sample("./unwound", "plain", 200, **settings)))
        self.assertEqual(server.stderr(), "")
        reply = self.json("hits", self.output, "--by=line", debuginfod="on", **settings)
        self.assertEqual(reply["hits"][0]["function"], "inlined")


@unsanitized
class Lasting(Sampling):
    def assert_named(self, *targets):
        for target in targets:
            self.assertGreaterEqual(self.hits(*target).get("leaf", 0), 20, target)

    @needs_namespaces
    def test_a_containers_names_outlive_it(self):
        self.daemon("--history-step", "1s")
        self.compile(*LIBRARY, name="built")
        (self.folder / "box").mkdir()
        host = self.start(["unshare", "-m", "sh", "-c", "mount -t tmpfs none box && "
                           "mv built box/boxed && exec box/boxed plain 0"], sample=997).ready()
        wait_for(lambda: self.ask("ps", host.pid).get("processes", [{}])[0].get("samples", 0) > 200)
        host.signal(signal.SIGKILL)
        self.await_state(host.pid, "died")
        self.assert_named([host.pid], [self.await_dump(self.state_dir)], ["boxed", "--last", "1m"])

    @needs_root
    def test_a_daemon_without_privileges_names_other_users_functions_and_lines(self):
        self.share_folder()
        for folder, user in ((self.run_dir, 61002), (self.state_dir, 61002),
                             (self.folder / "home", 61001)):
            folder.mkdir(0o755 if folder == self.run_dir else 0o700)
            shutil.chown(folder, user)
        self.compile("-g", *LIBRARY, name="home/private")
        self.daemon(prefix=as_user(61002))
        host = self.start([*as_user(61001), "home/private", "plain", 0], sample=997).ready()
        self.await_samples(host.pid, 20, function="leaf")
        wait_for(lambda: self.ask("hits", host.pid, by="line")["hits"][0]["function"] == "inlined")

    def test_the_history_keeps_what_it_takes_to_name_a_function_later(self):
        self.daemon("--history-step", "1s")
        self.compile(*LIBRARY)
        self.shell("strip", "unwound", "-o", "stripped")
        host = self.start(["./stripped", "plain", 0], sample=997).ready()
        self.await_samples(host.pid, 200)
        host.finish()
        self.await_state(host.pid, "exited")
        self.cli("dump", "stripped", "--last", "1m", "-o", self.output)
        self.assertNotIn("leaf", self.hits())
        (self.folder / "unwound").rename(self.folder / "stripped")
        self.assert_named([self.output], ["stripped", "--last", "1m"])

    @needs_root
    def test_root_leaves_the_parsing_of_programs_to_a_confined_child(self):
        self.run_host("plain", 200, program="unwound_linked", sample=997)
        self.cli("hits", self.output, prefix=["strace", "-ff", "-otrace", "-e",
                                              "trace=openat,setuid,prctl,seccomp"])
        (reader,) = (text for text in map(Path.read_text, self.folder.glob("trace.*"))
                     if str(HOSTS / "unwound_linked") in text)
        self.assertRegex(reader.partition("unwound_linked")[0],
                         r"(?s)setuid\(65534\) += 0.*SECCOMP_\w*MODE_FILTER[^\n]* = 0")
