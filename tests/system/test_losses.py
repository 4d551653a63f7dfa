"""Full disks and kills of the daemon: each call is in the history, or counted as missing.

TEST_KILLS is how often the daemon is killed at a random moment.
"""
import concurrent.futures
import os
import random
import signal
import struct
import threading
import time
import zlib
from pathlib import Path

from harness import (MIB, SEED, Case, as_user, calls_of, follows_forks, needs_namespaces,
                     needs_root, scopes_of, unsanitized, wait_for, works)

KILLS = int(os.environ.get("TEST_KILLS", "8"))
CALLS = 10


class Losses(Case):
    def job(self, scope="request", **settings):
        """It has made its calls, and ends when it is told to."""
        return self.host("calls", scope, CALLS, **settings).ready()

    def kill(self, daemon):
        daemon.signal(signal.SIGKILL)
        daemon.finish(-signal.SIGKILL)

    def past(self, target="host"):
        """The calls by scope, the missing processes, and the other warnings."""
        reply = self.ask("report", target, last="1h")
        return (calls_of(scopes_of(reply)), reply["missing_processes"],
                [warning["code"] for warning in reply["warnings"]
                 if warning["code"] != "missing_processes"])


class Kills(Losses):
    def test_those_that_have_just_ended_are_kept_or_counted_once(self):
        daemon = self.daemon()
        for _ in range(20):
            self.job().finish()
        self.assertEqual(self.scopes("host")["request"]["calls"], 20 * CALLS)
        for _ in range(2):
            self.kill(daemon)
            daemon = self.daemon()
            calls, missing, warnings = self.past()
            self.assertEqual((calls.get("request", 0) + missing * CALLS, warnings),
                             (20 * CALLS, ["daemon_outage"]))
        self.assertIn("daemon was killed", self.cli("report", "--last", "1h").stdout)

    def test_only_one_that_ends_without_a_daemon_is_missing(self):
        daemon = self.daemon("--history-step", "100ms")
        gone, late, survivor = (self.host("on_demand").ready().do(name, 1)
                                for name in ("gone", "late", "survivor"))
        wait_for(lambda: any(window["calls"]
                             for window in self.ask("trend", gone.pid, name="gone")["windows"]))
        late.stop()
        self.stop_daemon(daemon)
        gone.do("unseen", 1).finish()
        self.daemon()
        self.assertEqual(self.past(gone.pid), ({"gone": 1}, 1, []))
        late.signal(signal.SIGKILL)
        late.finish(-signal.SIGKILL)
        survivor.finish()
        self.assertEqual(self.past(survivor.pid), ({"survivor": 1}, 0, []))
        self.assertEqual(self.past()[1:], (2, []))

    def test_a_damaged_ledger_counts_as_a_kill(self):
        daemon = self.daemon()
        self.job().finish()
        self.stop_daemon(daemon)
        ledger = self.state_dir / "history-1/ledger"
        whole = ledger.read_bytes()
        for damaged in (whole[:100], whole[:16] + random.Random(SEED).randbytes(5000)):
            ledger.write_bytes(damaged)
            daemon = self.daemon()
            calls, missing, warnings = self.past()
            self.assertEqual((calls, missing), ({"request": CALLS}, 0))
            self.assertTrue(warnings or len(damaged) > 100)
            self.stop_daemon(daemon)


class Arrivals(Losses):
    def file(self, uid=os.geteuid()):
        return self.run_dir / f"arrivals-{uid}"

    def test_those_that_no_daemon_heard_are_counted_once(self):
        daemon = self.daemon()
        daemon.stop()
        self.job("unread").finish()
        self.kill(daemon)
        self.job("refused").finish()
        self.job("killed").end()
        survivor = self.job("survivor")
        (self.run_dir / "hosts.sock").unlink()
        self.job("before listen").finish()
        daemon = self.daemon()
        survivor.finish()
        self.assertEqual(self.past()[:2], ({"survivor": CALLS}, 4))
        self.kill(daemon)
        self.daemon()
        self.assertEqual(self.past()[:2], ({"survivor": CALLS}, 4))

    def test_nothing_is_noted_unless_a_daemon_is_due(self):
        self.run_dir.mkdir()
        self.job().finish()
        self.assertEqual(list(self.run_dir.iterdir()), [])
        self.stop_daemon(self.daemon())
        self.job().finish()
        self.assertEqual(self.file().read_bytes(), b"")

    def test_a_full_file_stops_growing_and_is_emptied(self):
        self.kill(self.daemon())
        self.job().finish()
        whole = self.file().read_bytes()
        self.file().write_bytes(whole + b"".join(struct.pack("Q", instance) + whole[-88:]
                                                 for instance in range(1, 4095)))
        for _ in range(3):
            self.job().finish()
        self.assertEqual(self.file().stat().st_size, 4097 * 96)
        self.daemon()
        self.assertEqual((self.past()[1], self.file().stat().st_size), (4096, 96))

    def test_a_host_writes_to_nothing_else_in_its_place(self):
        self.run_dir.mkdir()
        other = self.folder / "other"
        other.write_text("precious")
        for make in (os.mkfifo, lambda path: os.symlink(other, path),
                     lambda path: os.link(other, path)):
            make(self.file())
            self.job().finish()
            self.stop_daemon(self.daemon())
            self.file().unlink()
            self.assertEqual(other.read_text(), "precious")

    @needs_root
    def test_users_have_only_their_own(self):
        self.share_folder()
        daemon = self.daemon()
        for uid in (901, 902, 61001):
            self.job(name=f"of-{uid}", prefix=as_user(uid)).finish()
        self.past("of-901")
        self.kill(daemon)
        for path in (self.file(901), self.file(61001)):
            self.assertFalse(works(*as_user(902), "sh", "-c", ': >>"$0"', path))
        self.assertFalse(self.file(61001).exists())
        self.shell(*as_user(902), "sh", "-c", 'yes | head -c 2000000 >>"$0"', self.file(902))
        self.job(name="of-901", prefix=as_user(901)).finish()
        self.daemon()
        self.assertEqual(self.past("of-901")[:2], ({"request": CALLS}, 1))
        self.assertEqual(self.file(902).stat().st_size, 96)


@needs_namespaces
class FullDisk(Losses):
    def setUp(self):
        super().setUp()
        self.state_dir.mkdir()
        self.holder = self.start([
            "unshare", "--mount", "sh", "-c",
            f'mount -t tmpfs -o size={8 + KILLS // 2}m none "$0" && echo ready && exec cat',
            self.state_dir]).ready()
        self.disk = Path(f"/proc/{self.holder.pid}/root{self.state_dir}")

    def daemon(self):
        return super().daemon(prefix=["nsenter", "--mount", "--target", self.holder.pid])

    def fill(self):
        with open(self.disk / "filler", "ab", buffering=0) as filler, self.assertRaises(OSError):
            while True:
                filler.write(bytes(MIB))

    def empty(self):
        (self.disk / "filler").unlink(missing_ok=True)

    def test_what_it_refuses_is_served_and_written_once_there_is_room(self):
        daemon = self.daemon()
        self.job().finish()
        self.past()
        self.fill()
        for _ in range(80):
            self.job().finish()
        crashed = self.job("last")
        crashed.signal(signal.SIGKILL)
        self.await_state(crashed.pid, "died")
        calls = {"request": 81 * CALLS, "last": CALLS}
        self.assertEqual(self.past(), (calls, 0, []))
        self.assertIn("dump_failed", self.warnings(crashed.pid))
        self.assertRegex(" ".join(self.cli("doctor", status=1).stdout.split()),
                         f"{self.state_dir}: No space left")

        self.empty()
        wait_for(lambda: not self.ask("storage")["unwritten_bytes"])
        wait_for(lambda: "dump_failed" not in self.warnings(crashed.pid))
        self.cli("doctor")
        self.kill(daemon)
        self.daemon()
        self.assertEqual(self.past()[:2], (calls, 0))
        self.assertEqual(self.scopes(crashed.pid)["last"]["calls"], CALLS)

    @follows_forks
    def test_a_crowd_that_was_only_in_memory_is_counted_after_a_stop(self):
        daemon = self.daemon()
        self.fill()
        server = self.host("fork_burst", 100, "exit", 0).ready()
        for _ in range(3):
            server.go().ready()
            self.assertEqual(self.past()[1], 0)
        self.stop_daemon(daemon)
        self.daemon()
        self.assertEqual(self.past()[1], 300)

    def run_job(self, dice, name, jobs, lingering):
        scope = f"call-{len(jobs)}"
        job = self.job(scope, name=name)
        jobs.append((job.pid, scope))
        fate = dice.random()
        if fate < 0.02:
            dice.choice((self.fill, self.empty, self.empty))()
        if fate < 0.1:
            lingering.append(job)
            return
        if fate >= 0.13:
            job.finish()
        job.end()

    def kept_and_missing(self, name, scopes):
        calls, missing, warnings = self.past(name)
        self.assertEqual(warnings, ["daemon_outage"])
        self.assertLessEqual(set(calls.values()), {CALLS}, name)
        # One that has a point from its lifetime may be missing and yet have its calls.
        self.cli("dump", name, "--last", "1h", "-o", self.output)
        for process in self.json("ps", self.output)["processes"]:
            if process["pid"] and process["missing_processes"]:
                calls.pop(scopes[process["pid"]], None)
        return len(calls), missing

    def test_over_random_kills_each_call_is_kept_or_counted(self):
        print("seed", SEED)
        moments, dice = random.Random(SEED), random.Random(SEED)
        names, lingering = {}, []
        daemon = self.daemon()
        for turn in range(KILLS):
            killer = threading.Timer(moments.uniform(0, moments.choice((0.05, 0.3, 1.3))),
                                     daemon.signal, [signal.SIGKILL])
            killer.start()
            name = f"job-{turn // 2}"
            jobs = names.setdefault(name, [])
            while killer.is_alive():
                self.run_job(dice, name, jobs, lingering)
            daemon.finish(-signal.SIGKILL)
            daemon.end()
            dice.shuffle(lingering)
            for _ in range(len(lingering) // 2):
                lingering[-1].finish()
                lingering.pop().end()
            self.run_job(dice, name, jobs, lingering)
            moments.choice((self.fill, self.empty, self.empty))()
            # Jobs go on while the next daemon starts.
            with concurrent.futures.ThreadPoolExecutor() as pool:
                starting = pool.submit(self.daemon)
                while not starting.done():
                    self.run_job(dice, name, jobs, lingering)
            daemon = starting.result()
        self.empty()
        for job in lingering:
            job.finish()
        self.past(name)
        wait_for(lambda: not self.ask("storage")["unwritten_bytes"])

        counts = {name: self.kept_and_missing(name, dict(jobs)) for name, jobs in names.items()}
        print(KILLS, "kills: %d kept, %d missing" % tuple(map(sum, zip(*counts.values()))))
        self.assertEqual({name: sum(pair) for name, pair in counts.items()},
                         {name: len(jobs) for name, jobs in names.items()})


@needs_namespaces
class Volume(Case):
    def test_it_can_be_unmounted_soon_after_its_program_has_ended(self):
        self.daemon()
        (self.folder / "volume").mkdir()
        holder = self.start(["unshare", "--mount", "sh", "-c", "mount -t tmpfs none volume && "
                             'cp "$0" volume/app && echo ready && exec cat',
                             self.hosts / "host_static"]).ready()
        inside = ["nsenter", "--mount", "--target", str(holder.pid)]
        app = self.start([*inside, self.folder / "volume/app", "on_demand"], sample=999).ready()
        wait_for(lambda: self.ask("hits", app.do("work", 1, 50000).pid,
                                  module="app").get("samples"))
        app.finish()
        self.await_state(app.pid, "exited")
        start = time.monotonic()
        wait_for(lambda: works(*inside, "umount", self.folder / "volume"), every_s=0.2)
        self.assertLess(time.monotonic() - start, 30, "an unused file would stay for 45 s")


class Output(Case):
    def test_a_file_that_cannot_be_written_gets_one_line(self):
        for program in ("host", "host_static"):
            host = self.host("calls", "work", 1, program=program, output="nowhere/out.ringprof")
            host.finish()
            self.assertEqual(host.stderr(), f'ringprof: cannot write RINGPROF_OUTPUT="{self.folder}'
                             '/nowhere/out.ringprof"; No such file or directory.\n')

    @unsanitized
    def test_a_standard_error_that_is_full_too_does_not_end_the_host(self):
        self.run_host("calls", "work", 1, prefix=["prlimit", "--fsize=10"], output="nowhere/out")


class Reading(Case):
    def test_high_ids_cost_no_more_than_low_ones(self):
        def number(value):
            return bytes([value & 127 | 128]) + number(value >> 7) if value > 127 else b"%c" % value

        def text(content):
            return number(len(content)) + content

        def item(kind, numbers, *texts):
            return number(kind) + text(number(len(numbers)) + b"".join(map(number, numbers))
                                       + b"".join(map(text, texts)))

        def cpu_s(name_id):
            data = b"\x89RINGPROF\r\n\x1a" + struct.pack("<I", 2) + b"".join(
                item(1, [pid, 0, pid, 2, 0, 1], b"x", b"0.2", b"", b"")
                + item(2, [name_id, 0], b"a") for pid in range(1, 3001)) + b"\0\4"
            self.output.write_bytes(data + struct.pack("<I", zlib.crc32(data)))
            before = sum(os.times()[2:4])
            self.cli("report", self.output)
            return sum(os.times()[2:4]) - before

        self.assertLess(cpu_s(2**20 - 1), 5 * cpu_s(3) + 1)
