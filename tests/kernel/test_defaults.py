"""Debian as it comes, where perf events are for root alone."""
import unittest

import guest


class Defaults(unittest.TestCase):
    def test_run_samples_with_timers(self):
        user = guest.User()
        self.assertEqual(user.run("sysctl -n kernel.perf_event_paranoid").output, "3\n")
        user.run("ringprof run --sample 99 -o run.ringprof -- crowd 4 0 300").check()
        (process,) = user.run("ringprof ps run.ringprof --match crowd --json").json()["processes"]
        self.assertEqual(process["sampler"], "timers")
        hits = user.run("ringprof hits run.ringprof --json").json()["hits"]
        self.assertIn("spin", [hit["name"] for hit in hits])


class Throttled(unittest.TestCase):
    def test_samples_that_the_kernel_holds_back_are_counted(self):
        root = guest.User(0)
        root.run("ringprof run --sample 2000 -o held.ringprof -- crowd 1 0 1000",
                 {"kernel.perf_event_max_sample_rate": 100}).check()
        reply = root.run("ringprof hits held.ringprof --json").json()
        self.assertIn("throttled", [warning["code"] for warning in reply["warnings"]])
        self.assertIn("(not sampled)", [hit["name"] for hit in reply["hits"]])
