"""The Debian package, and FetchContent. tests/system/test_install.py has the other two ways."""
import os
import pty
import select
import shutil

from harness import BUILD, SOURCE, Case, needs_root, wait_for

HEADERS = SOURCE / "tests/hosts/headers.c"


class Packages(Case):
    def check_program(self, *command, **settings):
        self.shell(*command, output=self.output, **settings)
        self.assertEqual(self.paths()["scopes/one/two/text/three"]["calls"], 1)

    def test_fetch_content_needs_nothing_of_the_daemons(self):
        repository = self.folder / "repository"
        shutil.copytree(SOURCE, repository,
                        ignore=shutil.ignore_patterns(".git", "build", "node_modules"))
        self.shell("sh", "-ec", "cd repository; git init -qb main; git add -A; "
                   "git -c user.name=test -c user.email=test commit -qm all")
        (self.folder / "CMakeLists.txt").write_text(f"""
            cmake_minimum_required(VERSION 3.16)
            project(outside C)
            include(FetchContent)
            FetchContent_Declare(ringprof GIT_REPOSITORY file://{repository} GIT_TAG main)
            FetchContent_MakeAvailable(ringprof)
            add_executable(app "{HEADERS}")
            target_link_libraries(app ringprof::ringprof)""")
        self.shell("cmake", "-B", "build", "-DCMAKE_DISABLE_FIND_PACKAGE_PkgConfig=ON")
        self.shell("cmake", "--build", "build", "-j2")
        self.check_program("build/app")

    def unpack(self):
        self.shell("cpack", "--config", BUILD / "CPackConfig.cmake")
        (self.deb,) = self.folder.glob("ringprof_*.deb")
        self.shell("dpkg", "-x", self.deb, "root")
        self.bin = self.folder / "root/usr/bin"
        return self.folder / "root/usr"

    def test_a_program_builds_against_the_package(self):
        usr = self.unpack()
        self.assertRegex(self.shell("dpkg", "-f", self.deb, "Depends"), r"libmicrohttpd.*libuv1")
        flags = self.shell("pkg-config", "--cflags", "--libs", "ringprof",
                           PKG_CONFIG_PATH=next(usr.rglob("pkgconfig"))).split()
        self.shell("cc", HEADERS, *flags, "-o", "app")
        self.check_program("./app", LD_LIBRARY_PATH=next(usr.rglob("libringprof.so")).parent)
        self.assertIn("No scope", self.cli("run", "--", "true").stdout)
        pages = list(usr.glob("share/man/man*/*"))
        self.assertEqual(len(pages), 3)
        for page in pages:
            self.assertEqual(self.shell("sh", "-c", f"groff -man -ww -z -Tutf8 {page} 2>&1"), "")

    @needs_root
    def test_dpkg_installs_it_and_systemd_accepts_the_unit(self):
        self.unpack()
        root = self.folder / "system"
        for folder in ("etc", "var/lib/dpkg/updates"):
            (root / folder).mkdir(parents=True)
        self.shell("dpkg", f"--root={root}", "--force-depends", "--force-script-chrootless",
                   "--log=/dev/null", "-i", self.deb)
        self.assertIn("ringprof:", (root / "etc/passwd").read_text())
        unit = root / "usr/lib/systemd/system/ringprofd.service"
        unit.write_text(unit.read_text().replace("ExecStart=", f"ExecStart={root}/usr/bin/"))
        self.assertEqual(self.shell("sh", "-c", f"systemd-analyze verify {unit} 2>&1",
                                    MANPATH=root / "usr/share/man"), "")
        self.shell("systemd-analyze", "security", "--offline=true", "--threshold=25", unit)

    def test_bash_and_zsh_complete(self):
        usr = self.unpack()
        self.daemon()
        self.await_state(self.host("nothing", name="webserver").ready().pid)
        shells = {
            ("bash", "--norc"): f". {usr}/share/bash-completion/completions/ringprof",
            ("zsh", "-f"): f"fpath+={usr}/share/zsh/vendor-completions; bindkey -e; "
                           "autoload compinit; compinit -uD"}
        for shell, start in shells.items():
            pid, terminal = pty.fork()
            if not pid:
                os.execvpe(
                    shell[0], shell,
                    self.environment(PATH=f"{self.bin}:{os.environ['PATH']}", TERM="xterm",
                                     HOME=self.folder))
            os.write(terminal, f"{start}\n".encode())
            for typed, wanted in (("ringprof exp\twebs\t--form\tspee\t",
                                   "ringprof export webserver --format speedscope"),
                                  ("ringprofd --history-si\t", "ringprofd --history-size")):
                result = self.folder / "line"
                os.write(terminal, f"{typed}\x01echo >{result} \n".encode())

                def has_line():
                    while select.select([terminal], [], [], 0)[0]:
                        os.read(terminal, 4096)
                    return result.exists() and result.read_text().strip()

                self.assertEqual(wait_for(has_line), wanted)
                result.unlink()
            os.close(terminal)
            os.waitpid(pid, 0)
