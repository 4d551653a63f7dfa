/* What `diff` says of the range and its baseline. */

/** @param {Diff} diff */
function changesByName(diff) {
  const named = () =>
    diff.scopes
      .filter(({ kind }) => kind !== "span")
      .map((change) => /** @type {const} */ ([change.name, change]));
  return once(diff, "names", () => new Map(named()));
}

/** @param {Diff} diff @param {Side | null} side */
function showMetric(diff, side) {
  const value = side?.[diff.metric];
  if (value === null || value === undefined) return "–";
  if (diff.unit === "bytes") return showBytes(value);
  return (
    (side?.total_error_ns ? "~" : "") +
    (diff.metric.endsWith("calls") ? showCount : showTime)(value)
  );
}

/** @param {Diff} diff @param {Change} change */
function showFactor({ metric }, { before, after }) {
  const factor = (after?.[metric] ?? NaN) / (before?.[metric] || NaN);
  if (Number.isNaN(factor)) return "–";
  return factor < 10
    ? `${factor < 1 ? "" : "+"}${(100 * (factor - 1)).toFixed(1)}%`
    : `×${factor.toFixed(0)}`;
}

/** @param {Diff} diff */
function metricName({ metric }) {
  return metric.replace("_ns", "").replace("value", "self");
}

/** @param {Diff} diff @param {Change} change */
function changeInWords(diff, change) {
  return `${change.verdict}: ${metricName(diff)} ${showMetric(diff, change.before)} → ${showMetric(diff, change.after)}`;
}

/** @param {Diff} diff */
function changesNote({ before, after, metric }) {
  const isSum = !/mean|p99|max/.test(metric);
  const differ = isSum && Math.abs(Math.log(after.window_ns / before.window_ns)) > Math.log(1.1);
  return (
    `Against ${showMoment(before.from)} to ${showMoment(before.to)}: red has risen, blue has fallen, yellow is new, and grey is noise.` +
    (differ
      ? ` These are sums, and the baseline covers ${showTime(before.window_ns)} against ${showTime(after.window_ns)}.`
      : "")
  );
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
      cell: (row) => make("span", { class: tones[row.verdict] }, row.verdict),
    },
    { title: `Before, ${metricName(diff)}`, cell: (row) => showMetric(diff, row.before) },
    { title: "After", cell: (row) => showMetric(diff, row.after) },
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
    table(columns, rows, {
      noun,
      all: diff.scopes.length,
      key: (row) => `${row.kind} ${row.name}`,
    }),
    hasDoubt && advice(doubt, "note"),
  );
}
