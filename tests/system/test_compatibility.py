"""The files in tests/formats, one of each format's version, give the answers that they gave."""
import json
import shutil

from harness import SOURCE, Case, calls_of, scopes_of

FORMATS = SOURCE / "tests/formats"


class Stored(Case):
    def assert_holds(self, found, stored, path):
        """Replies may gain fields."""
        if isinstance(stored, dict):
            for key, value in stored.items():
                self.assert_holds(found[key], value, f"{path}.{key}")
        elif isinstance(stored, list):
            self.assertEqual(len(found), len(stored), path)
            for i, pair in enumerate(zip(found, stored)):
                self.assert_holds(*pair, f"{path}[{i}]")
        else:
            self.assertEqual(found, stored, path)

    def check_snapshot(self, version):
        file = FORMATS / f"snapshot-{version}.ringprof"
        for command, reply in json.loads(file.with_suffix(".json").read_text()).items():
            self.assert_holds(self.json(*command.split(), file), reply, command)
        return file

    def test_snapshot_1(self):
        file = self.check_snapshot(1)
        self.assertTrue(self.json("report", file)["timed_only"])
        for command in (["report"], ["tree"], ["diff", file], ["export", "--format=speedscope"]):
            self.assertIn("timed calls only", self.cli(*command, file).stdout)

    def test_snapshot_2(self):
        self.assertFalse(self.json("report", self.check_snapshot(2))["timed_only"])

    def test_snapshot_2_with_every_kind_of_sample_and_a_crash(self):
        self.check_snapshot("2-samples")

    def test_snapshot_2_whose_calls_are_an_estimate_and_no_lower_bound(self):
        file = self.check_snapshot("2-estimated-calls")
        self.assertNotIn("calls_at_least", self.scopes(file)["step"])
        self.assertRegex(self.cli("report", file).stdout, r"\nstep \(partial\) .* ~5,647,241 ")

    def test_history_1(self):
        shutil.copytree(FORMATS / "history-1", self.state_dir / "history-1")
        self.daemon()
        window = ("host", "--from", "2026-12-25T12:59:40Z", "--to", "2026-12-25T12:59:51Z")
        report = self.json("report", *window)
        self.assertEqual(calls_of(scopes_of(report)), {"early": 3, "late": 5})
        self.assertEqual((report["total_ns"], report["warnings"]), (1303261, []))
        self.assertTrue(report["timed_only"])
        names = [call["name"] for call in self.json("slow", *window, "--limit", 20)["calls"]]
        self.assertEqual(names, ["late"] * 5 + ["early"] * 3)

    def test_history_1_with_the_ledger_of_a_killed_daemon(self):
        shutil.copytree(FORMATS / "history-1-with-ledger", self.state_dir / "history-1")
        self.daemon()
        report = self.json("report", "host", "--from", "2020-01-01")
        self.assertEqual(calls_of(scopes_of(report)), {"written": 3, "request": 10})
        self.assertEqual((report["missing_processes"], report["warnings"][0]["code"]),
                         (2, "daemon_outage"))

    def test_history_1_of_snapshots_2(self):
        shutil.copytree(FORMATS / "history-1-of-snapshots-2", self.state_dir / "history-1")
        self.daemon()
        stored = json.loads((FORMATS / "history-1-of-snapshots-2.json").read_text())
        for command, reply in stored.items():
            self.assert_holds(self.json(*command.split()), reply, command)
