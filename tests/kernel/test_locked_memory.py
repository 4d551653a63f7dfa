"""Sampling by perf events leaves a host the locked memory that io_uring and MSG_ZEROCOPY need.

The kernel charges a user's first perf_event_mlock_kb for each processor to a counter of that user.
Older kernels hold io_uring's buffers and MSG_ZEROCOPY to RLIMIT_MEMLOCK by the same counter.
"""
import unittest

import guest

SMALL = {"kernel.perf_event_paranoid": 2}
# The allowance of 32 processors, at the default of 516 KiB each.
LARGE = {**SMALL, "kernel.perf_event_mlock_kb": 516 * 32 // guest.PROCESSORS}
ALL_WORK = ["io_uring_setup: ok", "IORING_REGISTER_BUFFERS: ok", "MSG_ZEROCOPY: ok"]

# The host's tasks become busy once its user has perf buffers, whichever process maps them, and
# their number has stopped growing.
SCRIPT = """
    is_sampled() {{
        sleep 0.2
        before=${{buffers:-0}}
        buffers=$(grep -hs perf_event /proc/[0-9]*/maps | wc -l)
        [ $buffers -gt 0 ] && [ $buffers -le $before ]
    }}
    attach_has_ended() {{ [ ! -e /proc/$beside ]; }}
    mkfifo input
    {start} {threads} {workers} 100 <input >host & host=$!
    exec 3>input
    await grep -qs ready host
    {beside} 3>&- & beside=$!
    await is_sampled
    exec 3>&-
    wait $host
    await attach_has_ended
    wait $beside
    """
LINKED = {"start": "RINGPROF_SAMPLE=99 RINGPROF_OUTPUT=%p.ringprof crowd-linked", "beside": ":"}
RUN = {"start": "ringprof run --sample 99 -o run.ringprof -- crowd", "beside": ":"}
ATTACH = {"start": "crowd", "beside": "ringprof attach $host --sample 99 -o attach.ringprof"}


class Controls(unittest.TestCase):
    def test_all_works_without_perf_buffers(self):
        self.assertEqual(guest.run("crowd 2 2 0", LARGE).check().output.splitlines()[1:], ALL_WORK)

    def test_perf_buffers_can_use_up_locked_memory(self):
        lines = guest.run("perf-buffers", LARGE).check().output.splitlines()
        if lines == ALL_WORK:
            self.skipTest("this kernel counts perf buffers apart, so no case here can run short")
        self.assertEqual(lines[1:], ["IORING_REGISTER_BUFFERS: Cannot allocate memory",
                                     "MSG_ZEROCOPY: No buffer space available"])


class SmallMachine(unittest.TestCase):
    sysctls = SMALL

    def check(self, mode, threads=0, workers=0):
        user = guest.User()
        user.run(SCRIPT.format(**mode, threads=threads, workers=workers), self.sysctls).check()
        with self.subTest("the host's calls work"):
            self.assertEqual(user.run("cat host").output.splitlines()[1:4], ALL_WORK)
        with self.subTest("every thread is sampled, by timers only where the share runs out"):
            processes = user.run("ringprof ps *.ringprof --json").json()["processes"]
            is_short = (mode, self.sysctls) == (LINKED, LARGE)
            ways = {"perf-user", "timers"} if is_short else {"perf-user"}
            self.assertLessEqual({process["sampler"] for process in processes}, ways)
            self.assertNotIn("unsampled_threads", str([each["warnings"] for each in processes]))
        with self.subTest("it has samples"):
            hits = user.run("ringprof hits *.ringprof --by thread --json").json()["hits"]
            self.assertTrue([hit for hit in hits if hit["name"].startswith("busy-")], hits)

    def test_linked_threads(self):
        self.check(LINKED, threads=60)

    def test_linked_workers(self):
        self.check(LINKED, workers=60)

    def test_run_threads(self):
        self.check(RUN, threads=60)

    def test_run_workers(self):
        self.check(RUN, workers=60)

    def test_attached_threads(self):
        self.check(ATTACH, threads=60)

    def test_attached_workers(self):
        self.check(ATTACH, workers=60)


class LargeMachine(SmallMachine):
    sysctls = LARGE
