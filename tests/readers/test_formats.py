"""Each export in its real reader, whose totals must be those of `report` and `hits`."""
import json
import re
from collections import Counter
from pathlib import Path

from harness import SOURCE, Case, series_of, wait_for
from stacks import stacks_of

HERE = Path(__file__).parent
UNITS = {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9, "": 1}


def as_shown(name):
    return name.replace("\n", "\\n")


def as_folded(name):
    return as_shown(name).replace(";", ":").replace(" 404", "_404")


class Formats(Case):
    def setUp(self):
        super().setUp()
        self.run_host("medley", sample=2000)
        self.report = self.json("report", self.output)
        self.rows = {row["name"]: row for row in self.report["scopes"] if row["kind"] == "scope"}
        self.self_ns = {name: row["self_ns"] for name, row in self.rows.items()}
        self.hits = Counter()
        reply = self.json("hits", self.output, "--stacks")
        for stack, samples in stacks_of(reply).items():
            self.hits[stack[-1]] += samples
        self.cpu_ns = reply["value"]
        self.assertTrue(self.hits and {"new\nline", "bad\\xff\\xc3(", "解析 请求"} < set(self.rows))

    def export(self, name, *options):
        self.cli("export", self.output, "-o", name, *options)
        return str(self.folder / name)

    def pprof(self, source, index):
        text = self.shell("go", "tool", "pprof", "-top",
                          "-nodefraction=0", "-noinlines", f"-sample_index={index}",
                          *(["-unit=ns"] if index == "wall" else []),
                          *(["-unit=B"] if index.endswith("_space") else []), source,
                          PPROF_TMPDIR=self.folder, GOCACHE=self.folder)
        rows = re.findall(
            r"^ *(\d+)(?:ns|B)? +[\d.]+% +[\d.]+% +\d+(?:ns|B)? +[\d.]+%  (.*)$", text,
            re.MULTILINE)
        return {name: int(value) for value, name in rows if int(value)}

    def test_pprof(self):
        file = self.export("a.pb.gz")
        self.assertEqual(self.pprof(file, "wall"),
                         {as_shown(name): ns for name, ns in self.self_ns.items()})
        self.assertEqual(sum(self.pprof(file, "wall").values()), self.report["total_ns"])
        self.assertEqual(self.pprof(file, "calls"),
                         {as_shown(name): row["calls"] for name, row in self.rows.items()})
        self.assertEqual(
            sum(self.pprof(self.export("b.pb.gz", "--idle", "--threads"), "wall").values()),
            self.report["total_ns"] + self.report["idle_ns"])
        self.assertEqual(self.pprof(self.export("c.pb.gz", "--samples"), "samples"),
                         dict(self.hits))

    def test_pprof_lists_the_source_of_an_inlined_function_without_the_program(self):
        self.shell("gcc", "-O2", "-g", "-D_GNU_SOURCE", "-pthread", "-o", "unwound",
                   SOURCE / "tests/hosts/unwound.c")
        self.cli("run", "--sample", 997, "-o", self.output, "--", "./unwound", "plain", 200)
        (self.folder / "unwound").unlink()
        lines = {int(hit["name"].rpartition(":")[2]): hit["samples"]
                 for hit in self.json("hits", self.output, "--by=line")["hits"]
                 if hit["function"] == "inlined"}
        text = self.shell("go", "tool", "pprof", "-list=^inlined$", "-sample_index=samples",
                          self.export("a.pb.gz"), PPROF_TMPDIR=self.folder, GOCACHE=self.folder)
        self.assertEqual({int(number): int(samples) for samples, number in
                          re.findall(r"^ *(\d+) +\d+ +(\d+):", text, re.MULTILINE)}, lines)
        self.assertGreater(sum(lines.values()), 100)
        self.assertIn("the hot line", text)

    def test_pprof_straight_from_the_url(self):
        daemon = self.http_daemon()
        host = self.host("on_demand", sample=1000).ready().do("before", 5)
        self.await_state(host.pid)
        host.popen.stdin.write(b"during 1000000 1000\n")
        wait_for(lambda: "during" in self.scopes("host"))
        url = f"http://me:{daemon.token}@127.0.0.1:{daemon.port}/debug/pprof/"
        wall = self.pprof(url + "wall?seconds=2", "wall")
        self.assertEqual(set(wall), {"during"})
        self.assertGreater(wall["during"], 1.9e9)
        self.assertTrue(self.pprof(url + "profile?seconds=1&target=host", "samples"))

    def test_pprof_reads_the_heap_under_the_sample_types_of_go(self):
        daemon = self.http_daemon()
        host = self.host("replaces", program="allocating", heap="64K").ready().go().ready()
        self.await_state(host.pid)
        url = f"http://me:{daemon.token}@127.0.0.1:{daemon.port}/debug/pprof/"
        for kind, prefix in (("heap", "inuse"), ("alloc", "alloc")):
            hit = self.json("hits", host.pid, "--kind", kind)["hits"][0]
            for route in ("heap", "allocs"):
                self.assertEqual([self.pprof(url + route, f"{prefix}_{side}")[hit["name"]]
                                  for side in ("space", "objects")], [hit["value"], hit["samples"]])

    def test_speedscope_reads_its_own_format_and_folded_stacks(self):
        expected = {
            self.export("a.speedscope.json"): self.self_ns,
            self.export("a.folded"): {as_folded(name): ns
                                      for name, ns in self.self_ns.items()},
            self.export("b.speedscope.json", "--samples"): self.hits,
            self.export("b.folded", "--samples"): self.hits
        }
        tables = json.loads(self.shell("node", HERE / "speedscope.js", *expected))
        for file, values in expected.items():
            cells = {name: re.match(r"([\d.,]+)(\D*?) \(", cell) for name, cell in tables[file]}
            shown = {
                name: float(cell[1].replace(",", "")) * UNITS[cell[2]]
                for name, cell in cells.items()
            }
            self.assertEqual({name for name in shown if shown[name]}, set(values), file)
            for name, value in values.items():
                self.assertAlmostEqual(shown[name], value, delta=value / 150)

    def test_the_trace_engine(self):
        trace = json.loads(self.shell("node", HERE / "trace.js", self.export("a.trace.json")))
        own = [node for node in trace["nodes"] if node["pid"] == self.facts()["pid"]]
        self.assertEqual({node["thread"] for node in own}, {"<i>main</i>"})
        for name, row in self.rows.items():
            calls = [node for node in own if node["name"] == name]
            self.assertEqual(len(calls), row["calls"])
            self.assertAlmostEqual(
                sum(node["self_us"] for node in calls) * 1000, row["self_ns"], delta=100)
        (span,) = [row for row in self.report["scopes"] if row["kind"] == "span"]
        self.assertAlmostEqual(
            sum(span["duration_us"] for span in trace["spans"]) * 1000, span["total_ns"], delta=100)
        self.assertEqual({node["depth"] for node in trace["nodes"] if node["name"] == "leaf"}, {2})

        trace = json.loads(self.shell("node", HERE / "trace.js", self.export("b.json",
                                                                             "--samples")))
        self.assertAlmostEqual(sum(node["self_us"] for node in trace["nodes"]),
                               self.cpu_ns / 1000, delta=1)

    def test_promtool(self):
        text = Path(self.export("a.prom")).read_text()
        self.shell("promtool", "check", "metrics", stdin=text)
        series = series_of(text)
        self.assertEqual(sum(value for name, value in series.items() if "function_samples" in name),
                         sum(self.hits.values()))
        for name, row in self.rows.items():
            labels = '{service="host",scope=%s' % json.dumps(name, ensure_ascii=False)
            buckets = [value for key, value in series.items() if f"_bucket{labels},le=" in key]
            self.assertEqual((buckets, buckets[-1]), (sorted(buckets), row["calls"]))
            self.assertEqual(series[f"ringprof_scope_duration_seconds_count{labels}}}"],
                             row["calls"])
            self.assertEqual(round(series[f"ringprof_scope_self_seconds_total{labels}}}"] * 1e9),
                             row["self_ns"])
