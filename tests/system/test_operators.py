"""With the heap's hooks, each module gets the operators new and delete that it gets without."""
import itertools
import sys

from harness import BUILD, SOURCE, unsanitized
from heaps import ALLOCATORS, MB, Heaps

HOOKS = BUILD / "lib/libringprof-heap.so"
PLUGINS = {"own.so": [], "symbolic.so": ["-Wl,-Bsymbolic-functions"], "standard.so": ["-DSTANDARD"]}
MODES = list(itertools.product(("now", "lazy"), ("local", "global")))
FORMS = {f"{name}_here": 50 * MB
         for name in ("new", "array", "nothrow", "aligned", "aligned_array")}


@unsanitized
class Operators(Heaps):
    def link_flags(self):
        self.shell("cmake", "--install", BUILD, "--prefix", "prefix")
        return self.shell("pkg-config", "--libs", "ringprof-heap",
                          PKG_CONFIG_PATH=next(self.folder.rglob("pkgconfig"))).split()

    def build_plugins(self, *names):
        for name in names:
            self.compile("-shared", "-fPIC", *PLUGINS[name], source="operators_plugin.cpp",
                         name=name)
        return [f"./{name}" for name in names]

    def build_host(self, compiler, name, *flags):
        self.shell(compiler, "-O2", SOURCE / "tests/hosts/operators_host.c", *flags, "-o", name)

    def assert_unchanged(self, compiler, plugins, *flags, allocator=""):
        self.build_host(compiler, "plain", *flags)
        self.build_host(compiler, "linked", *flags, *self.link_flags())
        runs = [("./plain", f"{HOOKS} {allocator}"), ("./plain", f"{HOOKS}.0 {allocator}")]
        if not allocator:
            runs.append(("./linked", ""))
        for plugin, mode in itertools.product(plugins, MODES):
            wanted = self.shell("./plain", plugin, *mode, LD_PRELOAD=allocator)
            self.assertIn("thrown", wanted)
            for host, preload in runs:
                with self.subTest(flags=flags, run=(host, plugin, mode), preload=preload):
                    self.assertEqual(self.shell(host, plugin, *mode, heap="on", LD_PRELOAD=preload),
                                     wanted)

    def test_in_a_c_host(self):
        self.assert_unchanged("gcc", self.build_plugins(*PLUGINS))
        self.assertRegex(self.shell("./linked", "./own.so", "now", "local"), "after [1-9]")

    # In the next two, a plugin that binds only its own calls is broken without the hooks too.
    def test_in_a_cxx_host(self):
        self.assert_unchanged("g++", self.build_plugins("own.so", "standard.so"))

    def test_in_a_c_host_with_another_allocator(self):
        plugins = self.build_plugins("own.so", "standard.so")
        for name, library in ALLOCATORS.items():
            with self.subTest(name):
                if library is None:
                    self.skipTest(f"needs {name}")
                self.assert_unchanged("gcc", plugins, allocator=library)

    def test_in_a_host_with_a_static_libstdcxx(self):
        plugins = self.build_plugins(*PLUGINS)
        for flags in ("-Wl,-z,lazy", "-Wl,-z,now", "-fno-plt", "-no-pie -fno-pie",
                      "-fcf-protection -Wl,-z,ibtplt", "-Wl,--gc-sections", "-fuse-ld=lld",
                      "-fuse-ld=mold"):
            self.assert_unchanged("g++", plugins, "-static-libstdc++", *flags.split())

    def test_in_python(self):
        for plugin in self.build_plugins(*PLUGINS):
            script = f"import ctypes; ctypes.CDLL('{plugin}').plugin_work()"
            self.assertEqual(self.shell(sys.executable, "-c", script, heap="on", LD_PRELOAD=HOOKS),
                             self.shell(sys.executable, "-c", script))

    def test_hooks_that_a_later_plugin_brings_leave_lazy_calls_alone(self):
        self.build_plugins("own.so")
        script = ("import ctypes, _ctypes, os, sys\n"
                  "dlopen = ctypes.CDLL(None).dlopen\n"
                  "dlopen.restype = ctypes.c_void_p\n"
                  "first, *_ = [dlopen(name.encode(), os.RTLD_LAZY) for name in sys.argv[1:]]\n"
                  "ctypes.CFUNCTYPE(None)(_ctypes.dlsym(first, 'plugin_work'))()")
        command = (sys.executable, "-c", script, "./own.so")
        self.assertEqual(self.shell(*command, HOOKS), self.shell(*command))

    def test_the_blocks_of_a_plugin_are_in_the_profile_under_any_allocator(self):
        self.compile("-std=c++17", "-shared", "-fPIC", source="newing.cpp", name="plugin.so")
        self.build_host("gcc", "plain")
        for name, library in {"libc": "", **ALLOCATORS}.items():
            with self.subTest(name):
                if library is None:
                    self.skipTest(f"needs {name}")
                said = self.shell("./plain", "./plugin.so", "lazy", "local", heap="16K",
                                  output=self.output, LD_PRELOAD=f"{HOOKS} {library}")
                self.assertEqual(said, "handled\nthrown\n")
                self.assert_bytes(self.bytes_of("heap"), FORMS)
