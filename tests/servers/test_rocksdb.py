"""The manual's walk-through: a write to the distribution's RocksDB that waits for compaction."""
import re
from datetime import datetime

from harness import BUILD, SOURCE
from stacks import Sampling, functions_of


class RocksDb(Sampling):
    def test_the_slowest_write_waited_for_compaction(self):
        self.shell("gcc", "-O2", SOURCE / "docs/examples/rocksdb.c", "-I", SOURCE / "include",
                   BUILD / "lib/libringprof.a", "-lrocksdb", "-o", "writer")
        self.start([self.folder / "writer", "db"], sample=99, output=self.output,
                   TZ="UTC").finish()
        log = (self.folder / "db/LOG").read_text()
        stops = [datetime.strptime(moment + "Z", "%Y/%m/%d-%H:%M:%S.%f%z").timestamp() for moment in
                 re.findall(r"^(\S+) .*Stopping writes because we have \d+ level-0", log, re.M)]

        def began_at_a_stop(call):
            return any(abs(datetime.fromisoformat(call["time"]).timestamp() - stop) < 0.05
                       for stop in stops)

        call = next(filter(began_at_a_stop, self.json("slow", self.output)["calls"]))
        self.assertEqual((call["name"], call["wait"]["kind"], call["holder"]),
                         ("db_put", "condition", None))
        self.assertRegex(" ".join(map(str, functions_of(call))),
                         r"main .*rocksdb_put .*DBImpl::DelayWrite\(.*pthread_cond_wait")
        self.assertIn("DelayWrite", self.cli("slow", self.output).stdout)
        self.assertRegex(" ".join(self.hits(None, "--stacks", "--thread", "rocksdb:low")),
                         "BackgroundCompaction")
