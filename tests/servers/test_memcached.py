"""The main job on a real server: its calls equal its own counters, however they are asked for, and
a stall is explained."""
import json
import re
import signal
import subprocess
from collections import Counter

from harness import wait_for
from memcached import Memcached
from test_lib_stalls import MOST_WITHOUT_TICK


def is_stall(event):
    return event["name"] == "do_item_link_q" and event["duration_ns"] > 6000000


class RealServer(Memcached):
    def check(self, budget):
        self.daemon()
        server = self.memcached(budget=budget)
        load = self.drive(server, 20000)
        seen = 0
        while load.popen.poll() is None:
            calls = sum(scope["calls"] for scope in self.ask("report", "memcached")["scopes"])
            self.assertGreaterEqual(calls, seen)
            seen = calls
        counters = self.counters(server)
        self.assertEqual((load.finish(), sum(counters.values())), (["2000000"], 2000000))

        self.assert_counts(self.json("report", "memcached"), counters)
        raw = subprocess.check_output(
            ["socat", "-t60", "-", f"UNIX-CONNECT:{self.run_dir}/query.sock"],
            input=b'{"query":"report","target":"memcached"}\n')
        self.assert_counts(json.loads(raw), counters)
        server.signal(signal.SIGUSR2)
        self.assert_counts(self.json("report", self.await_dump()), counters)

        tree = self.json("tree", "memcached", "--threads")
        self.assert_adds_up(tree)
        self.assertEqual(len({node["tid"] for node in tree["nodes"]
                              if node["name"] == "process_get_command"}), 4)
        self.assertEqual(self.facts("memcached")["state"], "live")
        return self.scopes("memcached")

    def test_at_default_settings(self):
        self.check(None)

    def test_with_every_call_timed(self):
        self.assertEqual({scope["untimed"] for scope in self.check("exact").values()}, {0})

    def stores(self, target="memcached"):
        """The slow stores, each with the event that is named as its cause."""
        calls = self.ask("slow", target, match="store_item", last="1h").get("calls", [])
        return [(call, call["events"][call["cause"] or 0]) for call in calls if call["events"]]

    def test_every_planted_stall_is_found_at_default_settings_under_full_load(self):
        """A name keeps only its eight slowest calls, so each server makes five stalls. It says
        in which stores, and during which of them the kernel did not tick, so that none could be
        seen."""
        self.daemon()
        found, planted = [], []
        for _ in range(40):
            server = self.memcached("stall")
            self.drive(server, 5400).finish()
            planted += re.findall(r"stalled (key:\d+) (ticked|still)", server.stderr())
            found += filter(is_stall, self.ask("slow", server.pid, match="do_item_link_q")["calls"])
            server.popen.terminate()
            server.finish()
        self.assertEqual(len(planted), 200)
        ticked = [key for key, clock in planted if clock == "ticked"]
        self.assertLessEqual(200 - len(ticked), MOST_WITHOUT_TICK)
        self.assertEqual(Counter(ticked) - Counter(call["tag"] for call in found), Counter())
        self.assertGreater(sum(call["untimed"] for call in found), 100)
        self.assertRegex(self.cli("slow", server.pid, "--match", "store_item").stdout,
                         r"tag key:\d+\n(.*\n)*.* do_item_link_q  <- here")

    def test_a_store_that_waited_shows_the_thread_that_held_it_up(self):
        """One load waits for its stalled store, so it takes a second to run into the lock. Each
        server stalls only a few times, so that the stalled stores leave places for the waiting."""
        def find():
            server = self.memcached("stall")
            self.await_state(server.pid)
            for load in [self.drive(server, 1200) for _ in range(2)]:
                load.finish()
            found = [(victim, lane) for victim, cause in self.stores(server.pid)
                     if cause["name"] == "item_link_q"
                     for lane in victim["meanwhile"] or [] if any(map(is_stall, lane["events"]))]
            server.popen.terminate()
            server.finish()
            return found

        self.daemon()
        (victim, holder), *_ = wait_for(find)
        self.assertNotEqual(holder["tid"], victim["tid"])
