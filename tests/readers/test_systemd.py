"""The package's units under a real systemd, booted in a container with a network of its own."""
import json
import shutil
import subprocess

from harness import BUILD, HOSTS, SOURCE, Case, calls_of, needs_namespaces, scopes_of, wait_for

ADDRESS = "192.0.2.7"
HARDENED = """[Service]
ExecStart=/opt/test/host filters_itself "" 1
StandardInput=file:/opt/test/orders
StandardOutput=null
Environment=RINGPROF_SAMPLE=997
DynamicUser=yes
CapabilityBoundingSet=
MemoryDenyWriteExecute=yes
PrivateDevices=yes
PrivateNetwork=yes
ProtectProc=invisible
RestrictAddressFamilies=AF_UNIX
RestrictNamespaces=yes
RestrictRealtime=yes
SystemCallFilter=@system-service seccomp
SystemCallFilter=~@resources
"""
UNAWARE = """[Service]
ExecStart=/opt/test/private/unwound plain 0
StandardInput=file:/opt/test/orders
StandardOutput=null
User=nobody
"""


@needs_namespaces
class Systemd(Case):
    def boot(self):
        """On an empty root, with this machine's /usr under the package's."""
        self.shell("cpack", "--config", BUILD / "CPackConfig.cmake")
        self.shell("dpkg", "-x", next(self.folder.glob("ringprof_*.deb")), "package")
        root = self.folder / "root"
        for folder in ("usr", "etc/systemd/system", "etc/default", "opt/test"):
            (root / folder).mkdir(parents=True)
        for link in ("bin", "sbin", "lib", "lib64"):
            (root / link).symlink_to(f"usr/{link}")
        for file in ("/etc/os-release", "/etc/ld.so.cache"):
            shutil.copy(file, root / "etc")
        shutil.copytree("/etc/alternatives", root / "etc/alternatives", symlinks=True)
        shutil.copy(HOSTS / "host_static", root / "opt/test/host")
        (root / "opt/test/orders").write_text("\n" * 3000)
        (root / "etc/default/ringprofd").write_text(f"RINGPROFD_OPTIONS=--http {ADDRESS}:9464\n")
        (root / "etc/systemd/system/hardened.service").write_text(HARDENED)
        (root / "etc/systemd/system/unaware.service").write_text(UNAWARE)
        (root / "opt/test/private").mkdir(0o700)
        shutil.chown(root / "opt/test/private", "nobody")
        self.shell("gcc", "-O2", "-D_GNU_SOURCE", "-pthread", SOURCE / "tests/hosts/unwound.c",
                   "-o", root / "opt/test/private/unwound")
        machine = self.start(["unshare", "--mount", "sh", "-ec", """
            mount -t tmpfs none /run
            mount -t overlay -o lowerdir=package/usr:/usr none root/usr
            exec systemd-nspawn -qbD root --private-network --register=no --keep-unit \
                --capability=CAP_PERFMON,CAP_CHECKPOINT_RESTORE,CAP_IPC_LOCK \
                --system-call-filter=perf_event_open \
                --console=passive systemd.unit=basic.target systemd.firstboot=off"""])

        def find_init():
            self.assertIsNone(machine.popen.poll(), machine.stderr())
            return subprocess.run(["pgrep", "-xP", str(machine.pid), "systemd"], text=True,
                                  capture_output=True).stdout.strip()

        self.enter = ["nsenter", "--all", "--target", wait_for(find_init, every_s=0.1)]
        self.addCleanup(machine.popen.wait)
        self.addCleanup(subprocess.run, ["kill", "-KILL", self.enter[-1]])
        wait_for(lambda: self.inside("systemctl", "is-active", "basic.target") == "active", 0.1)

    def inside(self, *command):
        return subprocess.run([*self.enter, *command], text=True, capture_output=True,
                              env={"PATH": "/usr/bin:/usr/sbin"}).stdout.strip()

    def unit(self, name, field):
        return self.inside("systemctl", "show", "--value", "-p", field, name)

    def ringprof(self, *arguments):
        return json.loads(self.inside("ringprof", *arguments, "--json"))

    def test_the_unit_waits_for_its_address_and_serves_a_hardened_host(self):
        self.boot()
        self.inside("systemctl", "start", "ringprofd", "hardened")
        # systemd's own limit is five starts.
        wait_for(lambda: int(self.unit("ringprofd", "NRestarts")) > 5, every_s=0.2)
        self.inside("ip", "address", "add", ADDRESS, "dev", "lo")
        (facts,) = wait_for(lambda: self.ringprof("ps").get("processes"), every_s=0.2)
        pid = self.unit("hardened", "MainPID")
        self.assertEqual((facts["pid"], facts["sampler"]), (int(pid), "timers"))
        self.assertGreater(self.ringprof("hits", pid)["samples"], 0)

        self.inside("systemctl", "kill", "--signal=SEGV", "hardened")
        wait_for(lambda: self.ringprof("ps")["processes"][0]["state"] == "died", every_s=0.1)
        calls = calls_of(scopes_of(self.ringprof("report", pid)))
        self.inside("systemctl", "restart", "ringprofd")
        report = wait_for(lambda: (reply := self.ringprof("report", pid)).get("scopes") and reply)
        self.assertEqual((calls_of(scopes_of(report)), list(calls)), (calls, ["burn"]))

    def test_the_template_keeps_a_service_attached_and_the_daemon_names_its_functions(self):
        self.boot()
        self.inside("ip", "address", "add", ADDRESS, "dev", "lo")
        self.inside("systemctl", "enable", "ringprof-attach@unaware")
        for order in ("start", "restart"):
            self.inside("systemctl", order, "unaware")
            pid = self.unit("unaware", "MainPID")
            reply = wait_for(lambda: (found := self.ringprof("hits", pid)).get("samples", 0) > 50
                             and found, every_s=0.2)
            self.assertEqual((reply["hits"][0]["name"], reply["cut_short"]), ("leaf", 0))
            answer = self.inside("sh", "-c", f"""echo '{{"query":"hits","target":{pid}}}' |
                                                 socat -t5 - UNIX:/run/ringprof/query.sock""")
            self.assertEqual(json.loads(answer)["hits"][0]["name"], "leaf")
        self.inside("systemctl", "stop", "unaware")
        wait_for(lambda: self.unit("ringprof-attach@unaware", "ActiveState") == "inactive", 0.1)
