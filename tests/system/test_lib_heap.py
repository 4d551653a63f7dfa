"""Heap profiles, on every platform that the library is built for."""
from harness import HOSTS, native, unsanitized
from heaps import MB, Heaps
from stacks import IS_GLIBC, stacks_of

FAMILY = "leak calloc realloc reallocarray posix_memalign aligned_alloc memalign valloc".split()


@native
@unsanitized
class Hooks(Heaps):
    def test_each_of_the_family_adds_up_for_small_and_for_huge_blocks(self):
        self.allocating("family", 1600, 10000, heap="8K").finish()
        wanted = {f"{name}_here": 16 * MB for name in FAMILY} | {"huge_here": 200 * MB}
        self.assert_bytes(self.bytes_of("heap"), wanted)
        self.assert_bytes(self.bytes_of("alloc"), wanted | {"realloc_here": 20 * MB})

    def test_stacks_are_whole_and_end_at_the_allocators_caller(self):
        self.allocating("grows").finish()
        reply = self.json("hits", self.output, "--kind", "heap", "--stacks")
        stack = max(stacks_of(reply), key=lambda stack: "huge_here" in stack)
        self.assertEqual(stack[-3:], ("main", "scenario_grows", "huge_here"))
        if IS_GLIBC:
            self.assertEqual(stack[0], "_start")

    def test_before_main_in_destructors_during_dlopen_in_a_coroutine_and_after_a_fork(self):
        host = self.allocating("odd_places", HOSTS / "first.so", heap="4K", ALLOCATE_EARLY=1,
                               output=self.folder / "%p.ringprof")
        (child,) = host.finish()
        self.assert_bytes(self.bytes_of("heap", self.folder / f"{host.pid}.ringprof"),
                          {f"{name}_here": 10 * MB for name in ("memalign", "leak", "calloc")})
        self.assert_bytes(self.bytes_of("heap", self.folder / f"{child}.ringprof"),
                          {"valloc_here": 10 * MB})

    def test_the_children_of_a_fork_each_draw_their_own_samples(self):
        self.allocating("twins", output=self.folder / "%p.ringprof").finish()
        each = [self.bytes_of("heap", file).get("calloc_here")
                for file in self.folder.glob("*.ringprof")]
        self.assertGreater(len(set(each)), 5, each)


@native
class Pools(Heaps):
    def test_a_pool_reports_its_own_blocks_under_their_scopes(self):
        self.allocating("pool_blocks", heap="16K").finish()
        for kind, count in (("alloc", 100 * MB), ("heap", 50 * MB)):
            found = self.bytes_of(kind, None, "--by", "scope")
            self.assertAlmostEqual(found.get("carve", 0) / count, 1, delta=0.1, msg=found)
