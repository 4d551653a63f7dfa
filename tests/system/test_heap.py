"""Heap profiles: leaks, allocators, switching, the history, and resident memory."""
import json
import signal
from datetime import datetime, timezone

from harness import BUILD, HOSTS, MIB, status_bytes, unsanitized, wait_for
from heaps import ALLOCATORS, FAMILY, MB, Estimate, Heaps

HOOKS = BUILD / "lib/libringprof-heap.so.0"
FORMS = {f"{name}_here": 50 * MB
         for name in ("new", "array", "nothrow", "aligned", "aligned_array")}


def now():
    return datetime.now(timezone.utc).isoformat()


@unsanitized
class Leaks(Heaps):
    def test_a_thousandth_that_leaks_is_the_top_row_and_requests_have_their_bytes(self):
        self.daemon()
        host = self.allocating("churn", 2, 4000, 1000, heap="128K")
        host.ready()
        # Each round leaks 8 MB, which at this rate may well get no sample.
        for rounds in range(1, 11):
            host.go().ready()
            if list(self.bytes_of("heap", host.pid))[:1] == ["leak_here"]:
                break
        else:
            self.fail("the leak is not the top row after 80 MB")
        self.assert_bytes(self.bytes_of("alloc", host.pid), {"churn_here": rounds * 8000 * MB})
        scopes = self.bytes_of("alloc", host.pid, "--by", "scope")
        self.assertEqual(next(iter(scopes)), "churn")
        self.assertIn("rarer than the setting",
                      self.cli("hits", host.pid, "--kind", "heap").stdout)

    def test_it_is_switched_on_and_off_live_and_older_blocks_are_freed_as_usual(self):
        self.daemon()
        host = self.allocating("replaces", heap=None).ready()
        self.await_state(host.pid)
        self.assertIn("heap=on", self.cli("hits", host.pid, "--kind", "heap").stdout)
        self.assertIn("32 KiB", self.cli("set", host.pid, "Heap = 32 kb").stdout.replace(".0", ""))
        host.go().ready().go().ready()
        self.assert_bytes(self.bytes_of("heap", host.pid), {"scenario_replaces": 50 * MB})
        self.cli("set", host.pid, "heap=off")
        host.go().ready()
        self.assertEqual(self.bytes_of("heap", host.pid), {})
        self.assert_bytes(self.bytes_of("alloc", host.pid), {"scenario_replaces": 100 * MB})
        self.assertIn("1K to 1G", self.cli("set", host.pid, "heap=much", status=2).stderr)

    def test_a_range_has_the_growth_of_the_heap_and_of_resident_memory(self):
        self.daemon("--history-step", "1s")
        host = self.allocating("grows").ready()
        self.await_state(host.pid)
        wait_for(lambda: len(self.ask("trend", host.pid, last="1h").get("windows", [])) > 1)
        start = now()
        self.cli("dump", host.pid, "-o", "before.ringprof")
        host.go().ready().go().ready()
        self.assert_bytes(self.bytes_of("heap", host.pid, "--from", start), {"leak_here": 40 * MB})
        self.assert_bytes(self.bytes_of("heap", host.pid),
                          {"leak_here": 40 * MB, "huge_here": 100 * MB})
        reply = self.json("report", host.pid, "--from", start)
        self.assertAlmostEqual(reply["resident_bytes"] - reply["resident_before_bytes"], 40 * MB,
                               delta=4 * MB)
        wait_for(lambda: self.ask("trend", host.pid, last="1h")["windows"][-1]["resident_bytes"]
                 > 40 * MB)
        changes = self.json("diff", "./before.ringprof", host.pid, "--samples", "--kind", "heap")
        self.assertEqual({row["name"]: row["verdict"] for row in changes["scopes"]
                          if row["name"].endswith("_here")},
                         {"leak_here": "new", "huge_here": "noise"})

    def moment(self, host):
        """A time at which the history has all that the host has done, and nothing later."""
        def starts():
            return [window["from"]
                    for window in self.ask("trend", host.pid, last="1h").get("windows", [])]

        self.await_state(host.pid)
        earlier = len(starts())
        wait_for(lambda: len(starts()) > earlier + 1)
        return now()

    def test_a_steady_cache_is_within_its_error_of_zero_and_the_leak_beside_it_is_first(self):
        self.daemon("--history-step", "1s")
        hosts = [self.allocating("steady_cache", heap="on").ready() for _ in range(20)]
        start = self.moment(hosts[-1])
        held = leads = 0
        for host in hosts:
            host.go().ready()
            found = self.bytes_of("heap", host.pid, "--from", start)
            cache, leak = (found.get(name, Estimate(0, 0)) for name in ("cache_here", "leak_here"))
            held += (cache <= cache.error) + (abs(leak - 10 * MB) <= leak.error)
            leads += next(iter(found)) == "leak_here"
        # At 19 in 20, these fail less than once in a thousand runs.
        self.assertGreaterEqual(held, 33)
        self.assertGreaterEqual(leads, 16)

    def test_bursts_are_unbiased_and_the_stated_error_holds_nine_times_in_ten(self):
        rows = {f"{name}_here": [] for name in FAMILY}
        for _ in range(25):
            self.allocating("family", 1600, 10000, heap="8K").finish()
            found = self.bytes_of("heap")
            for name, runs in rows.items():
                runs.append(found.get(name, Estimate(0, 0)))
        for name, runs in rows.items():
            self.assertAlmostEqual(sum(runs) / 25 / (16 * MB), 1, delta=0.1, msg=name)
        held = [abs(row - 16 * MB) <= row.error for runs in rows.values() for row in runs]
        # Three standard deviations below nine in ten of 200.
        self.assertGreaterEqual(sum(held), 167)

    def test_resident_memory_that_no_row_explains_is_stated(self):
        self.http_daemon("--history-step", "1s")
        host = self.allocating("maps", heap="on").ready()
        start = self.moment(host)
        host.go().ready()
        for options, count in (((), 200 * MB), (("--from", start), 100 * MB)):
            command = ("hits", host.pid, "--kind", "heap", *options)
            self.assertAlmostEqual(self.json(*command)["unexplained_bytes"], count, delta=12 * MB)
            self.assertRegex(self.cli(*command).stdout, r"No row explains \d.* MiB \(\d")
        page = json.loads(self.get(f"/api/page?target={host.pid}").body)
        heap, = [kind for kind in page["sample_kinds"] if kind["name"] == "heap"]
        self.assertAlmostEqual(heap["unexplained_bytes"], 200 * MB, delta=12 * MB)
        self.assertIn("heap_unexplained", self.codes("hits", host.pid, "--kind", "heap"))
        self.assertNotIn("heap_unexplained", self.codes("hits", host.pid, "--kind", "alloc"))

    def codes(self, *command):
        return [warning["code"] for warning in self.json(*command).get("warnings", [])]

    def test_an_export_without_samples_says_to_start_them_only_if_they_are_off(self):
        self.host("nothing", output=self.output, sample=99).finish()
        for kind, reason in (("idle", "Sampling is on"), ("heap", "ringprof run --heap")):
            self.assertIn(reason, self.cli("export", self.output, "--samples", "--kind", kind,
                                           "-o", "a.folded", status=1).stderr)
        self.host("nothing", output=self.output).finish()
        self.assertIn("Start sampling", self.cli("export", self.output, "--samples", "-o",
                                                 "a.folded", status=1).stderr)

    def test_large_blocks_that_churn_leave_the_samples_of_small_ones_dense(self):
        self.allocating("large_churn", heap="on").finish()
        self.assert_bytes(self.bytes_of("heap"), {"leak_here": 40 * MB})
        self.assertLess(self.bytes_of("heap")["leak_here"].error, 20 * MB)

    def test_the_last_snapshot_of_a_host_that_is_killed_says_what_held_the_memory(self):
        self.daemon()
        host = self.allocating("grows").ready()
        self.await_state(host.pid)
        for _ in range(25):
            host.go().ready().await_threads("S")
        host.signal(signal.SIGKILL)
        file = self.await_dump(self.state_dir, f"*-{host.pid}-*.ringprof")
        self.assert_bytes(self.bytes_of("heap", file),
                          {"leak_here": 500 * MB, "huge_here": 100 * MB})

    def test_a_name_leaves_out_what_its_ended_processes_held(self):
        self.daemon()
        hosts = [self.allocating("grows", output=None).ready() for _ in range(2)]
        self.await_state(hosts[0].pid)
        hosts[0].finish()
        self.await_state(hosts[0].pid, "exited")
        self.await_state(hosts[1].pid)
        self.assert_bytes(self.bytes_of("heap", "allocating"), {"huge_here": 100 * MB})
        self.assert_bytes(self.bytes_of("alloc", "allocating"), {"huge_here": 200 * MB})

    def test_when_the_table_is_full_precision_falls_and_the_reply_says_so(self):
        self.allocating("family", 1600, 10000, heap="1K", memory="2M").finish()
        self.assertAlmostEqual(sum(self.bytes_of("alloc").values()) / (332 * MB), 1, delta=0.2)
        said = self.cli("hits", self.output, "--kind", "heap").stdout
        self.assertRegex(said, "rarer than the setting|no room in the table")
        self.assertIn("too fast for their stacks",
                      self.cli("hits", self.output, "--kind", "alloc").stdout)
        for command in (["hits"], ["export", "--samples", "-o", "a.folded"]):
            self.assertIn("heap_stackless", self.codes(*command, self.output, "--kind", "alloc"))
        self.assertLessEqual(self.facts()["memory_bytes"], 2 * MIB)

    def test_a_filter_that_kills_for_a_copy_of_the_stack_does_no_harm(self):
        self.allocating("odd_places", HOSTS / "first.so",
                        prefix=[HOSTS / "forbid", "process_vm_readv"]).finish()
        self.assertGreater(sum(self.bytes_of("heap").values()), 15 * MB)


@unsanitized
class Allocators(Heaps):
    def run_with_heap(self, *command, **settings):
        return self.cli("run", "--heap", "-o", self.output, "--", *command, heap="16K",
                        **settings).stdout

    def test_operators_and_the_family_go_to_the_programs_own(self):
        for name, library in {"libc": "", **ALLOCATORS}.items():
            with self.subTest(name):
                if library is None:
                    self.skipTest(f"needs {name}")
                said = self.run_with_heap(HOSTS / "newing", LD_PRELOAD=library)
                self.assertRegex(said, r"(?s)^handled\nthrown\n.*in use.*new_here.*allocated")
                self.assert_bytes(self.bytes_of("heap"), FORMS)
                self.assert_bytes(self.bytes_of("alloc"), {form: 100 * MB for form in FORMS})
                usable = [self.allocating("family", 1600, 1, heap=heap, LD_PRELOAD=preload).finish()
                          for heap, preload in (("off", library), ("on", f"{HOOKS} {library}"))]
                self.assertEqual(usable[0], usable[1])

    def test_an_allocators_own_calls_are_followed_and_none_is_made_up(self):
        self.assertIn("no own calls", self.run_with_heap(HOSTS / "bypassing"))
        for name, library in ALLOCATORS.items():
            with self.subTest(name):
                if library is None:
                    self.skipTest(f"needs {name}")
                self.run_with_heap(HOSTS / "bypassing", LD_PRELOAD=library)
                self.assert_bytes(self.bytes_of("heap"), {"own_calls_here": 100 * MB})
                self.assertLess(self.bytes_of("heap").get("main", 0), MB)

    def test_a_plugin_that_binds_deeply_goes_through_the_hooks(self):
        self.compile("-shared", "-fPIC", source="deep_plugin.c", name="plugin.so")
        self.run_with_heap(HOSTS / "bypassing", "./plugin.so")
        self.assert_bytes(self.bytes_of("heap"), {"plugin_work_here": 100 * MB})
        self.assertLess(self.bytes_of("heap").get("main", 0), MB)

    def test_hooks_that_only_such_a_plugin_brings_are_not_taken_for_the_programs(self):
        self.compile("-shared", "-fPIC", "-Wl,--no-as-needed", HOOKS, f"-Wl,-rpath,{HOOKS.parent}",
                     source="deep_plugin.c", name="plugin.so")
        self.run_host("./plugin.so", program="bypassing", heap="on")
        self.assertEqual(self.warnings(), ["no_heap_hooks"])

    def compile_allocator(self, name, *flags):
        self.compile("-shared", "-fPIC", *flags, source="layered_allocator.c", name=name)
        return self.folder / name

    def test_a_malloc_that_is_built_on_another_librarys_own_calls_counts_once(self):
        upper = self.compile_allocator("upper.so", "-DUPPER", self.compile_allocator("lower.so"))
        self.run_with_heap(HOSTS / "bypassing", LD_PRELOAD=upper)
        self.assert_bytes(self.bytes_of("alloc"), {"main": 100 * MB})

    def test_a_symbol_on_a_page_with_code_is_left_alone_though_its_name_lies_further_on(self):
        (self.folder / "script").write_text(
            "SECTIONS { .dynstr : { *(.dynstr) } } INSERT AFTER .data;")
        library = self.compile_allocator("moved.so", "-Wl,-z,noseparate-code,-T,script")
        self.run_with_heap(HOSTS / "bypassing", LD_PRELOAD=library)
        self.assert_bytes(self.bytes_of("alloc"), {"main": 100 * MB})

    def test_a_c_program_with_a_cxx_plugin(self):
        self.compile("-std=c++17", "-shared", "-fPIC", source="newing.cpp", name="plugin.so")
        said = self.run_with_heap(HOSTS / "loader", 1, self.folder / "plugin.so")
        self.assertIn("handled\nthrown\n", said)
        self.assert_bytes(self.bytes_of("heap"), FORMS)

    def test_with_a_static_libstdcxx_and_with_an_allocator_of_the_programs_own(self):
        linked = ("-std=c++17", "-static-libstdc++", "-Wl,--no-as-needed", HOOKS,
                  f"-Wl,-rpath,{HOOKS.parent}")
        self.compile(*linked, source="newing.cpp", name="newing")
        self.assertIn("handled\nthrown\n", self.run_with_heap("./newing"))
        self.assert_bytes(self.bytes_of("heap"), FORMS)
        self.compile(*linked, "-fno-builtin", source="own_allocator.cpp", name="own")
        self.assertEqual(self.shell("./own", heap="on"), "1 4\n")

    def test_without_hooks_in_effect_set_and_doctor_say_why(self):
        self.daemon()
        cases = [(self.host("nothing"), "ringprof run --heap")]
        if ALLOCATORS["jemalloc"]:
            cases.append((self.allocating("replaces", heap=None, LD_PRELOAD=ALLOCATORS["jemalloc"]),
                          "does not go through libringprof-heap"))
        for host, reason in cases:
            self.await_state(host.ready().pid)
            self.assertIn(reason, self.cli("doctor", host.pid).stdout)
            self.assertIn(reason, self.cli("set", host.pid, "heap=on", status=1).stderr)
            self.assertEqual(self.warnings(host.pid), ["no_heap_hooks"])


class Resident(Heaps):
    def test_ps_and_metrics_have_it_without_the_hooks(self):
        self.daemon()
        host = self.host("nothing").ready()
        self.await_state(host.pid)
        facts = self.facts(host.pid)
        self.assertAlmostEqual(facts["resident_bytes"], status_bytes(host.pid, "VmRSS"),
                               delta=2 * MIB)
        self.assertRegex(self.cli("ps").stdout, "RESIDENT +PROFILER")
        self.assertRegex(self.cli("export", host.pid, "--format", "prometheus").stdout,
                         r'\nringprof_resident_bytes{service="host"} [1-9]\d{5,}\n')
