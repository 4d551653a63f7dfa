"""The library is a guest: whatever the host does, and however it ends, it behaves as without us."""
import os
import re
import shutil
import signal
import unittest

from harness import (BUILD, HOST_BUILD, HOSTS, MIB, SANITIZER, SOURCE, Case, as_user, calls_of,
                     follows_forks, native, needs_root, status_bytes, unsanitized, wait_for)

NO_MORE_THAN_THE_OUTPUT = r"\A(ringprof: cannot write RINGPROF_OUTPUT=.*\n)?\Z"


class Forks(Case):
    @follows_forks
    @native
    def test_a_child_profiles_itself_from_zero(self):
        children = self.run_host("fork", 30, output=self.folder / "%p.ringprof")
        for pid in children:
            self.assertEqual(calls_of(self.paths(f"{pid}.ringprof")), {"child": 5})
            facts = self.facts(f"{pid}.ringprof")
            self.assertEqual((facts["pid"], facts["warnings"]), (int(pid), []))
        (parent,) = [file for file in self.folder.iterdir() if file.stem not in children]
        calls = calls_of(self.scopes(parent))
        self.assertEqual((calls["parent"], calls["inherited by hand"]), (2, 30))
        self.assertNotIn("child", calls)

    @native
    def test_a_child_leaves_its_parents_file_alone(self):
        host = self.host("daemonize", output=self.output)
        host.finish()
        self.assertFalse(self.output.exists())

    @unsanitized
    @native
    def test_fork_off_keeps_children_single_threaded(self):
        self.assertEqual(self.run_host("count_threads_in_child"), ["2"])
        self.assertEqual(self.run_host("count_threads_in_child", fork="off"), ["1"])

    @unsanitized
    @native
    def test_a_child_of_raw_clone_is_unprofiled(self):
        self.run_host("raw_clone")
        self.assertEqual(calls_of(self.paths()), {"around": 1, "around/work": 1})

    @native
    def test_spawned_programs_inherit_nothing(self):
        self.run_host("spawn")
        self.assertEqual(self.scopes()["work"]["calls"], 20)

    @unsanitized
    @native
    def test_a_handler_may_fork_in_the_middle_of_a_probe(self):
        for budget in ("exact", "0%"):
            (calls,) = self.run_host("fork_in_handler", 200, budget=budget)
            self.assertEqual(calls_of(self.scopes()), {"work": int(calls)})


class Endings(Case):
    def test_exit_keeps_its_status_and_writes_the_output(self):
        for how in ("exit_while_recording", "exit_from_thread", "exit_from_handler"):
            with self.subTest(how):
                self.run_host("leave", how, status=7)
                scopes = self.scopes()
                self.assertEqual((scopes["work"]["calls"], scopes["leaving"]["open"]), (3, 1))
                self.output.unlink()

    @unsanitized
    @native
    def test_the_process_ends_with_the_hosts_last_thread(self):
        self.assertEqual(self.run_host("leave", "pthread_exit"), ["buffered"])
        self.assertEqual(self.scopes()["work"]["calls"], 4)

    def test_stop_and_start_while_threads_record(self):
        self.run_host("stop_and_start", 15, budget="100%")
        calls = calls_of(self.scopes())
        self.assertEqual(calls["running"], 15)
        self.assertNotIn("stopped", calls)
        self.assertLessEqual(max(path.count("/") for path in self.paths()), 2)

    def test_numbers_survive_a_stop(self):
        self.run_host("stopped")
        self.assertEqual(self.scopes("stopped.ringprof")["work"]["calls"], 4)
        self.assertEqual(self.scopes()["work"]["calls"], 5)

    @unsanitized
    def test_scopes_work_in_constructors_exit_handlers_and_malloc(self):
        for program in ("early", "early_static"):
            self.run_host(program=program)
            calls = calls_of(self.paths())
            self.assertEqual([calls[path] for path in
                              ("constructor", "main/malloc", "atexit", "destructor")],
                             [1, 1000, 1, 1])

    def test_plugins_that_come_and_go_share_one_tree(self):
        self.run_host(20, HOSTS / "first.so", HOSTS / "second.so", program="loader", budget="exact")
        self.assertEqual(calls_of(self.paths()),
                         {"plugin": 800, "plugin/first": 400, "plugin/second": 400})

    def test_a_plugin_with_the_static_library_can_be_unloaded(self):
        self.run_host(20, HOSTS / "first_static.so", program="loader")
        self.assertIn(self.scopes()["first_static"]["calls"], (20, 400))


class Observations(Case):
    @unittest.skipIf(SANITIZER == "thread", "under TSan the descriptor table is shared")
    def test_the_host_sees_nothing_changed(self):
        self.daemon()
        for settings in ({}, {"crash": "on", "sample": 99}):
            self.assertEqual(self.host("describe_self", RINGPROF="on", **settings).finish(),
                             self.host("describe_self", RINGPROF="off", **settings).finish())

    def test_a_pipe_that_the_host_closes_is_closed(self):
        host = self.host("close_output")
        self.assertEqual(host.line(), "")
        host.finish()

    def test_blocked_signals_stay_with_the_host(self):
        self.host("sigwait").finish()
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_a_host_that_takes_the_signal_keeps_it(self):
        host = self.host("take_signal", output=self.output).ready()
        host.signal(signal.SIGUSR2)
        self.assertEqual(host.line(), "caught")
        self.assertEqual(host.finish(), ["caught"])

    def test_an_ignored_signal_stays_ignored(self):
        host = self.host("nothing", prefix=["env", "--ignore-signal=USR2"], output=self.output)
        host.ready().signal(signal.SIGUSR2)
        host.finish()
        self.assertEqual(list(self.folder.iterdir()), [self.output])
        self.assertIsNone(self.facts()["signal"])

    @unsanitized
    def test_no_call_is_a_cancellation_point(self):
        self.run_host("cancel")
        self.assertEqual(calls_of(self.scopes()), {"cancelled": 3, "work": 6000, "survived": 3})

    @unsanitized
    def test_the_smallest_stack_is_enough(self):
        self.run_host("small_stack")
        self.assertEqual(self.scopes()["work"]["calls"], 100000)

    @needs_root
    @unsanitized
    @native
    def test_locking_memory_does_not_make_the_cap_resident(self):
        host = self.host("lock_memory").ready()
        self.assertLess(status_bytes(host.pid, "RssAnon", "RssShmem"), 16 * MIB)


@unsanitized
@native
class Limits(Case):
    def test_under_any_limit_the_host_runs_on(self):
        for limit in ("--as=20000000", "--nofile=4", "--fsize=0", "--fsize=200", "--data=1000000",
                      "--stack=131072", "--sigpending=0", "--memlock=0"):
            with self.subTest(limit):
                host = self.host("dump", "default", prefix=["prlimit", limit], output=self.output)
                self.assertEqual(len(host.finish()), 1)
                self.assertRegex(host.stderr(), NO_MORE_THAN_THE_OUTPUT)
                self.assertEqual(list(self.folder.glob(".*")), [])

    @needs_root
    def test_without_leave_to_start_a_thread_the_host_runs_on(self):
        self.share_folder()
        host = self.host("dump", "default", prefix=[*as_user(61001), "prlimit", "--nproc=1"])
        self.assertEqual((host.finish(), host.stderr()), (["-3"], ""))

    @needs_root
    def test_a_setuid_program_ignores_the_environment(self):
        self.share_folder()
        if os.statvfs(self.folder).f_flag & os.ST_NOSUID:
            self.skipTest("the temporary folder is nosuid")
        # Nobody else can run the copy, and its owner is no real user.
        shutil.chown(self.hosts / "host", 61002, 61001)
        (self.hosts / "host").chmod(0o4750)
        self.folder.chmod(0o777)
        self.assertEqual(self.run_host("dump", "default", prefix=as_user(61001)), ["-3"])
        self.run_host("stop_and_start", 1, prefix=as_user(61001))
        self.assertFalse(self.output.exists())

    def test_each_allocation_may_fail(self):
        failed = 0
        while self.host(program="early", FAIL_ALLOCATION=failed + 1).popen.wait() == 0:
            failed += 1
        self.host(program="early", FAIL_ALLOCATION=failed + 1).finish(9)
        if HOST_BUILD == BUILD:
            self.assertGreater(failed, 0)

    @unittest.skipUnless((HOSTS / "fail_call").exists(), "not built for this platform")
    def test_each_system_call_of_start_attach_and_dump_may_fail(self):
        self.daemon()
        calls = set()
        for turn in range(1, 1000):
            host = self.host(turn, HOSTS / "fragile", program="fail_call", output=self.output)
            failed = host.finish()
            self.assertRegex(host.stderr(), NO_MORE_THAN_THE_OUTPUT, failed)
            self.assertFalse(host.stderr() and self.output.exists(), failed)
            self.assertEqual(list(self.folder.glob(".*")), [], failed)
            files = list(self.folder.glob("*.ringprof"))
            if files:
                self.json("report", *files)
            for file in files:
                file.unlink()
            if not failed:
                break
            calls.update(failed)
        self.assertEqual(len(files), 3)
        self.assertGreater(len(calls), 20)

    @unittest.skipUnless(HOST_BUILD == BUILD, "the list is for glibc")
    def test_the_manual_lists_every_system_call(self):
        self.daemon()

        def calls(enabled):
            trace = self.folder / "trace"
            host = self.host("tour", prefix=["env", *([] if enabled else ["--ignore-signal=USR2"]),
                                             "strace", "-fo", trace], RINGPROF=enabled)
            host.ready()
            if enabled:
                wait_for(lambda: self.ask("report")["scopes"])
            host.finish()
            return set(re.findall(r"^\d+ +(\w+)\(", trace.read_text(), re.MULTILINE))

        manual = (SOURCE / "docs/production.md").read_text().partition("## System calls")[2]
        ours = calls(1) - calls(0)
        self.assertIn("memfd_create", ours)
        self.assertEqual(ours - set(re.findall(r"\w+", manual.partition("\n## ")[0])), set())
