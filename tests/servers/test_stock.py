"""The distribution's own memcached and nginx, sampled by ringprof and by perf at the same time."""
import os
import shutil
import signal
import subprocess
from collections import Counter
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
    children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split()
    return [pid, *(each for child in children for each in family(int(child)))]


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


class Ways:
    """Two samplers on one thread take the samples around a switch of threads from each other: some
    points' worth, one way or the other by the order in which the kernel starts their timers. So the
    server has a core to itself, and memcached has one worker for it."""

    def setUp(self):
        super().setUp()
        self.pin, self.load_prefix = (["taskset", "-c", core]
                                      for core in [*os.sched_getaffinity(0)][:2])
        self.share_folder()
        self.folder.chmod(0o777)
        (self.folder / "lib").mkdir()
        shutil.copy(BUILD / "lib/libringprof.so.0", self.folder / "lib")
        for program in (STOCK / "bin/memcached", STOCK / "sbin/nginx", HOSTS / "refuse_perf"):
            shutil.copy(program, self.bin)

    def compare(self, server, ringprof, pids, sampler, hz):
        """Timers put the kernel's time on its caller, and an ordinary user sees none of it."""
        with_kernel = sampler != "perf-user"
        recorder = self.start([*perf.RECORD, *perf.WITH_STACKS, "-F", hz + 14, "-o", "perf.data",
                               "-e", "cpu-clock" + ("" if with_kernel else ":u"),
                               "-p", ",".join(map(str, pids))])
        wait_for((self.folder / "perf.data").exists)
        load = self.drive(server, 0, self.load_prefix, self.protocol)
        for second in range(1, 1 + SAMPLES // hz + 1):
            wait_for(lambda: cpu_s(pids, with_kernel) >= min(second, SAMPLES / hz), every_s=0.05)
        load.finish()
        recorder.signal(signal.SIGINT)
        recorder.popen.wait()
        ringprof.signal(signal.SIGTERM)
        ringprof.finish()

        self.assertEqual({each["sampler"] for each in self.json("ps", self.output)["processes"]
                          if each["samples"] > 100}, {sampler})
        reply = self.json("hits", self.output, "--stacks")
        ours = shares(stacks_of(reply))
        stacks = perf.stacks(self.folder / "perf.data", set(ours["total"]), sampler == "perf")
        theirs = shares(stacks)
        whole = 100 - 100 * reply["cut_short"] / reply["samples"]
        gaps = {side: max((abs(ours[side][name] - theirs[side][name]), name)
                          for each in (ours, theirs) for name, _ in each[side].most_common(10))
                for side in ours}
        print(f"{reply['samples']} samples, {whole:.2f}% whole; widest gaps in points:",
              *(f"{side} {gap:.1f}" for side, (gap, _) in gaps.items()), end=" ", flush=True)
        self.assertGreater(min(reply["samples"], sum(stacks.values())), 0.7 * SAMPLES)
        self.assertGreaterEqual(whole, 99)
        for side, (gap, name) in gaps.items():
            self.assertLessEqual(gap, 3, (name, ours[side].most_common(12),
                                          theirs[side].most_common(12)))

    def check_attach(self, prefix, sampler):
        server = self.serve([*self.pin, *prefix])
        attach = self.start([*prefix, self.bin / "ringprof", "attach", server.pid, "--sample=2999",
                             "-o", self.output])
        self.compare(server, attach, family(server.pid), sampler, 2999)

    def check_run(self, prefix, sampler, hz):
        run = self.serve([*self.pin, *prefix, self.bin / "ringprof", "run", "--sample", hz,
                          "-o", self.output, "--"])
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
        return self.memcached(prefix=prefix, program=self.bin / "memcached", workers=1)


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
