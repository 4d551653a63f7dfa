"""Starts real daemons and hosts in a temporary folder, and ends them afterwards.

TEST_BUILD is the build folder. TEST_HOST_BUILD is another one to take the hosts from, and
TEST_EMULATOR a command that runs them. TEST_SANITIZER is `address` or `thread` in such a build.
"""
import datetime
import http.client
import itertools
import json
import os
import re
import select
import shlex
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TEST_BUILD", SOURCE / "build/test")).resolve()
HOST_BUILD = Path(os.environ.get("TEST_HOST_BUILD", BUILD)).resolve()
HOSTS = HOST_BUILD / "tests/hosts"
EMULATOR = shlex.split(os.environ.get("TEST_EMULATOR", ""))
SANITIZER = os.environ.get("TEST_SANITIZER", "")
SEED = int(os.environ.get("TEST_SEED", "1"))
PATIENCE_S = float(os.environ.get("TEST_PATIENCE_S", "90"))
MIB = 1 << 20
HELLO, SNAPSHOT = 1, 2
INSTANCES = itertools.count(1)


def message(kind, serial=0, version=2, release=b"0.3.0", text=b"fake"):
    """From a host to the daemon."""
    return struct.pack("II16sIIqQ256s", 0x6b6e6c72, version, release, kind, serial, 0,
                       next(INSTANCES), text)


def works(*command):
    return subprocess.run(command, capture_output=True).returncode == 0


needs_root = unittest.skipUnless(os.geteuid() == 0, "needs root")
needs_namespaces = unittest.skipUnless(
    os.geteuid() == 0 and works("unshare", "-pmf", "--mount-proc", "true"), "needs namespaces")
follows_forks = unittest.skipIf(SANITIZER == "thread", "TSan forbids a thread after a fork")
unsanitized = unittest.skipIf(SANITIZER, "a sanitizer changes what is being tested")
native = unittest.skipIf(EMULATOR, "the emulator changes what is being tested")


def wait_for(condition, every_s=0.005):
    """Gives the condition's first true value."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError("the condition never came true")
        time.sleep(every_s)
    return value


def status_bytes(pid, *fields):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) * 1024 for line in lines if line.split(":")[0] in fields)


def as_user(uid, groups=""):
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}",
            f"--groups={groups}" if groups else "--clear-groups"]


def scopes_of(report):
    return {scope["name"]: scope for scope in report["scopes"]}


def paths_of(tree):
    """Nodes by their path, as "request/parse"; under "thread:" if threads are apart."""
    names = {}
    for node in tree["nodes"]:
        start = f"{node['thread']}:" if "thread" in node else ""
        names[node["id"]] = (start if node["parent"] is None
                             else names[node["parent"]] + "/") + node["name"]
    return {names[node["id"]]: node for node in tree["nodes"]}


def moment(text):
    return datetime.datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()


def outline(events):
    return [(event["name"], event["depth"]) for event in events]


def series_of(text):
    """Prometheus's text, by the metric and its labels as they are written."""
    pairs = [line.rsplit(" ", 1) for line in text.split("\n") if line and line[0] != "#"]
    assert len(dict(pairs)) == len(pairs), "a series comes twice"
    return {name: float(value) for name, value in pairs}


def calls_of(rows):
    return {name: row["calls"] for name, row in rows.items()}


class Process:
    def __init__(self, command, environment, folder):
        self.errors = tempfile.TemporaryFile()
        self.popen = subprocess.Popen(
            [str(word) for word in command], env=environment, cwd=folder, bufsize=0,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.errors,
            start_new_session=True)
        self.pid = self.popen.pid

    def stderr(self):
        return os.pread(self.errors.fileno(), MIB, 0).decode(errors="replace")

    def line(self):
        if not select.select([self.popen.stdout], [], [], PATIENCE_S)[0]:
            raise AssertionError(f"no line from {self.popen.args}: {self.stderr()}")
        return self.popen.stdout.readline().decode().strip()

    def ready(self):
        line = self.line()
        assert line == "ready", f"{self.popen.args} said {line!r}: {self.stderr()}"
        return self

    def go(self):
        self.popen.stdin.write(b"\n")
        return self

    def do(self, name, calls, microseconds=0):
        """For the scenario `on_demand`."""
        self.popen.stdin.write(f"{name} {calls} {microseconds}\n".encode())
        return self.ready()

    def signal(self, number):
        os.kill(self.pid, number)

    def await_threads(self, state):
        """Until all are in that state, such as S for asleep."""
        wait_for(lambda: all((task / "stat").read_text().rpartition(") ")[2][0] == state
                             for task in Path(f"/proc/{self.pid}/task").iterdir()))

    def stop(self):
        self.signal(signal.SIGSTOP)
        self.await_threads("T")

    def finish(self, status=0):
        """Closes its input, and gives the words that it printed."""
        output = self.popen.communicate(timeout=PATIENCE_S)[0].decode()
        assert self.popen.returncode == status, \
            f"{self.popen.args} ended with {self.popen.returncode}: {self.stderr()}"
        assert "Sanitizer" not in self.stderr(), self.stderr()
        return [word for word in output.split() if word != "ready"]

    def end(self):
        if self.errors.closed:
            return
        if self.popen.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)
        self.popen.wait()
        text = self.stderr()
        for stream in (self.popen.stdin, self.popen.stdout, self.errors):
            stream.close()
        assert "Sanitizer" not in text and "runtime error" not in text, text


class Connection:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(path))
        self.socket.settimeout(PATIENCE_S)
        self.reader = self.socket.makefile("rb")

    def send(self, data):
        self.socket.sendall(data)
        return self

    def reply(self):
        return json.loads(self.reader.readline().decode())

    def ask(self, query, target=None, **fields):
        request = {"query": query, "target": target, **fields}
        return self.send(json.dumps(request).encode() + b"\n").reply()

    def close(self):
        self.reader.close()
        self.socket.close()


class Case(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(prefix="ringprof-", dir="/tmp"))
        self.addCleanup(shutil.rmtree, self.folder)
        self.run_dir, self.state_dir = self.folder / "run", self.folder / "state"
        self.output = self.folder / "out.ringprof"
        self.bin, self.hosts = BUILD / "bin", HOSTS

    def environment(self, **settings):
        """`budget="5%"` sets RINGPROF_BUDGET; a name in capitals stands as it is; None unsets."""
        result = {name: value for name, value in os.environ.items()
                  if not name.startswith("RINGPROF") and name not in ("COLUMNS", "NO_COLOR")}
        for name, value in {"dir": self.run_dir, **settings}.items():
            if value is not None:
                result[name if name.isupper() else f"RINGPROF_{name.upper()}"] = str(value)
        return result

    def start(self, command, **settings):
        process = Process(command, self.environment(**settings), self.folder)
        self.addCleanup(process.end)
        return process

    def host(self, *arguments, program="host", prefix=(), **settings):
        command = [*prefix, *EMULATOR, self.hosts / program, *arguments]
        return self.start(command, **settings)

    def run_host(self, *arguments, status=0, **settings):
        """Runs a host to its end, with its snapshot going to `self.output`."""
        return self.host(*arguments, **{"output": self.output, **settings}).finish(status)

    def daemon(self, *arguments, prefix=(), **settings):
        command = [*prefix, self.bin / "ringprofd", "--state-dir", self.state_dir, *arguments]
        daemon = self.start(command, **settings)
        wait_for(lambda: "listening" in daemon.stderr() or daemon.popen.poll() is not None)
        self.assertIsNone(daemon.popen.poll(), daemon.stderr())
        self.addCleanup(self.stop_daemon, daemon)
        return daemon

    def http_daemon(self, *arguments, port=0, **options):
        """Sets `port`, `token` and `link` on the daemon, and makes it the one that `get` asks."""
        daemon = self.web = self.daemon("--http", port, *arguments, **options)
        found = re.search(r"http://127.0.0.1:(\d+)/\?token=(\w+)", daemon.stderr())
        daemon.link, daemon.port, daemon.token = found[0], int(found[1]), found[2]
        return daemon

    def get(self, path, status=200, headers=None, method="GET"):
        connection = http.client.HTTPConnection("127.0.0.1", self.web.port, timeout=PATIENCE_S)
        try:
            connection.request(method, path, headers={"Authorization": f"Bearer {self.web.token}"}
                               if headers is None else headers)
            response = connection.getresponse()
            response.body = response.read()
        finally:
            connection.close()
        self.assertEqual(response.status, status, response.body[:500])
        return response

    def shell(self, *command, stdin=None, **settings):
        result = subprocess.run([str(word) for word in command], cwd=self.folder, text=True,
                                input=stdin, env=self.environment(**settings), capture_output=True)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout

    def stop_daemon(self, daemon):
        if daemon.popen.returncode is None:
            daemon.signal(signal.SIGCONT)
            daemon.signal(signal.SIGTERM)
            daemon.finish()

    def share_folder(self):
        """Lets other users into the folder, and at copies of the programs."""
        self.folder.chmod(0o755)
        self.bin = self.hosts = Path(shutil.copytree(BUILD / "bin", self.folder / "bin"))
        shutil.copy(HOSTS / "host_static", self.hosts / "host")

    def share_libraries(self):
        """The same, and at those that `run` preloads."""
        self.share_folder()
        shutil.copytree(BUILD / "lib", self.folder / "lib", symlinks=True,
                        ignore=shutil.ignore_patterns("CMakeFiles", "*.[ao]"))

    def cli(self, *arguments, status=0, prefix=(), **settings):
        command = [str(word) for word in (*prefix, self.bin / "ringprof", *arguments)]
        result = subprocess.run(command, env=self.environment(**settings), cwd=self.folder,
                                capture_output=True, text=True, timeout=PATIENCE_S)
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        self.assertNotIn("Sanitizer", result.stderr)
        return result

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).stdout)

    def scopes(self, target=None):
        return scopes_of(self.json("report", target or self.output))

    def paths(self, target=None, *options):
        return paths_of(self.json("tree", target or self.output, *options))

    def facts(self, target=None):
        (process,) = self.json("ps", target or self.output)["processes"]
        return process

    def warnings(self, target=None):
        return [warning["code"] for warning in self.facts(target)["warnings"]]

    def connect(self):
        connection = Connection(self.run_dir / "query.sock")
        self.addCleanup(connection.close)
        return connection

    def ask(self, query, target=None, **fields):
        connection = Connection(self.run_dir / "query.sock")
        try:
            return connection.ask(query, target, **fields)
        finally:
            connection.close()

    def states(self):
        return {process["pid"]: process["state"] for process in self.ask("ps")["processes"]}

    def await_state(self, pid, state="live"):
        wait_for(lambda: self.states().get(pid) == state)

    def await_dump(self, folder=None, pattern="*.ringprof"):
        return wait_for(lambda: sorted((folder or self.folder).glob(pattern)))[-1]

    def assert_adds_up(self, tree):
        """A node's total is its self time plus its children's totals."""
        inside = {node["id"]: 0 for node in tree["nodes"]}
        for node in tree["nodes"]:
            if node["parent"] is not None:
                self.assertLess(node["parent"], node["id"])
                inside[node["parent"]] += node["total_ns"]
        scopes = [node for node in tree["nodes"] if node["kind"] != "span"]
        for node in scopes:
            self.assertEqual(node["total_ns"], node["self_ns"] + inside[node["id"]])
        roots = sum(node["total_ns"] for node in scopes if node["parent"] is None)
        self.assertEqual(roots, tree["total_ns"] + tree["idle_ns"])
