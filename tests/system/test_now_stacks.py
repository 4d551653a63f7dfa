"""`now --stacks`: every thread, what it waits for, and deadlocks."""
import os
import re

from harness import HOSTS, as_user, needs_namespaces, needs_root, unsanitized, wait_for
from stacks import Sampling, functions_of


@unsanitized
class Stacks(Sampling):
    def now(self, target, **options):
        return self.json("now", target, "--stacks", **options)

    def deadlock(self, count, **options):
        host = self.host("deadlock", count, **options)
        host.tids = {int(host.line()) for _ in range(count)}
        return host.ready()

    def assert_deadlock(self, host, tids=None, **options):
        def look():
            reply = self.now(host.pid, **options)
            waits = [thread["wait"] or {} for thread in reply["threads"]]
            return sum(wait.get("kind") == "mutex" for wait in waits) == len(host.tids) + 2

        wait_for(look)
        reply = self.now(host.pid, **options)
        (ring,) = reply["deadlocks"]
        threads = {thread["tid"]: thread for thread in reply["threads"]}
        self.assertEqual((set(ring), len(threads), reply["warnings"]),
                         (tids or host.tids, len(ring) + 3, []))
        self.assertEqual(set(list(threads)[:len(ring)]), set(ring))
        for tid, holder in zip(ring, ring[1:] + ring[:1]):
            self.assertEqual(threads[tid]["wait"], {"kind": "mutex", "syscall": "futex",
                                                    "path": None, "holder_tid": holder})
            self.assert_calls(threads[tid], "lock_two")
        self.assertEqual(threads[host.pid]["wait"]["kind"], "poll")
        self.assert_calls(threads[host.pid], "main", "scenario_deadlock", "checkpoint")
        return reply

    def test_a_linked_host_names_a_deadlock_of_two_and_groups_those_behind_it(self):
        self.daemon()
        host = self.deadlock(2)
        self.await_state(host.pid)
        reply = self.assert_deadlock(host)
        self.assertEqual(self.ask("now", host.pid, stacks=True)["deadlocks"], reply["deadlocks"])
        self.assertEqual([[call["name"] for call in thread["open"]] for thread in reply["threads"]],
                         [[], [], ["bystander"], ["bystander"], []])
        for threads in (reply["threads"], self.ask("now", host.pid, stacks=True)["threads"]):
            self.assertEqual([thread["holder"]["name"] for thread in threads[:4]],
                             ["a member of the ring"] * 4)
        self.assertRegex(self.cli("now", host.pid, "--stacks").stdout, re.compile(
            r"Deadlock:\n.*\n2 threads waiting for a mutex, held by [^\n]*\n"
            r"(  [^\n]*in bystander for [^\n]*\n){2}.*queue_behind", re.S))

    def test_with_no_daemon_and_no_library_a_deadlock_of_three(self):
        self.assert_deadlock(self.deadlock(3, RINGPROF="off"))

    def test_of_an_attached_process(self):
        self.daemon()
        host = self.deadlock(2, RINGPROF="off")
        attach = self.start([self.bin / "ringprof", "attach", host.pid])
        wait_for(lambda: host.pid in self.states() or attach.popen.poll())
        if "perf events" in attach.stderr():
            self.skipTest("needs perf events")
        reply = self.assert_deadlock(host)
        self.assertEqual(self.ask("now", host.pid, stacks=True)["deadlocks"], reply["deadlocks"])

    @needs_namespaces
    def test_holders_in_another_pid_namespace_get_our_ids(self):
        host = self.deadlock(2, prefix=["unshare", "-pf", "--kill-child"], RINGPROF="off")
        outer = host.pid
        with open(f"/proc/{outer}/task/{outer}/children") as children:
            host.pid = int(children.read())
        self.addCleanup(setattr, host, "pid", outer)
        ours = {}
        for tid in os.listdir(f"/proc/{host.pid}/task"):
            with open(f"/proc/{host.pid}/task/{tid}/status") as status:
                ours[int(re.search(r"NSpid:.*\t(\d+)", status.read())[1])] = int(tid)
        self.assert_deadlock(host, {ours[tid] for tid in host.tids})

    def test_a_thousand_looks_at_a_busy_healthy_server_name_no_deadlock(self):
        self.daemon()
        host = self.host("contended").ready()
        self.await_state(host.pid)
        connection, holders = self.connect(), 0
        for _ in range(1000):
            reply = connection.ask("now", host.pid, stacks=True)
            self.assertEqual(reply["deadlocks"], [], reply)
            holders += sum(bool(thread["wait"] and thread["wait"]["holder_tid"])
                           for thread in reply["threads"])
        self.assertGreater(holders, 100)

    def test_a_running_thread_has_a_stack_from_a_sample_or_is_shown_as_running(self):
        self.host("nothing", output=self.output, sample=99).finish()
        server = self.start([HOSTS / "unwound", "plain", 0]).ready()
        (thread,) = self.now(server.pid, prefix=[HOSTS / "refuse_perf"])["threads"][-1:]
        self.assertEqual((thread["wait"], thread["stack"]), (None, None))
        if self.facts()["sampler"] != "timers":
            wait_for(lambda: "plain" in functions_of(self.now(server.pid)["threads"][-1]))

    def test_the_thread_that_is_stuck_longest_comes_first(self):
        host = self.host("pool", 50, 0, RINGPROF="off").ready()
        wait_for(lambda: re.search(
            r"\n\n50 threads waiting for a condition\n(  .*\n){5}  and 45 more\n",
            self.cli("now", host.pid, "--stacks").stdout))
        # Until the hog has run again, the main thread is the one that ran last.
        wait_for(lambda: self.now(host.pid)["threads"][-1]["name"] == "hog")
        self.assertEqual(len(self.now(host.pid)["threads"]), 52)
        cut = self.json("now", host.pid, "--stacks", "-n", 2)
        self.assertEqual((len(cut["threads"]), cut["omitted_threads"]), (2, 50))

    def test_a_pid_that_is_gone(self):
        host = self.host("nothing")
        host.finish()
        self.assertIn(str(host.pid), self.cli("now", host.pid, "--stacks", status=1).stderr)

    @needs_root
    def test_where_a_look_is_forbidden_it_says_what_would_allow_it(self):
        self.share_folder()
        host = self.deadlock(2, RINGPROF="off")
        self.assertRegex(
            self.cli("now", host.pid, "--stacks", status=1, prefix=as_user(65534)).stderr,
            "may not look at pid .* CAP_SYS_PTRACE")

    @needs_root
    def test_a_host_that_has_changed_its_user_says_so_and_root_looks_from_outside(self):
        self.daemon()
        host = self.host("drop_privileges", 65534).ready()
        self.await_state(host.pid)
        (warning,) = self.ask("now", host.pid, stacks=True)["warnings"]
        self.assertEqual(warning["code"], "look_refused")
        reply = self.now(host.pid)
        self.assertEqual(reply["warnings"], [])
        self.assert_calls(reply["threads"][0], "main", "checkpoint")

    def test_a_filter_that_kills_for_a_look_does_no_harm(self):
        self.daemon()
        host = self.deadlock(2, prefix=[HOSTS / "forbid", "process_vm_readv"])
        self.await_state(host.pid)
        (warning,) = self.ask("now", host.pid, stacks=True)["warnings"]
        self.assertIn("process_vm_readv", warning["message"])
        self.assert_deadlock(host)
        host.finish()
