/* What `diff` says of the range and its baseline. */

/** @param {Diff} diff */
function changesByName(diff) {
  const named = () =>
    diff.scopes
      .filter(({ kind }) => kind !== "span")
      .map((change) => /** @type {const} */ ([change.name, change]));
  return once(diff, "names", () => new Map(named()));
}

/** @param {Diff} diff @param {Metric} metric */
function isRate(diff, metric) {
  return diff.rates && ["calls", "total_ns", "self_ns", "value"].includes(metric);
}

/** NaN if there is none. @param {Diff} diff @param {Change} change @param {"before" | "after"} side */
function comparedValue(diff, change, side) {
  const metric = change.metric ?? diff.metric;
  const seconds = isRate(diff, metric) ? diff[side].length_ns / 1e9 : 1;
  return (change[side]?.[metric] ?? NaN) / seconds;
}

/** @param {Diff} diff @param {Change} change @param {"before" | "after"} side */
function showMetric(diff, change, side) {
  const metric = change.metric ?? diff.metric;
  const value = comparedValue(diff, change, side);
  const per = isRate(diff, metric) ? "/s" : "";
  if (Number.isNaN(value)) return "–";
  if (diff.unit === "bytes") return showBytes(Math.round(value)) + per;
  const mark = isLowerBound(change[side], metric) ? ">" : estimateMark(change[side], metric);
  if (metric !== "calls") return mark + showTime(value) + per;
  return mark + showCount(value < 100 ? Number(value.toPrecision(3)) : Math.round(value)) + per;
}

/** @param {Side | null} side @param {Metric} metric */
function isLowerBound(side, metric) {
  return side?.calls_at_least && (metric === "calls" || !side.total_error_ns);
}

/** @param {Diff} diff @param {Change} change */
function showFactor(diff, change) {
  const factor =
    comparedValue(diff, change, "after") / (comparedValue(diff, change, "before") || NaN);
  const metric = change.metric ?? diff.metric;
  if (
    Number.isNaN(factor) ||
    [change.before, change.after].some((side) => isLowerBound(side, metric))
  )
    return "–";
  return factor < 10
    ? `${factor < 1 ? "" : "+"}${(100 * (factor - 1)).toFixed(1)}%`
    : `×${factor.toFixed(0)}`;
}

/** @param {Metric} metric */
function metricName(metric) {
  return metric.replace("_ns", "").replace("value", "self");
}

/** @param {Change} change */
function showVerdict({ verdict, metric, keeps_growing }) {
  return keeps_growing ? "keeps growing" : metric ? `${metricName(metric)} ${verdict}` : verdict;
}

/** @param {Diff} diff @param {Change} change */
function changeInWords(diff, change) {
  const name = change.metric ? "" : `${metricName(diff.metric)} `;
  return `${showVerdict(change)}: ${name}${showMetric(diff, change, "before")} → ${showMetric(diff, change, "after")}`;
}

/** @param {Diff} diff */
function changesNote({ before }) {
  return `Against ${showInterval(before.from, before.to)}: red has risen, blue has fallen, yellow is new, and grey is noise.`;
}

/** @param {Diff} diff */
function showChanges(diff) {
  const noun = diff.unit ? "function" : "scope";
  /** @type {Record<string, string>} */
  const tones = { rose: "bad", fell: "p50", noise: "faint" };
  /** @type {(side: Side | null) => string} */
  const calls = (side) => (side ? showCalls({ calls: side.samples, ...side }) : "–");
  /** @type {Column<Change>[]} */
  const columns = [
    {
      title: diff.unit ? "Function" : "Scope",
      style: "text name",
      cell: (row) => [nameLabel(row.name), kindBadge(row.kind)],
    },
    {
      title: "Verdict",
      style: "text",
      cell: (row) => make("span", { class: tones[row.verdict] }, showVerdict(row)),
    },
    { title: `Before, ${metricName(diff.metric)}`, cell: (row) => showMetric(diff, row, "before") },
    { title: "After", cell: (row) => showMetric(diff, row, "after") },
    { title: "Change", cell: (row) => showFactor(diff, row) },
    { title: diff.unit ? "Samples before" : "Calls before", cell: (row) => calls(row.before) },
    { title: "After", cell: (row) => calls(row.after) },
  ];
  const rows = diff.scopes.filter((row) => isFound(row.name));
  const hasDoubt =
    diff.metric === "mean_ns" &&
    rows.some(
      ({ verdict, kind, before, after }) =>
        verdict === "noise" &&
        kind !== "idle" &&
        (after?.mean_ns ?? 0) > 2 * (before?.mean_ns ?? 0),
    );
  const doubt =
    "A large rise is noise if a few long calls could explain it. For rare stalls, compare the maximum, or look at Slow calls.";
  fill(
    "changes",
    table("changes", columns, rows, {
      noun,
      all: diff.scopes.length,
      key: (row) => `${row.kind} ${row.name}`,
    }),
    hasDoubt && advice(doubt, "note"),
  );
}
