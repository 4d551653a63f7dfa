/* The opening view: the flame graph, the table of scopes, and one scope's latencies. */

const flame = new Flame();

/** Trees are kept with their data, so that a zoom or a search builds none. @type {WeakMap<number[], FlameTree>} */
const trees = new WeakMap();
/** @type {WeakMap<FlameTree, Float64Array>} */
const baselines = new WeakMap();

/** @param {PageData} page @param {FlameKey} key */
function treeOf(page, key) {
  const numbers = page[key] ?? [];
  const tree = trees.get(numbers) ?? new FlameTree(numbers, page.names);
  trees.set(numbers, tree);
  return tree;
}

const NO_SAMPLES = "No samples. Start sampling with `ringprof set TARGET sample=99`.";

/** @param {Loaded} loaded */
function flameNote({ page, baseline, baseTrouble }) {
  if (state.threads && flameKey() === "scopes")
    return "The history keeps the threads of scopes merged.";
  if (baseTrouble) return `No baseline: ${baseTrouble}`;
  if (state.change && !page.from)
    return "Choose a range of time to compare with the time before it.";
  return baseline?.from && baseline.to
    ? `Red takes more of each second than from ${showMoment(baseline.from)} to ${showMoment(baseline.to)}, and blue less.`
    : "";
}

/** @param {Loaded} loaded */
function showFlame(loaded) {
  const { page, baseline } = loaded;
  const tree = treeOf(page, flameKey());
  if (baseline && !baselines.has(tree)) {
    const scale = (page.window_ns ?? 1) / (baseline.window_ns || 1);
    baselines.set(
      tree,
      tree.totalsIn(treeOf(baseline, flameKey())).map((total) => total * scale),
    );
  }
  byId("flame-note").textContent = flameNote(loaded);
  byId("flame-note").hidden = !flameNote(loaded);
  byId("flame-box").hidden = tree.count === 1;
  flame.show(tree, baselines.get(tree) ?? null);
  const none = state.source
    ? NO_SAMPLES
    : "No time in scopes. Add `RINGPROF_SCOPE` to the program, or look at its samples.";
  if (tree.count === 1) fill("flame-detail", advice(none, ""));
}

/** @param {Scope} scope */
function isChosenScope(scope) {
  return scope.name === state.scope && (scope.kind === "span") === Boolean(state.span);
}

/** @param {Scope[]} scopes @param {string} sort */
function sortScopes(scopes, sort) {
  const field = /** @type {keyof Statistics} */ (sort);
  /** Waiting for work is no cost, so it goes last. @type {(scope: Scope) => number} */
  const valueOf = (scope) =>
    scope.kind === "idle" && sort !== "calls" ? -2 : (scope[field] ?? -1);
  return scopes.sort(
    (a, b) => (sort === "name" ? 0 : valueOf(b) - valueOf(a)) || (a.name < b.name ? -1 : 1),
  );
}

/** What the table was last made from. Making it is most of the cost of a zoom. @type {unknown[]} */
let tableInputs = [];

/** @param {NonNullable<PageData["report"]>} report */
function showScopes(report) {
  const inputs = [report, state.sort, state.search, state.scope, state.span];
  if (inputs.every((input, i) => input === tableInputs[i])) return;
  tableInputs = inputs;
  const sort = state.sort ?? "self_ns";
  const search = state.search?.toLowerCase() ?? "";
  const scopes = sortScopes(
    report.scopes.filter((scope) => scope.name.toLowerCase().includes(search)),
    sort,
  );
  const hasUntimed = scopes.some((scope) => scope.untimed);
  const hasEstimates = scopes.some((scope) => scope.total_error_ns || scope.self_error_ns);
  /** @type {(scope: Scope) => boolean} */
  const hasShare = (scope) => scope.kind !== "idle" && scope.kind !== "span";
  /** @type {(title: string, field: keyof Statistics) => Column<Scope>} */
  const time = (title, field) => ({
    title,
    sort: field,
    cell: (scope) => {
      const ns = scope.kind === "span" && field === "self_ns" ? null : scope[field];
      const error = field === "self_ns" ? scope.self_error_ns : scope.total_error_ns;
      if (!error || ns === null) return showTime(ns);
      const hasError = field === "self_ns" || field === "total_ns";
      return make("span", hasError ? { title: `± ${showTime(error)}` } : {}, `~${showTime(ns)}`);
    },
  });
  /** @type {(Column<Scope> | false)[]} */
  const columns = [
    {
      title: "Scope",
      sort: "name",
      style: "text name",
      cell: (scope) => [
        textButton(scope.kind + scope.name, showName(scope.name)),
        kindBadge(scope.kind),
      ],
    },
    time("Self", "self_ns"),
    hasEstimates && { title: "±", cell: (scope) => showTime(scope.self_error_ns || null) },
    {
      title: "Share",
      style: "share",
      cell: (scope) => (hasShare(scope) ? showShare(scope.self_ns, report.total_ns) : "–"),
      part: (scope) => (hasShare(scope) ? scope.self_ns / report.total_ns : 0),
    },
    time("Total", "total_ns"),
    {
      title: "Calls",
      sort: "calls",
      cell: (scope) => (scope.calls_error ? "~" : "") + showCount(scope.calls),
    },
    hasUntimed && {
      title: "Timed",
      cell: (scope) => showShare(scope.calls - scope.untimed, scope.calls),
    },
    time("Mean", "mean_ns"),
    time("p50", "p50_ns"),
    time("p99", "p99_ns"),
    time("Max", "max_ns"),
  ];
  const rows = table(columns, scopes, {
    sort,
    pick: (scope) =>
      go({
        scope: isChosenScope(scope) ? undefined : scope.name,
        span: scope.kind === "span" && !isChosenScope(scope) ? "1" : undefined,
      }),
    style: (scope) => (isChosenScope(scope) ? "chosen" : scope.kind === "idle" ? "faint" : ""),
  });
  const estimates =
    "~ An estimate for all calls, from those that the budget let be timed. " +
    "± is how far off Self may be, at 95% confidence.";
  const timedOnly = "Times that version 0.1 of the library recorded cover timed calls only.";
  fill(
    "scopes",
    scopes.length ? rows : advice(search ? "No scope matches." : "No scope ran in this time."),
    hasEstimates && advice(estimates, "note"),
    report.timed_only && advice(timedOnly, "note"),
  );
}

/** @param {Loaded} loaded @param {TimeWindow[] | null} windows */
function showScope(loaded, windows) {
  const scope = loaded.page.report?.scopes.find(isChosenScope);
  const part = byId("scope");
  part.hidden = !scope;
  if (!scope) return;
  const width = part.clientWidth - 28;
  const buckets = loaded.page.histograms?.find(
    (at) => at.name === scope.name && at.kind === scope.kind,
  )?.buckets;
  const close = make("button", { class: "push", "data-key": "close" }, "Close");
  close.addEventListener("click", () => go({ scope: undefined, span: undefined }));
  const slow = make(
    "a",
    { href: linkTo({ view: "slow", search: scope.name }), "data-key": "slow" },
    "Slowest calls",
  );
  const legend = ["p50", "p99", "max"].map((name) =>
    make("span", { class: name }, `\u2003━ ${name}`),
  );
  const noHistory = embedded
    ? "A file has no history. The live page shows this."
    : "The history has no call of it yet.";
  fill(
    "scope",
    make(
      "div",
      { class: "bar" },
      make("h2", {}, showName(scope.name)),
      scope.kind !== "idle" && slow,
      close,
    ),
    make("h3", {}, "How long its calls took"),
    buckets ? histogramChart(buckets, scope, width) : advice("None of its calls was timed."),
    make("h3", {}, "Over time", ...legend),
    windows?.some((window) => typeof window.p50_ns === "number")
      ? percentilesChart(windows, width, loaded)
      : advice(noHistory),
  );
}

/** @param {Loaded} loaded @param {TimeWindow[] | null} windows */
function showProfile(loaded, windows) {
  showFlame(loaded);
  if (loaded.page.report) showScopes(loaded.page.report);
  showScope(loaded, windows);
}
