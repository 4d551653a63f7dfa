"""The distribution's own memcached and nginx, sampled by ringprof and by perf at the same time.

Two samplers on one thread take the samples around a switch of threads from each other, as `Control`
shows with perf alone. So two perfs record beside ringprof, and each of our shares is held against
the range between their two.
"""
import os
import shutil
import signal
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import perf
from harness import BUILD, HOSTS, SOURCE, as_user, needs_root, wait_for
from memcached import Memcached
from stacks import stacks_of

STOCK = SOURCE / "build/memcached/stock/usr"
USER = as_user(61001)
# Enough that 3 points are over four standard errors of the difference between two shares.
SAMPLES = 11000
NGINX = """
daemon off; worker_processes 2; pid nginx.pid; error_log stderr;
events {{}}
http {{
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    access_log /dev/null; keepalive_requests 1000000000; open_file_cache max=10;
    server {{ listen unix:{0}; root .; location /end {{ return 200 "MN\\r\\n"; }} }}
}}
"""


def family(pid):
    children = subprocess.run(["pgrep", "-lP", str(pid)], capture_output=True).stdout.splitlines()
    return [pid, *(each for child in children if not child.endswith(b" signal-witness")
                   for each in family(int(child.split()[0])))]


def cpu_s(pids, with_kernel):
    fields = [Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split() for pid in pids]
    ticks = sum(int(each[11]) + with_kernel * int(each[12]) for each in fields)
    return ticks / os.sysconf("SC_CLK_TCK")


def shares(stacks):
    """In percent, by self and by total."""
    own, total, count = Counter(), Counter(), sum(stacks.values())
    for stack, samples in stacks.items():
        for name in stack[-1:]:
            own[name] += 100 * samples / count
        for name in set(stack):
            total[name] += 100 * samples / count
    return {"self": own, "total": total}


def widest_gaps(ours, *theirs):
    """By self and by total: how many points one of the ten hottest functions lies outside the range
    of their shares, and its name."""
    def gap(side, name):
        shares = [each[side][name] for each in theirs]
        return max(min(shares) - ours[side][name], ours[side][name] - max(shares), 0)

    return {side: max((gap(side, name), name) for each in (ours, *theirs)
                      for name, _ in each[side].most_common(10))
            for side in ours}


def show(title, gaps):
    print(title, *(f"{side} {gap:.1f} ({name})" for side, (gap, name) in gaps.items()), end="; ",
          flush=True)


class Recording:
    def setUp(self):
        super().setUp()
        self.recorders = {}
        self.share_folder()
        self.folder.chmod(0o777)
        (self.folder / "lib").mkdir()
        shutil.copy(BUILD / "lib/libringprof.so.0", self.folder / "lib")
        for program in (STOCK / "bin/memcached", STOCK / "sbin/nginx", HOSTS / "refuse_perf"):
            shutil.copy(program, self.bin)

    def record(self, pids, hz, with_kernel=True):
        """Each at a rate of its own, so that no two keep step."""
        hz += 14 * (1 + len(self.recorders))
        data = self.folder / f"{hz}.data"
        self.recorders[data] = self.start(
            [*perf.RECORD, *perf.WITH_STACKS, "-F", hz, "-o", data, "-p", ",".join(map(str, pids)),
             "-e", "cpu-clock" + ("" if with_kernel else ":u")])
        wait_for(data.exists)

    def load(self, server, pids, hz, with_kernel=True):
        while len(self.recorders) < 2:
            self.record(pids, hz, with_kernel)
        load = self.drive(server, 0, protocol=self.protocol)
        for second in range(1, 1 + SAMPLES // hz + 1):
            wait_for(lambda: cpu_s(pids, with_kernel) >= min(second, SAMPLES / hz), every_s=0.05)
        load.finish()
        for recorder in self.recorders.values():
            recorder.signal(signal.SIGINT)
            recorder.popen.wait()

    def recorded_shares(self, known, with_kernel):
        with ThreadPoolExecutor() as pool:
            both = [*pool.map(lambda data: perf.stacks(data, known, with_kernel), self.recorders)]
        self.assertGreater(min(sum(stacks.values()) for stacks in both), 0.7 * SAMPLES)
        show("perf against perf:", widest_gaps(*map(shares, both)))
        return [*map(shares, both)]


class Ways(Recording):
    def compare(self, server, ringprof, pids, sampler, hz):
        """Timers put the kernel's time on its caller, and an ordinary user sees none of it."""
        self.load(server, pids, hz, sampler != "perf-user")
        ringprof.signal(signal.SIGTERM)
        ringprof.finish()

        self.assertEqual({each["sampler"] for each in self.json("ps", self.output)["processes"]
                          if each["samples"] > 100}, {sampler})
        reply = self.json("hits", self.output, "--stacks")
        stacks = stacks_of(reply)
        # perf does not tell what it missed, so its shares are of the samples alone.
        reply["samples"] -= stacks.pop(("(not sampled)",), 0)
        ours = shares(stacks)
        theirs = self.recorded_shares(set(ours["total"]), sampler == "perf")
        whole = 100 - 100 * reply["cut_short"] / reply["samples"]
        gaps = widest_gaps(ours, *theirs)
        show(f"{reply['samples']} samples, {whole:.2f}% whole, ours against both:", gaps)
        self.assertGreater(reply["samples"], 0.7 * SAMPLES)
        self.assertGreaterEqual(whole, 99)
        for side, (gap, name) in gaps.items():
            self.assertLessEqual(gap, 3, (name, [each[side].most_common(12)
                                                 for each in (ours, *theirs)]))

    def check_attach(self, prefix, sampler):
        """The kernel starts a thread's timers in the order of their opening, so ours is between."""
        server = self.serve(prefix)
        self.record(family(server.pid), 2999)
        attach = self.start([*prefix, self.bin / "ringprof", "attach", server.pid, "--sample=2999",
                             "-o", self.output])
        wait_for(lambda: "[perf_event]" in Path(f"/proc/{attach.pid}/maps").read_text())
        self.compare(server, attach, family(server.pid), sampler, 2999)

    def check_run(self, prefix, sampler, hz):
        run = self.serve([*prefix, self.bin / "ringprof", "run", "--sample", hz, "-o", self.output,
                          "--"])
        self.compare(run, run, family(run.pid)[1:], sampler, hz)

    def test_attached(self):
        self.check_attach([], "perf")

    def test_run_by_an_ordinary_user(self):
        if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) != 2:
            self.skipTest("needs the kernel's default of perf_event_paranoid")
        self.check_run(USER, "perf-user", 2999)

    def test_run_with_perf_events_refused(self):
        self.check_run([*USER, self.bin / "refuse_perf"], "timers", 249)


@needs_root
class StockMemcached(Ways, Memcached):
    protocol = []

    def serve(self, prefix):
        return self.memcached(prefix=prefix, program=self.bin / "memcached")


@needs_root
class StockNginx(Ways, Memcached):
    protocol = ["http"]

    def serve(self, prefix):
        path = self.folder / "nginx.sock"
        (self.folder / "index.html").write_text("<p>Hello.\n")
        (self.folder / "nginx.conf").write_text(NGINX.format(path))
        server = self.await_socket(self.start([*prefix, self.bin / "nginx", "-p", self.folder,
                                               "-e", "stderr", "-c", "nginx.conf"]), path)
        wait_for(lambda: len(family(server.pid)) == 3 + ("run" in prefix))
        return server


@needs_root
class Control(Recording, Memcached):
    protocol = []

    def test_two_perfs_without_ringprof(self):
        """Their gap depends on the kernel and the hypervisor, so it is only shown."""
        server = self.memcached(program=self.bin / "memcached")
        self.load(server, [server.pid], 2999)
        self.recorded_shares(set(), True)
