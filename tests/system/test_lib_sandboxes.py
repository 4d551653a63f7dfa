"""Hosts that lock their memory, enter namespaces or give up rights do so as without us."""
import errno
import signal
import unittest
from pathlib import Path

from harness import Case, as_user, native, needs_root, unsanitized, wait_for, works

PROGRAMS = ("host", "host_static")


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

    @unittest.skipUnless(works("unshare", "-Um", "true"), "needs user namespaces")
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

    def test_a_signal_that_was_borrowed_and_given_back_dumps_again(self):
        for program in PROGRAMS:
            host = self.host("borrow_signal", program=program).ready()
            task = Path(f"/proc/{host.pid}")
            wait_for(lambda: int(status_of(task, "SigCgt")[0][0], 16) >> signal.SIGUSR2 - 1 & 1)
            host.signal(signal.SIGUSR2)
            self.await_dump(pattern=f"*-{host.pid}-*.ringprof")
