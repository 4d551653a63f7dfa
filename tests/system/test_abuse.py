"""Whatever one peer does by accident, the daemon keeps serving the others."""
import fcntl
import mmap
import os
import random
import resource
import signal
import socket
import struct
import threading
from pathlib import Path

from harness import (HELLO, MIB, SANITIZER, SEED, SNAPSHOT, Case, message, needs_namespaces,
                     status_bytes, unsanitized, wait_for)


class Abuse(Case):
    def setUp(self):
        super().setUp()
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))

    def start_both(self, **options):
        self.server = self.daemon(**options)
        self.good = self.host("calls", "good", 3, name="good").ready()

    def assert_serves(self):
        self.assertEqual(self.ask("report", "good")["scopes"][0]["calls"], 3)

    def memory_file(self, content, seals=fcntl.F_SEAL_SHRINK):
        fd = os.memfd_create("fake", os.MFD_ALLOW_SEALING)
        self.addCleanup(os.close, fd)
        os.write(fd, content)
        fcntl.fcntl(fd, fcntl.F_ADD_SEALS, seals)
        return fd

    def fake_host(self, greeting, *fds):
        link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.addCleanup(link.close)
        link.connect(str(self.run_dir / "hosts.sock"))
        link.settimeout(60)
        socket.send_fds(link, [greeting], fds)
        return link

    def real_segment(self):
        """The segment of a host with trees, open calls and full rings, as bytes."""
        host = self.host("inside", memory="1M").ready()
        self.ask("report", host.pid)
        host.stop()
        (file,) = {os.stat(fd).st_ino: fd for fd in Path(f"/proc/{host.pid}/task").glob("*/fd/*")
                   if os.readlink(fd).startswith("/memfd:ringprof ")}.values()
        content = file.read_bytes()
        host.signal(signal.SIGKILL)
        return content

    def assert_dropped(self, link):
        self.assertNotIn("error", self.ask("report"))
        try:
            while link.recv(1000):
                pass
        except ConnectionResetError:
            pass
        self.assert_serves()

    def test_a_bad_host_loses_its_connection(self):
        self.start_both()
        garbage = random.Random(SEED).randbytes(MIB)
        pipe = os.pipe()
        for fd in pipe:
            self.addCleanup(os.close, fd)
        for link in (self.fake_host(b"GET / HTTP/1.1\r\n"),
                     self.fake_host(message(SNAPSHOT)),
                     self.fake_host(message(HELLO), *pipe, *pipe),
                     self.fake_host(message(HELLO), self.memory_file(garbage, seals=0)),
                     self.fake_host(message(HELLO), self.memory_file(garbage)),
                     self.fake_host(message(HELLO), self.memory_file(b""))):
            self.assert_dropped(link)
        self.assertEqual(self.states(), {self.good.pid: "live"})

    def test_a_damaged_answer_loses_the_connection(self):
        self.start_both()
        link = self.fake_host(message(HELLO))
        asking = self.connect().send(b'{"query":"report"}\n')
        serial = struct.unpack_from("I", link.recv(1000), 28)[0]
        socket.send_fds(link, [message(SNAPSHOT, serial)], [self.memory_file(b"rubbish")])
        self.assertEqual(asking.reply()["scopes"][0]["calls"], 3)
        self.assert_dropped(link)

    def test_a_host_that_cannot_be_read_is_stale(self):
        self.start_both()
        self.fake_host(message(HELLO))
        self.assertEqual(self.states()[os.getpid()], "stale")
        self.assertTrue(self.ask("report")["stale"])
        self.assertIn("Stale", self.cli("report").stdout)
        self.assertFalse(self.ask("report", "good")["stale"])

    def test_a_segment_that_changes_while_it_is_read_hurts_nobody(self):
        self.start_both()
        content = self.real_segment()
        used = len(content.rstrip(b"\0"))
        chance = random.Random(SEED)
        for _ in range(5):
            fd = self.memory_file(content)
            link = self.fake_host(message(HELLO), fd)
            over = threading.Event()

            def scribble(memory):
                while not over.wait(0.0002):
                    at = chance.randrange(32, chance.choice([1500, used])) & ~3
                    memory[at:at + 4] = chance.randrange(used).to_bytes(4, "little")

            with mmap.mmap(fd, 0) as memory:
                thread = threading.Thread(target=scribble, args=[memory])
                thread.start()
                try:
                    replies = [self.ask(query) for query in ("report", "tree", "recent")]
                    self.assert_serves()
                finally:
                    over.set()
                    thread.join()
            self.assertEqual([reply.get("error") for reply in replies], [None] * 3, SEED)
            link.close()

    def test_another_version_is_refused_by_both_names(self):
        self.start_both()
        self.fake_host(message(HELLO, version=99, release=b"7.7.7"))
        ours = self.cli("--version").stdout.split()[1]
        for text in (self.cli("report", "fake", status=1).stderr, self.cli("ps").stdout,
                     self.cli("doctor", os.getpid(), status=1).stdout, self.server.stderr()):
            self.assertRegex(text, rf"7\.7\.7.*{ours}")
        self.assertFalse(self.ask("report")["stale"])

    def test_clients_that_hang_up_or_never_read_take_bounded_memory(self):
        self.start_both()
        self.host("paths", 100, 200, name="big", budget="exact").ready()
        request = b'{"query":"tree","target":"big"}\n'
        deaf = [self.connect().send(request * 100) for _ in range(10 if SANITIZER else 100)]
        for _ in range(5):
            rude = self.connect().send(request)
            rude.socket.recv(100)
            rude.close()
        self.assert_serves()
        if not SANITIZER:
            self.assertLess(status_bytes(self.server.pid, "VmHWM"), 400 * MIB)
        self.assertEqual(len(deaf[-1].reply()["nodes"]), 20100)

    @unsanitized
    def test_a_reply_past_the_cap_is_too_large(self):
        self.start_both()
        self.host("paths", 750, 750, name="big", memory="512M", budget="exact").ready()
        wait_for(lambda: not self.ask("report", "big", limit=1)["stale"])
        self.assertEqual(self.ask("tree", "big")["error"]["code"], "too_large")
        self.assertEqual(len(self.ask("tree", "big", limit=10)["nodes"]), 10)

    def test_a_thousand_connections_are_all_served(self):
        self.start_both()
        connections = [self.connect() for _ in range(1000)]
        for connection in connections:
            connection.send(b'{"query":"report"}\n')
        self.assertEqual([c.reply()["scopes"][0]["calls"] for c in connections], [3] * 1000)

    def test_two_hundred_hosts_are_all_read_and_all_mourned(self):
        self.start_both()
        count = 40 if SANITIZER else 200
        hosts = [self.host("calls", "work", 2).ready() for _ in range(count)]
        self.assertEqual(self.scopes("host")["work"]["calls"], 2 * count)
        for host in hosts:
            host.signal(signal.SIGKILL)
        self.assertEqual(self.scopes("host")["work"]["calls"], 2 * count)
        wait_for(lambda: len(list(self.state_dir.glob("*.ringprof"))) == count)

    def test_with_few_descriptors_idle_clients_give_way(self):
        self.start_both(prefix=["prlimit", "--nofile=64"])
        for _ in range(200):
            self.connect()
        self.assert_serves()
        late = self.host("calls", "late", 1).ready()
        self.assertEqual(self.scopes(late.pid)["late"]["calls"], 1)

    @unsanitized
    def test_with_no_descriptors_left_it_serves_on_and_recovers(self):
        self.start_both()
        connection = self.connect()
        connection.ask("ps")
        before = resource.prlimit(self.server.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(self.server.pid, resource.RLIMIT_NOFILE, (3, before[1]))
        self.assertEqual(connection.ask("report")["scopes"][0]["calls"], 3)
        waiting = self.connect().send(b'{"query":"report"}\n')
        late = self.host("calls", "late", 1).ready()
        resource.prlimit(self.server.pid, resource.RLIMIT_NOFILE, before)
        self.assertIn("scopes", waiting.reply())
        self.await_state(late.pid)

    @needs_namespaces
    def test_with_a_full_disk_a_death_is_still_kept(self):
        self.state_dir.mkdir()
        fill = 'mount -t tmpfs -o size=4k none "$0" && echo >"$0/filler" && exec "$@"'
        self.start_both(prefix=["unshare", "--mount", "sh", "-c", fill, self.state_dir])
        host = self.host("inside").ready()
        host.signal(signal.SIGKILL)
        self.await_state(host.pid, "died")
        self.assertEqual(self.facts(host.pid)["dump_error"], "No space left on device")
        self.assertEqual(self.scopes(host.pid)["done"]["calls"], 300)
        self.assertCountEqual(os.listdir(f"/proc/{self.server.pid}/root{self.state_dir}"),
                              ["filler", "history-1"])
        self.assert_serves()
