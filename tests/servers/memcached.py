"""A memcached from tests/servers/build, for the harness of the system tests."""
import getpass
import socket

from harness import BUILD, SOURCE, Case, scopes_of, wait_for


class Memcached(Case):
    def memcached(self, kind="scoped", prefix=(), program=None, **settings):
        path = self.folder / "memcached.sock"
        path.unlink(missing_ok=True)
        program = program or SOURCE / f"build/memcached/{kind}/memcached"
        server = self.start([*prefix, program, "-t", 4, "-s", path, "-u", getpass.getuser()],
                            **settings)
        return self.await_socket(server, path)

    def await_socket(self, server, path):
        def listens():
            self.assertIsNone(server.popen.poll(), server.stderr())
            with socket.socket(socket.AF_UNIX) as probe:
                return probe.connect_ex(str(path)) == 0

        wait_for(listens)
        server.socket = path
        return server

    def drive(self, server, batches, prefix=(), protocol=()):
        return self.start([*prefix, BUILD / "tests/servers/drive", server.socket, batches,
                           *protocol])

    def counters(self, server):
        """What memcached itself has counted, by the scope that must agree."""
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(server.socket))
            connection.sendall(b"stats\r\nquit\r\n")
            lines = connection.makefile().read().splitlines()
        stats = dict(line.split()[1:3] for line in lines if line.startswith("STAT"))
        return {"process_get_command": int(stats["cmd_get"]),
                "complete_nread_ascii": int(stats["cmd_set"]),
                "process_delete_command": int(stats["delete_hits"]) + int(stats["delete_misses"])}

    def assert_counts(self, report, counters):
        scopes = scopes_of(report)
        self.assertEqual({name: scopes[name]["calls"] for name in counters}, counters)
        self.assertFalse(report["stale"])
