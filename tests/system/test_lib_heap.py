"""Heap profiles, on every platform that the library is built for."""
from harness import HOSTS, native, unsanitized
from heaps import FAMILY, MB, Heaps
from stacks import IS_GLIBC, stacks_of


@native
@unsanitized
class Hooks(Heaps):
    def test_each_of_the_family_adds_up_for_small_and_for_huge_blocks(self):
        self.allocating("family", 1600, 10000, heap="8K").finish()
        wanted = {f"{name}_here": 16 * MB for name in FAMILY} | {"huge_here": 200 * MB}
        self.assert_bytes(self.bytes_of("heap"), wanted)
        self.assert_bytes(self.bytes_of("alloc"), wanted | {"realloc_here": 20 * MB})

    def test_a_buffer_that_grows_by_realloc_is_one_block_of_its_last_size(self):
        for step, pause_us in ((50000, 1000), (100, 0)):
            with self.subTest(step):
                self.allocating("appends", step, pause_us, heap="on").finish()
                reply = self.json("hits", self.output, "--kind", "heap")
                self.assertEqual([reply["hits"][0][key] for key in ("name", "samples", "value")],
                                 ["append_here", 1, 100 * MB])
                self.assertEqual(reply["untracked_bytes"], 0)

    def test_a_realloc_that_fails_leaves_its_block_in_the_profile(self):
        self.allocating("fails_to_grow", heap="on").finish()
        self.assertEqual(self.bytes_of("heap")["huge_here"], 50 * MB + 1)

    def test_a_leak_at_an_address_that_is_usually_freed_has_its_bytes(self):
        self.allocating("mostly_frees", heap="on").finish()
        self.assert_bytes(self.bytes_of("heap"), {"leak_here": 1000 * MB})
        self.assertEqual(self.json("hits", self.output, "--kind", "heap")["untracked_bytes"], 0)

    def test_the_blocks_of_200_busy_threads_have_their_stacks(self):
        self.allocating("churn", 200, 100, 0, heap="on").go().finish()
        found = self.bytes_of("alloc")
        self.assertNotIn("(other)", found)
        self.assert_bytes(found, {"churn_here": 20000 * MB})
        self.assertLess(found["churn_here"].error, 4000 * MB)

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
            self.assert_near(found["carve"], count, found)
