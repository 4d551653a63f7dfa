"""Hosts that lock their memory, enter namespaces or give up rights do so as without us."""
import errno
import os
import signal
import time
import unittest
from pathlib import Path

from harness import HOST_BUILD, Case, as_user, native, needs_root, unsanitized, wait_for, works

CAP_IPC_LOCK = 14
PROGRAMS = ("host", "host_static")
needs_namespaces = unittest.skipUnless(works("unshare", "-Urmnpf", "true"), "needs namespaces")


def status_of(task, *fields):
    lines = (line.split(":", 1) for line in (task / "status").read_text().splitlines())
    return [value.split() for name, value in lines if name in fields]


@native
@unsanitized
class Sandboxes(Case):
    def locked(self, limit_kib, mapped_kib, **settings):
        """Two errnos, and the locked KiB after each. Root keeps its user, but not its right."""
        is_root = works(*as_user(0), "true")
        without_right = ["setpriv", "--bounding-set=-ipc_lock"] if is_root else []
        words = self.host("lock_within_limit", mapped_kib, **settings, prefix=[
            "prlimit", f"--memlock={limit_kib * 1024}", *without_right]).finish()
        return list(map(int, words[::2])), list(map(int, words[1::2]))

    @unittest.skipUnless(works("prlimit", f"--memlock={8 << 20}", "true"), "needs 8 MiB to lock")
    def test_mlockall_has_the_limit_to_itself(self):
        cases = [(8192, 1024, [0, 0]), (8192, 9000, [errno.ENOMEM, 0])]
        if works("prlimit", f"--memlock={200 << 20}", "true"):
            cases.append((204800, 90000, [0, 0]))
        for program in PROGRAMS:
            for limit_kib, mapped_kib, errors in cases:
                with self.subTest(program=program, limit_kib=limit_kib, mapped_kib=mapped_kib):
                    plain = self.locked(limit_kib, mapped_kib, program=program, RINGPROF="off")
                    ours = self.locked(limit_kib, mapped_kib, program=program)
                    self.assertEqual((plain[0], ours[0]), (errors, errors))
                    for plain_kib, our_kib in zip(plain[1], ours[1]):
                        self.assertAlmostEqual(our_kib, plain_kib, delta=512)

    @unittest.skipUnless(int(status_of(Path("/proc/self"), "CapEff")[0][0], 16) >> CAP_IPC_LOCK & 1,
                         "needs the right to lock memory")
    def test_mlockall_makes_resident_all_of_the_hosts_memory_and_none_of_ours(self):
        def sizes_kib(**settings):
            host = self.host("lock_everything", **settings).ready()
            host.await_threads("S")
            return map(int, host.finish())

        for plain_kib, our_kib in zip(sizes_kib(RINGPROF="off"), sizes_kib(crash="on")):
            self.assertAlmostEqual(our_kib, plain_kib, delta=4096)

    def test_a_limit_on_addresses_is_left_to_the_host(self):
        limit_kib = 120000
        plain_kib, our_kib = (
            int(self.run_host("count_addresses", prefix=["prlimit", f"--as={limit_kib << 10}"],
                              **settings)[0]) for settings in ({"RINGPROF": "off"}, {"sample": 99}))
        self.assertLess(our_kib - plain_kib, limit_kib / 20)
        self.assertEqual(self.scopes()["work"]["calls"], 1000)

    @needs_namespaces
    def test_an_unshare_that_the_kernel_allows_leaves_open_calls_alone(self):
        self.run_host("leave_mounts", prefix=["unshare", "-Ur"])
        outer = self.scopes()["outer"]
        self.assertEqual((outer["calls"], outer["untimed"]), (1, 0))

    @needs_namespaces
    def test_children_are_profiled_where_their_parent_can_have_no_collector(self):
        self.assertEqual(self.run_host("fork_into_namespaces", prefix=["unshare", "-Ur"]), ["2"])

    @needs_namespaces
    def test_no_thread_is_started_under_a_filter_that_has_come_since(self):
        for program in PROGRAMS:
            self.run_host("forbid_threads_and_unshare", program=program)

    @needs_namespaces
    def test_two_copies_of_the_library_both_step_aside(self):
        self.run_host("enter_namespaces", program="host_static",
                      LD_PRELOAD=HOST_BUILD / "lib/libringprof.so")

    @needs_namespaces
    def test_calls_that_need_a_single_thread_work_and_profiling_goes_on(self):
        for program in PROGRAMS:
            self.run_host("enter_namespaces", program=program)
            self.assertEqual(self.scopes()["work"]["calls"], 3)

    @needs_root
    def test_groups_can_be_changed_by_a_capability_that_one_thread_has_kept(self):
        self.folder.chmod(0o777)
        self.run_host("change_groups_last", 61001)
        self.assertEqual(self.scopes()["work"]["calls"], 2)

    @needs_root
    def test_the_collector_gives_up_the_rights_that_the_host_has(self):
        for user in (0, 61001):
            host = self.host("drop_rights_alone", user).ready()
            main, collector = sorted(Path(f"/proc/{host.pid}/task").iterdir(),
                                     key=lambda task: task.name != str(host.pid))
            fields = ("Uid", "Gid", "CapPrm", "CapEff")
            self.assertEqual(status_of(main, "CapPrm"), [["0" * 16]])
            wait_for(lambda: status_of(collector, *fields) == status_of(main, *fields))
            host.finish()

    @needs_root
    def test_the_collector_keeps_each_user_that_the_host_keeps(self):
        for program in PROGRAMS:
            host = self.host("keep_two_users", program=program).ready()
            first, second = Path(f"/proc/{host.pid}/task").iterdir()
            wait_for(lambda: status_of(first, "Uid", "Gid") == status_of(second, "Uid", "Gid"))
            host.finish()

    def test_signal_heeds_siginterrupt(self):
        for program in PROGRAMS:
            self.assertEqual(self.run_host("interrupt_calls", program=program, crash="on"),
                             self.run_host("interrupt_calls", program=program, RINGPROF="off"))

    def test_the_signal_that_wakes_the_collector_still_reaches_a_host_that_blocks_it(self):
        host = self.host("collect_signals", sample=99)
        for _ in range(2):
            host.ready()
            time.sleep(0.5)  # It stands still, so that the collector dozes.
            host.signal(16)  # SIGSTKFLT
            time.sleep(0.1)
            self.assertEqual(int(host.go().line()), os.getpid())
        host.finish()

    def test_a_signal_that_was_borrowed_and_given_back_dumps_again(self):
        for program in PROGRAMS:
            host = self.host("borrow_signal", program=program).ready()
            task = Path(f"/proc/{host.pid}")
            wait_for(lambda: int(status_of(task, "SigCgt")[0][0], 16) >> signal.SIGUSR2 - 1 & 1)
            host.signal(signal.SIGUSR2)
            self.await_dump(pattern=f"*-{host.pid}-*.ringprof")
