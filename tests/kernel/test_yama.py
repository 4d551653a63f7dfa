"""An ordinary user attaches to their own process, where Yama lets them trace only descendants."""
import re
import unittest

import guest

# Of the 8 threads and 4 workers, half stay blocked. The rest spin until the script ends.
SCRIPT = """
    crowd 8 4 60000 >host & host=$!
    await grep -qs ready host
    ringprof attach $host --for 2s -o attach.ringprof
    ! cat /proc/$host/syscall 2>/dev/null
    """


class Yama(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.user = guest.User()
        cls.result = cls.user.run(
            SCRIPT, {"kernel.perf_event_paranoid": 2, "kernel.yama.ptrace_scope": 1}).check()

    def test_attach_gets_cpu_samples(self):
        hits = self.user.run("ringprof hits attach.ringprof --json").json()["hits"]
        self.assertIn("spin", [hit["name"] for hit in hits])

    def test_attach_says_that_it_may_not_look_at_blocked_threads(self):
        said = " ".join((self.result.errors + self.result.output).split())
        self.assertRegex(said, "may not (look|be looked) at")

    def test_attach_logs_at_most_one_refusal(self):
        log = self.result.kernel_log
        refused = re.findall(r'ptrace attach of .* was attempted by "(.*)"', log)
        self.assertLessEqual(len([each for each in refused if not each.startswith("cat ")]), 1, log)
        # The kernel logs 10 refusals in 5 s, and counts the rest only when it next logs one. So the
        # script ends with a refused read of its own: if that is logged with no count before it,
        # none was left out.
        self.assertRegex(log, r'attempted by "cat /proc/\d+/syscall"')
        self.assertNotIn("callbacks suppressed", log)
