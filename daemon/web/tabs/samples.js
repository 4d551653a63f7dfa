/* The table of samples by one of their sides, and for one row its other sides. */

const SAMPLE_FIELDS = 11;

/**
 * Each side's place in a row of the data, where its detail follows it.
 * @type {Record<string, { at: number, title: string, detail?: string, none?: string }>}
 */
const sides = {
  function: { at: 0, title: "Function", detail: "Module" },
  line: { at: 2, title: "Line", detail: "Function", none: "(no line)" },
  module: { at: 1, title: "Module" },
  thread: { at: 4, title: "Thread", detail: "Id" },
  scope: { at: 6, title: "Scope", none: "(no scope)" },
  holder: { at: 7, title: "Holder", detail: "Id", none: "(no holder)" },
};

/* Chance alone may move so few by half, as `hits` marks too. */
const ROUGH_SAMPLES = 22;

/** @typedef {{ key: string, name: string, detail: string, samples: number, weight: number, places: number[] }} Hit */

function sideName() {
  return Object.keys(sides).find((name) => name === state.by) ?? "function";
}

/** Sums those rows of the data, or all. @param {PageData} page @param {string} by @param {number[]} [places] */
function hitsOf(page, by, places) {
  const numbers = numbersOf(page, `${sourceName()}_rows`);
  const { at, detail, none } = sides[by];
  /** @type {Map<string, Hit>} */
  const hits = new Map();
  for (const row of places ??
    Array.from({ length: numbers.length / SAMPLE_FIELDS }, (_, i) => i * SAMPLE_FIELDS)) {
    if (!numbers[row + 9] && by !== "function") continue;
    const name = !numbers[row + at] && none ? none : page.names[numbers[row + at]];
    const next = numbers[row + at + 1];
    const more =
      detail === "Id"
        ? String(next || (name === none || name === "(not sampled)" ? "" : "several"))
        : detail
          ? page.names[next]
          : "";
    const key = `${name}\x1f${more}`;
    const hit = hits.get(key) ?? { key, name, detail: more, samples: 0, weight: 0, places: [] };
    hit.samples += numbers[row + 9];
    hit.weight += numbers[row + 10];
    hit.places.push(row);
    hits.set(key, hit);
  }
  return [...hits.values()].sort((a, b) => b.weight - a.weight || (a.key < b.key ? -1 : 1));
}

/** @param {string} by @param {string} unit @param {number} whole @returns {(Column<Hit> | false)[]} */
function hitColumns(by, unit, whole, label = nameLabel) {
  const { title, detail } = sides[by];
  return [
    { title, style: "text name", cell: (hit) => label(hit.name) },
    Boolean(detail) && {
      title: detail ?? "",
      style: detail === "Id" ? "" : "text name minor",
      cell: (hit) => (detail === "Id" ? hit.detail : nameLabel(hit.detail)),
    },
    {
      title: unit === "samples" ? "Samples" : unit === "ns" ? "Time" : "Bytes",
      cell: (hit) => showWeight(hit.weight, unit),
    },
    {
      title: "Share",
      style: "share",
      cell: (hit) =>
        (unit === "samples" && hit.samples <= ROUGH_SAMPLES ? "~" : "") +
        showShare(hit.weight, whole),
      part: (hit) => hit.weight / whole,
    },
  ];
}

/** @param {SampleKind} kind @param {PageData} page */
function samplesAdvice(kind, page) {
  if (kind.unit === "bytes")
    return page.totals.interval_bytes
      ? "No sample of the heap in this time."
      : "No samples of the heap. Start them with `ringprof set TARGET heap=on`.";
  return page.ps.processes.some((process) => process.sample)
    ? "No samples of that kind in this time."
    : "No samples. Start sampling with `ringprof set TARGET sample=99`.";
}

/** @param {PageData} page */
function allHits(page) {
  return once(page, `${sourceName()} by ${sideName()}`, () => hitsOf(page, sideName()));
}

/** @param {PageData} page @param {SampleKind} kind @param {FlameTree} tree */
function showSamples(page, kind, tree) {
  const by = sideName();
  const totals = by === "function" ? once(tree, "totals", () => tree.totalsByName()) : null;
  const all = allHits(page).filter((hit) => hit.samples || totals?.has(hit.name));
  const whole = all.reduce((sum, hit) => sum + hit.weight, 0);
  const sort = totals && state.sort === "total_ns" ? "total_ns" : "self_ns";
  const hits = all.filter((hit) => isFound(hit.name, hit.detail));
  /** @type {(hit: Hit) => number} */
  const totalOf = (hit) => totals?.get(hit.name) ?? hit.weight;
  hits.sort((a, b) => (sort === "self_ns" && b.weight - a.weight) || totalOf(b) - totalOf(a));
  const columns = hitColumns(by, kind.unit, whole, nameButton);
  if (totals && columns[2]) {
    columns[2] = { ...columns[2], title: "Self", sort: "self_ns" };
    columns.push({
      title: "Total",
      sort: "total_ns",
      cell: (hit) => showWeight(totalOf(hit), kind.unit),
    });
  }
  const links = Object.keys(sides)
    .filter((name) => name !== "holder" || kind.unit === "ns")
    .map((name) =>
      make(
        "a",
        {
          href: linkTo({ by: name, pick: undefined }),
          "aria-current": name === by && "true",
          "data-key": name,
        },
        sides[name].title,
      ),
    );
  const rows = table("samples", columns, hits, {
    sort,
    noun: by,
    all: all.length,
    key: (hit) => hit.key,
    pick: (hit) => go({ pick: hit.key === state.pick ? undefined : hit.key }),
    style: (hit) => (hit.key === state.pick ? "chosen" : ""),
  });
  const { interval_bytes } = page.totals;
  const level = page.from ? "by which stacks have grown" : "in use";
  const bytes = `Bytes ${kind.name === "heap" ? level : "allocated"}, estimated from a sample every ${showBytes(interval_bytes)}.`;
  fill(
    "samples",
    make("nav", { "aria-label": "Count by" }, ...links),
    hits.length ? rows : advice(`None of the ${counted(all.length, by)} matches.`),
    ...(by === "line" ? kind.line_notes : kind.name_notes).map((note) => advice(note, "note")),
    kind.unit === "bytes" && advice(bytes, "note"),
    ...(kind.warnings ?? []).map(({ message }) => advice(message, "note")),
  );
}

/** @param {PageData} page @param {SampleKind} kind */
function showSample(page, kind) {
  const hit = allHits(page).find(({ key }) => key === state.pick);
  if (!hit) return fillOrHide("sample");
  const isFunction = sideName() === "function";
  const others = isFunction
    ? ["line", "thread", "scope"]
    : ["function", sideName() === "thread" ? "scope" : "thread"];
  const parts = others.map((by) => {
    const hits = hitsOf(page, by, hit.places);
    const columns = hitColumns(by, kind.unit, hit.weight).filter(
      (_, i) => i !== 1 || by === "thread",
    );
    const isTelling = hits.some(({ name }) => name !== sides[by].none);
    const rest =
      hits.length > rowLimit() &&
      advice(`${showCount(rowLimit())} of ${counted(hits.length, by)}`, "note");
    return (
      isTelling &&
      make(
        "div",
        { class: "part", "data-key": by },
        table(`sample ${by}`, columns, hits.slice(0, rowLimit()), { key: ({ key }) => key }),
        rest,
      )
    );
  });
  const link =
    isFunction &&
    make(
      "a",
      { href: linkTo({ callers: state.callers ? undefined : "1", zoom: undefined }) },
      state.callers ? "Callees" : "Its callers",
    );
  fillOrHide(
    "sample",
    panelHead(hit.name, { pick: undefined }, link),
    ...parts,
    !hit.samples && advice("All of its samples are in functions that it calls."),
  );
}
