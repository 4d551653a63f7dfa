"""One user cannot hurt another, nor steer root's files."""
import contextlib
import os
import select
import signal
import socket
from pathlib import Path

from harness import HELLO, Case, as_user, message, needs_root, series_of, unsanitized, wait_for

VICTIM, HOSTILE = 61011, 61012
SWAPPER = """
import os, sys
os.symlink(sys.argv[1], "shared/link")
print("ready", flush=True)
while True:
    open("shared/file", "w").close()
    for source in ("shared/file", "shared/link"):
        try:
            os.link(source, "shared/next", follow_symlinks=False)
            os.rename("shared/next", "shared/dump")
        except OSError:
            for name in ("shared/dump", "shared/next"):
                if os.path.lexists(name):
                    os.unlink(name)
"""


@needs_root
class Trust(Case):
    def setUp(self):
        super().setUp()
        self.share_folder()

    def connect_as(self, uid, name="query.sock"):
        os.seteuid(uid)
        try:
            if name == "query.sock":
                return self.connect()
            link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            self.addCleanup(link.close)
            link.connect(str(self.run_dir / name))
            return link
        finally:
            os.seteuid(0)

    def silent_host(self, name):
        """The hostile user's, without a segment."""
        link = self.connect_as(HOSTILE, "hosts.sock")
        link.send(message(HELLO, text=name))
        return link

    def test_another_users_link_does_not_redirect_roots_dump(self):
        shared, precious = self.folder / "shared", self.folder / "precious"
        shared.mkdir()
        shared.chmod(0o777)
        precious.write_text("kept")
        for target in (precious, "/dev/null"):
            self.shell(*as_user(HOSTILE), "ln", "-sfn", target, shared / "dump")
            self.run_host("calls", "work", 1, output=shared / "dump")
            self.assertEqual(precious.read_text(), "kept")
        self.run_host("calls", "work", 1)
        self.assertIn("Permission denied", self.cli("export", self.output, "--format=folded", "-o",
                                                    shared / "dump", status=1).stderr)
        self.start([*as_user(HOSTILE), "/usr/bin/python3", "-c", SWAPPER, precious]).ready()
        for _ in range(100):
            self.run_host("calls", "work", 1, output=shared / "dump")
        self.assertEqual(precious.read_text(), "kept")

    def test_a_link_to_an_open_file_without_a_name_is_not_replaced(self):
        self.output.symlink_to("/proc/self/fd/2")
        self.run_host("calls", "work", 1)
        self.assertTrue(self.output.is_symlink())

    def test_a_full_queue_of_one_users_queries_holds_up_no_other(self):
        self.daemon()
        self.silent_host(b"silent")
        flood = [self.connect_as(HOSTILE).send(b'{"query": "report"}\n') for _ in range(400)]
        self.assertEqual(self.connect_as(VICTIM).ask("ps"), {"processes": []})
        answered = select.select([connection.socket for connection in flood], [], [], 0)[0]
        codes = [connection.reply().get("error", {}).get("code") for connection in flood
                 if connection.socket in answered or connection is flood[-1]]
        self.assertLess(codes.count(None), 100)
        self.assertEqual(codes[-1], "busy")

    def test_connections_that_all_wait_for_replies_leave_room_for_another_users(self):
        self.daemon(prefix=["prlimit", "--nofile=100"])
        self.silent_host(b"silent")
        for _ in range(200):
            with contextlib.suppress(OSError):
                self.connect_as(HOSTILE).send(b'{"query": "report"}\n')
        self.assertEqual(self.connect_as(VICTIM).ask("ps"), {"processes": []})

    @unsanitized
    def test_the_child_that_looks_up_names_is_ended_once_it_is_stopped(self):
        daemon = self.daemon()
        host = self.host("on_demand", sample=997, prefix=as_user(HOSTILE)).ready()
        host.do("work", 100, 1000)
        connection = self.connect()

        def stop_a_child():
            connection.send(b'{"query": "hits"}\n')
            while not select.select([connection.socket], [], [], 0)[0]:
                for children in Path(f"/proc/{daemon.pid}/task").glob("*/children"):
                    for child in children.read_text().split():
                        with contextlib.suppress(OSError):
                            # Until it has changed its user, only root could stop it.
                            status = Path(f"/proc/{child}/status").read_text()
                            if f"Uid:\t{HOSTILE}\t" not in status:
                                continue
                            watch = os.pidfd_open(int(child))
                            self.addCleanup(os.close, watch)
                            signal.pidfd_send_signal(watch, signal.SIGSTOP)
                            return watch
            connection.reply()
            return None

        watch = wait_for(stop_a_child)
        # Half of the time after which any child is ended.
        self.assertTrue(select.select([watch], [], [], 5)[0])
        self.assertGreater(connection.reply()["samples"], 0)

    def test_one_users_crashes_do_not_evict_anothers_of_the_same_name(self):
        self.daemon()

        def crash(uid):
            host = self.host("calls", "work", 1, prefix=as_user(uid)).ready()
            self.await_state(host.pid)
            host.signal(signal.SIGKILL)
            self.await_state(host.pid, "died")
            return self.await_dump(self.state_dir, f"host-{host.pid}-*")

        kept, theirs = crash(VICTIM), crash(HOSTILE)
        for pid in range(1, 1000):
            os.link(theirs, self.state_dir / f"host-99999{pid}-{theirs.name.split('-')[-1]}")
        crash(HOSTILE)
        self.assertTrue(kept.exists())
        self.assertEqual(len(list(self.state_dir.glob("*.ringprof"))), 1000)

    def test_an_unreadable_host_freezes_no_other_users_metrics(self):
        self.http_daemon()
        self.silent_host(b"host")
        host = self.host("on_demand", prefix=as_user(VICTIM)).ready()
        for total in (3, 6):
            host.do("work", 3)
            metrics = series_of(self.get("/metrics").body.decode())
            self.assertEqual(metrics['ringprof_scope_calls_total{service="host",scope="work"}'],
                             total)
        self.assertEqual([metrics[f'ringprof_processes{{service="host",state="{state}"}}']
                          for state in ("live", "stale")], [1, 1])
