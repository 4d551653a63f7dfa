"""An emulated machine with Debian's kernel and systemd, which runs shell scripts. It boots once.

    result = guest.run("ringprof doctor", {"kernel.perf_event_paranoid": 2})

A script has busybox, the files of the package, and the programs that `run` adds.
"""
import atexit
import base64
import functools
import itertools
import json
import os
import select
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

WORK = Path(os.environ["TEST_GUEST"])
PROCESSORS = 2
LOCKED_KIB = 8192  # systemd's default limit
TIMEOUT_S = 90

# Scripts may call this: `await COMMAND...` returns once the command succeeds, or fails in 30 s.
PRELUDE = """await() {
    local end=$(($(date +%s) + 30))
    until "$@"; do
        [ "$(date +%s)" -lt $end ] || { echo "gave up waiting for: $*" >&2; return 1; }
        sleep 0.05
    done
}
"""


@dataclass
class Result:
    status: int
    output: str
    errors: str
    kernel_log: str = ""  # what the kernel logged meanwhile

    def __str__(self):
        return f"status {self.status}\n{self.output[:2000]}\n{self.errors}\n{self.kernel_log}"

    def check(self):
        if self.status:
            raise AssertionError(f"the script failed with {self}")
        return self

    def json(self):
        return json.loads(self.check().output)


class Machine:
    """qemu, and the other end of the serial port that `init` serves."""

    def __init__(self):
        self.console = WORK / "console.log"
        self.qemu = subprocess.Popen(
            ["qemu-system-x86_64", "-accel", "tcg", "-nic", "none", "-smp", str(PROCESSORS),
             "-m", "2G", "-nodefaults", "-display", "none", "-no-reboot",
             "-kernel", WORK / os.environ["TEST_KERNEL"], "-initrd", WORK / "initramfs",
             "-append", "console=ttyS0 quiet panic=-1",
             "-serial", f"file:{self.console}", "-serial", "stdio"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        atexit.register(self.stop)
        self.read_line()

    def stop(self):
        self.qemu.kill()
        self.qemu.wait()

    def read_line(self):
        line = b""
        while not line.endswith(b"\n"):
            is_ready = select.select([self.qemu.stdout], [], [], TIMEOUT_S + 30)[0]
            part = os.read(self.qemu.stdout.fileno(), 65536) if is_ready else b""
            if not part:
                self.stop()
                raise RuntimeError(f"the guest does not answer. See {self.console}")
            line += part
        return line

    def run_as_root(self, script):
        self.qemu.stdin.write(base64.b64encode(script.encode()) + b"\n")
        self.qemu.stdin.flush()
        status, *texts = self.read_line().split(b",")
        return Result(int(status), *(base64.b64decode(t).decode(errors="replace") for t in texts))


@functools.cache
def machine():
    return Machine()


class User:
    """An ordinary user with a folder. Each is new, since the kernel counts locked memory by user.
    User(0) is root."""
    uids = itertools.count(1000)

    def __init__(self, uid=None):
        self.uid = next(self.uids) if uid is None else uid

    def run(self, script, sysctls=None):
        """Runs `sh -e` in the user's folder, with Debian's settings but for `sysctls`. Those are
        put back afterwards, and whatever is left in the script's process group is killed."""
        uid = self.uid
        changes = "".join(f"sysctl {name} >>/run/sysctls; sysctl -qw {name}={value}\n"
                          for name, value in (sysctls or {}).items())
        result = machine().run_as_root(f"""
            : >/run/sysctls
            {changes}
            mkdir -p /home/{uid}; cd /home/{uid}; chown {uid}:{uid} .
            ulimit -l {LOCKED_KIB}
            HOME=$PWD timeout -s KILL {TIMEOUT_S} \\
                /usr/bin/setpriv --reuid {uid} --regid {uid} --clear-groups \\
                sh -ec {shlex.quote(PRELUDE + script)}
            """)
        result.kernel_log = machine().run_as_root(
            "sysctl -qp /run/sysctls; dmesg -c").check().output
        return result


def run(script, sysctls=None):
    """Runs one script as a new ordinary user."""
    return User().run(script, sysctls)
