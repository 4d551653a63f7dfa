/* The table of scopes, and one scope's latencies. */

/** @param {PageData} page @returns {Scope[]} */
function scopesOf(page) {
  const fields =
    "name kind calls untimed open total_ns self_ns mean_ns p50_ns p99_ns max_ns total_error_ns self_error_ns calls_error calls_at_least".split(
      " ",
    );
  return once(page, "scopes", () => {
    const numbers = numbersOf(page, "scopes_rows");
    return Array.from({ length: numbers.length / fields.length }, (_, row) => {
      const scope = Object.fromEntries(
        fields.map((field, i) => [field, numbers[row * fields.length + i]]),
      );
      return /** @type {Scope} */ ({ ...scope, name: page.names[scope.name] });
    });
  });
}

/** Self time is an estimate also when only a scope inside was shed. @param {Partial<Statistics> | null} numbers @param {string} field */
function estimateMark(numbers, field) {
  const errors = { calls: numbers?.calls_error, self_ns: numbers?.self_error_ns };
  return (field in errors ? Reflect.get(errors, field) : numbers?.total_error_ns) ? "~" : "";
}

/** @param {Scope | Side} side */
function showCalls(side) {
  return (side.calls_at_least ? ">" : estimateMark(side, "calls")) + showCount(side.calls ?? 0);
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

/** @param {PageData} page */
function showScopes(page) {
  const { totals } = page;
  const sort = state.sort ?? "self_ns";
  const scopes = sortScopes(
    scopesOf(page).filter((scope) => isFound(scope.name)),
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
      if (ns === null) return showTime(ns);
      if (!error) return (scope.calls_at_least ? ">" : "") + showTime(ns);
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
        nameButton(scope.name),
        kindBadge(scope.kind),
        badge(!scope.calls && scope.open > 0 && "open"),
      ],
    },
    time("Self", "self_ns"),
    hasEstimates && { title: "±", cell: (scope) => showTime(scope.self_error_ns || null) },
    {
      title: "Share",
      style: "share",
      cell: (scope) =>
        hasShare(scope)
          ? estimateMark(scope, "self_ns") + showShare(scope.self_ns, totals.total_ns)
          : "–",
      part: (scope) => (hasShare(scope) ? scope.self_ns / totals.total_ns : 0),
    },
    time("Total", "total_ns"),
    {
      title: "Calls",
      sort: "calls",
      cell: (scope) => showCalls(scope),
    },
    hasUntimed && {
      title: "Timed",
      cell: (scope) =>
        scope.calls_at_least ? "–" : showShare(scope.calls - scope.untimed, scope.calls),
    },
    time("Mean", "mean_ns"),
    time("p50", "p50_ns"),
    time("p99", "p99_ns"),
    time("Max", "max_ns"),
  ];
  const rows = table("scopes", columns, scopes, {
    sort,
    noun: "scope",
    all: scopesOf(page).length,
    key: (scope) => `${scope.kind} ${scope.name}`,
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
  const tooHot =
    "> Only the calls that were seen: the function was too hot for the budget, and was switched off. " +
    "From then on its time is CPU time from samples, unless sampling is off.";
  const timedOnly = "Times that version 0.1 of the library recorded cover timed calls only.";
  fill(
    "scopes",
    scopes.length
      ? rows
      : advice(
          searchText()
            ? `None of the ${counted(scopesOf(page).length, "scope")} matches.`
            : "No scope ran in this time.",
        ),
    hasEstimates && advice(estimates, "note"),
    scopes.some((scope) => scope.calls_at_least) && advice(tooHot, "note"),
    totals.sampled_functions &&
      advice("The times of functions are CPU times, from samples.", "note"),
    totals.timed_only && advice(timedOnly, "note"),
  );
}

/** @param {Loaded} loaded @param {TimeWindow[] | null} windows */
function showScope(loaded, windows) {
  const scope = scopesOf(loaded.page).find(isChosenScope);
  const part = byId("scope");
  part.hidden = !scope;
  if (!scope) return;
  const width = part.clientWidth - 28;
  const buckets = loaded.page.histograms?.find(
    (at) => at.name === scope.name && at.kind === scope.kind,
  )?.buckets;
  const slow = make(
    "a",
    { href: linkTo({ view: "slow", search: scope.name, call: undefined }), "data-key": "slow" },
    "Slowest calls",
  );
  const legend = ["p50", "p99", "max"].map((name) =>
    make("span", { class: name }, `\u2003━ ${name}`),
  );
  const noHistory = embedded
    ? "A file that was made from the history has this chart for the main scopes, over all its processes."
    : "The history has no call of it yet.";
  fill(
    "scope",
    panelHead(scope.name, { scope: undefined, span: undefined }, scope.kind !== "idle" && slow),
    make("h3", {}, "How long its calls took"),
    buckets ? histogramChart(buckets, scope, width) : advice("None of its calls was timed."),
    make("h3", {}, "Over time", ...legend),
    windows?.some((window) => typeof window.p50_ns === "number")
      ? percentilesChart(windows, width, loaded)
      : advice(noHistory),
  );
}
