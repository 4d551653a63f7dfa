"""No sample harms a stack, whoever has allocated it and however little room it has."""
from harness import HOSTS, MIB, status_bytes, unsanitized, wait_for
from stacks import TIMERS, Sampling, stacks_of

# Under a filter the library may not ask the kernel to read a stack.
FILTERS = ([], [HOSTS / "forbid", "process_vm_readv"])


@unsanitized
class Coroutines(Sampling):
    def test_timers_need_no_room_on_a_stack_also_if_they_are_switched_on_later(self):
        self.daemon()
        for hz in (997, None):
            host = self.host("small_stacks", program="coroutines", prefix=TIMERS, sample=hz).ready()
            self.cli("set", host.pid, "sample=997")

            def busy_threads():
                hits = self.json("hits", host.pid, "--by=thread", "--function=spin_near_the_end")
                return [hit for hit in hits["hits"] if hit["samples"] >= 100]

            wait_for(lambda: len(busy_threads()) == 2)
            self.assertEqual(self.facts(host.pid)["sampler"], "timers")
            host.finish()

    def test_a_heap_sample_reads_nothing_past_a_coroutines_stack(self):
        for scenario in ("stacks_that_vanish", "stacks_in_a_frame"):
            for prefix in FILTERS:
                with self.subTest(scenario=scenario, prefix=prefix):
                    self.run_host(scenario, program="coroutines", prefix=prefix, heap="on")
                    reply = self.json("hits", self.output, "--kind=alloc", "--stacks")
                    self.assertGreater(reply["value"], 100 * MIB)
                    if not prefix:
                        self.assertIn(("serve", "allocate_here"),
                                      [stack[-2:] for stack in stacks_of(reply)])

    def test_a_heap_sample_does_not_grow_the_main_stack(self):
        for prefix in FILTERS:
            host = self.host("stack_near_the_descriptor", program="coroutines", prefix=prefix,
                             heap="1K").ready()
            self.assertLess(status_bytes(host.pid, "VmStk"), MIB)

    def test_under_a_filter_a_threads_own_stack_is_still_whole(self):
        self.host("churn", 2, 100, 10, program="allocating", prefix=TIMERS, heap="on",
                  output=self.output).go().finish()
        reply = self.json("hits", self.output, "--kind=alloc", "--stacks", "--function=churn_here")
        self.assertGreater(reply["value"], 0)
        self.assertEqual(reply["cut_short"], 0)
