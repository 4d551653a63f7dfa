"""What the tests of functions that are switched on share."""
import platform
import subprocess
import unittest

from harness import BUILD, SOURCE, Case


@unittest.skipUnless(platform.machine() == "x86_64", "needs x86-64")
class Switching(Case):
    compiler, package = "gcc", "ringprof-gcc"

    def setUp(self):
        super().setUp()
        self.shell("cmake", "--install", BUILD, "--prefix", "prefix")
        self.cflags, self.libs = (
            self.shell("pkg-config", option, self.package,
                       PKG_CONFIG_PATH=next(self.folder.rglob("pkgconfig"))).split()
            for option in ("--cflags", "--libs"))

    def try_build(self, compiler, source, *flags, name="server"):
        return subprocess.run([compiler, "-O2", *flags, SOURCE / "tests/hosts" / source,
                               *self.cflags, *self.libs, "-Wl,--build-id", "-o", name],
                              cwd=self.folder, capture_output=True, text=True)

    def build(self, source, *flags, name="server"):
        compiler = {"gcc": "g++", "clang": "clang++"}[self.compiler]
        result = self.try_build(compiler if source.endswith("pp") else self.compiler, source,
                                *flags, name=name)
        if "libclang_rt.xray" in result.stderr and "No such file" in result.stderr:
            self.skipTest("needs clang's XRay runtime")
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return self.folder / name

    def order(self, server, letter):
        server.popen.stdin.write(letter.encode() + b"\n")
        return server
