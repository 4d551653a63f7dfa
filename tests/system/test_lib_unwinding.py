"""Stacks are whole without frame pointers, on every platform that the library is built for."""
from harness import unsanitized
from stacks import Sampling


@unsanitized
class Unwinding(Sampling):
    def check(self, what, *calls):
        self.run_host(what, 500, program="unwound_linked", sample=997)
        self.assert_stacks("main", "turn", *calls)

    def test_through_a_frame_of_varying_size(self):
        self.check("plain", "plain", "leaf")

    def test_through_a_signal_handler(self):
        self.check("interrupted", "interrupted", "on_alarm", "leaf")
