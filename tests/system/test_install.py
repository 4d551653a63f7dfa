"""What a user compiles against."""
import os
import platform
import re
import shutil

from harness import BUILD, SOURCE, Case, unsanitized

HEADERS = SOURCE / "tests/hosts/headers.c"


@unsanitized
class Install(Case):
    def install(self):
        """Installs, and then moves the tree."""
        self.shell("cmake", "--install", BUILD, "--prefix", self.folder / "first")
        return (self.folder / "first").rename(self.folder / "moved")

    def test_pkg_config_builds_the_classic_example(self):
        prefix = self.install()
        flags = self.shell("pkg-config", "--cflags", "--libs", "ringprof",
                           PKG_CONFIG_PATH=next(prefix.rglob("pkgconfig"))).split()
        self.shell("cc", "-DPROFILE", SOURCE / "docs/examples/classic.c", *flags, "-o", "classic")
        self.shell("./classic", output=self.output)
        self.assertRegex((self.folder / "profile.txt").read_text(),
                         r" 1 +[\d.]+ +main loop,\n.* 8 +[\d.]+ +step,\n$")
        self.assertIn("main loop", self.shell(prefix / "bin/ringprof", "tree", self.output))
        self.assertIn("Usage", self.shell(prefix / "bin/ringprofd", "--help"))

    def test_the_readmes_program_gives_the_readmes_rows(self):
        readme, hello = (SOURCE / "README.md").read_text(), SOURCE / "docs/examples/hello.c"
        self.assertIn(hello.read_text(), readme)
        self.shell("env", "RINGPROF_OUTPUT=hello.ringprof", BUILD / "docs/examples/hello")
        row = r"(?m)^( *[a-z]+) +[\d.]+ m?s +[\d.]+% +[\d.]+ m?s +(\d+) "
        self.assertEqual(re.findall(row, self.cli("tree", "hello.ringprof").stdout),
                         [("request", "100"), ("  flush", "10")])
        self.assertEqual(re.findall(row, readme), [("request", "100"), ("  flush", "10")])

    def test_a_static_pie_runs(self):
        self.shell("cmake", "--install", BUILD, "--prefix", "/usr", DESTDIR=self.folder / "system")
        for prefix, options in ((self.install(), ["--static"]), (self.folder / "system", [])):
            flags = self.shell("pkg-config", *options, "--cflags", "--libs", "ringprof",
                               PKG_CONFIG_PATH=next(prefix.rglob("pkgconfig"))).split()
            self.shell("cc", "-static-pie", "-s", "-Wl,--gc-sections", HEADERS, *flags)
            self.assertRegex(self.cli("run", "./a.out").stdout, r"(?m)^one ")
            self.shell("./a.out", output=self.output)
            self.assertEqual(self.paths()["scopes/one/two/text/three"]["calls"], 1)
            self.output.unlink()

    def test_it_runs_inside_a_library_that_is_loaded_after_libc(self):
        (self.folder / "middle.c").write_text(
            "void plugin_work(void); void work(void) { plugin_work(); }")
        (self.folder / "main.c").write_text("void work(void); int main(void) { work(); }")
        here = ["-L.", f"-Wl,-rpath,{self.folder}"]
        for binding in ("--exclude-libs,ALL", "-Bsymbolic-functions", "-Bsymbolic"):
            self.shell("cc", "-shared", "-fPIC", '-DPLUGIN_NAME="inner"', f"-I{SOURCE}/include",
                       SOURCE / "tests/hosts/plugin.c", BUILD / "lib/libringprof.a", "-pthread",
                       f"-Wl,{binding}", "-o", "libinner.so")
            self.shell("cc", "-shared", "-fPIC", "middle.c", *here, "-linner", "-o", "libmiddle.so")
            self.shell("cc", "main.c", *here, "-lmiddle")
            self.shell("./a.out", output=self.output)
            self.assertEqual(self.scopes()["inner"]["calls"], 1)
            self.output.unlink()

    def test_the_cmake_package_has_both_libraries(self):
        prefix = self.install()
        (self.folder / "CMakeLists.txt").write_text(f"""
            cmake_minimum_required(VERSION 3.16)
            project(outside C)
            find_package(ringprof 0.1 REQUIRED)
            foreach(library ringprof static)
                add_executable(with_${{library}} "{HEADERS}")
                target_link_libraries(with_${{library}} ringprof::${{library}})
            endforeach()""")
        self.shell("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
        self.shell("cmake", "--build", "build")
        for program in ("with_ringprof", "with_static"):
            self.shell(f"build/{program}", output=self.output)
            self.assertEqual(self.paths()["scopes/one/two/text/three"]["calls"], 1)
            self.output.unlink()

    def test_the_headers_compile_cleanly_in_each_language_on_and_off(self):
        strict = ["-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Wpedantic", "-Werror", "-O2"]
        compilers = os.environ.get("TEST_COMPILERS", "gcc,g++,clang,clang++").split(",")
        for compiler, language, standard in (
                (compiler, "c++" if "++" in compiler else "c", standard) for compiler in compilers
                for standard in (("c++11", "c++20") if "++" in compiler else ("c99", "c2x"))):
            if not shutil.which(compiler.split()[0]):
                continue
            command = [*compiler.split(), f"-std={standard}", *strict, f"-I{SOURCE}/include",
                       "-x", language, HEADERS, "-x", "none"]
            self.shell(*command, "-DPROFILE", BUILD / "lib/libringprof.a", "-pthread")
            self.shell("./a.out")
            if platform.machine() == "x86_64":
                self.shell(*command[:-2], "-DPROFILE", "-masm=intel", "-c")
            self.shell(*command[:-2], "-DRINGPROF_DISABLE")
            self.assertNotIn("ringprof", self.shell("nm", "a.out"))

    def test_the_library_needs_libc_alone_and_shows_its_own_names_and_those_in_the_manual(self):
        shared = BUILD / "lib/libringprof.so"
        needed = [line.split()[1] for line in self.shell("objdump", "-p", shared).splitlines()
                  if "NEEDED" in line]
        self.assertEqual([name for name in needed
                          if not name.startswith(("libc.", "libpthread.", "ld-"))], [])
        for listing in (self.shell("nm", "-D", "--defined-only", shared),
                        self.shell("nm", "-g", "--defined-only", BUILD / "lib/libringprof.a")):
            names = [line.split()[2] for line in listing.splitlines() if len(line.split()) == 3]
            self.assertIn("ringprof_dump", [name.partition("@")[0] for name in names])
            manual = (SOURCE / "docs/production.md").read_text()
            listed = manual.partition("## Functions of libc")[2].partition("\n## ")[0]
            own = ("ringprof_", "__cyg_profile_func_")
            self.assertEqual([name for name in names
                              if f"`{name}`" not in listed and not name.lower().startswith(own)],
                             [])

    def test_the_shared_library_has_its_soname_and_the_released_names(self):
        shared = BUILD / "lib/libringprof.so"
        self.assertRegex(self.shell("objdump", "-p", shared), r"SONAME +libringprof.so.0\n")
        names = [
            line.split()[2]
            for line in self.shell("nm", "-D", "--defined-only", shared).splitlines()
            if line.split()[1] != "A"
        ]
        self.assertCountEqual(names, (SOURCE / "tests/formats/exports.txt").read_text().split())

    def test_the_man_pages_cover_every_command_option_and_call(self):
        def page(name):
            return (SOURCE / "docs/man" / name).read_text().replace("\\-", "-")

        commands = re.findall(r"^  (\w+)  ", self.cli("--help").stdout, re.MULTILINE)
        helps = "".join(self.cli(command, "--help").stdout for command in commands)
        header = (SOURCE / "include/ringprof/ringprof.h").read_text()
        for name, words in (("ringprof.1", commands + re.findall(r"--[a-z-]+", helps)),
                            ("ringprofd.8",
                             re.findall(r"--[a-z-]+", self.shell(self.bin / "ringprofd",
                                                                 "--help"))),
                            ("ringprof.3",
                             re.findall(r"\b(?:ringprof|RINGPROF)_\w*[a-zA-Z](?=\()", header))):
            self.assertEqual([
                word for word in words if not re.search(rf"(?<![\w-]){word}\b",
                                                        page(name).replace("fB", " "))
            ], [])
