/* The opening view: the flame graph of scopes or of one kind of sample, with its table. */

const flame = new Flame();

/** @type {Record<string, string>} */
const SOURCE_TITLES = {
  cpu: "CPU samples",
  wait: "Waits",
  idle: "Idle waits",
  alloc: "Allocations",
  heap: "Heap in use",
};

/** @param {SampleKind | undefined} kind */
function sourceTitle(kind) {
  return kind ? (SOURCE_TITLES[kind.name] ?? kind.name) : "Scopes";
}

/** @param {PageData} page */
function treeOf(page) {
  const key = flameKey(page);
  return once(
    page,
    `tree ${key}`,
    () => new FlameTree(numbersOf(page, key), page.names, numbersOf(page, `${key}_errors`)),
  );
}

/** The scope or function that is chosen. @param {PageData} page */
function chosenName(page) {
  if (!chosenKind(page)) return state.span ? undefined : state.scope;
  return sideName() === "function" ? state.pick?.split("\x1f")[0] : undefined;
}

/** @param {Loaded} loaded */
function flameNote({ page, diff, diffTrouble }) {
  const [folded, name] = [Reflect.get(page, `${flameKey(page)}_folded`), chosenName(page)];
  const notes = [
    state.threads &&
      flameKey(page) === "scopes" &&
      "The history keeps the threads of scopes merged.",
    state.callers &&
      (name === undefined
        ? "Each box has its callers below it. Choose a row for those of one name."
        : `The callers of ${shortName(showName(name), (text) => text.length < 80)}.`),
    folded && `The ${counted(folded, "smallest path")} are folded into their parents.`,
    diffTrouble && `No baseline: ${diffTrouble}`,
    state.change && !page.from && "Choose a range of time to compare with the time before it.",
    diff && changesNote(diff),
  ];
  return notes.filter(Boolean).join(" ");
}

/** @param {Loaded} loaded */
function showFlame(loaded) {
  const { page } = loaded;
  const [whole, kind, name] = [treeOf(page), chosenKind(page), chosenName(page)];
  const tree = state.callers
    ? once(whole, `callers ${JSON.stringify(name)}`, () => whole.callers(name))
    : whole;
  fillOrHide("flame-note", flameNote(loaded));
  byId("flame-box").hidden = tree.count === 1;
  flame.show(tree, kind?.unit ?? "ns", kind ? [] : scopesOf(page), loaded.diff);
  const none = kind
    ? samplesAdvice(kind, page)
    : "No time in scopes. Add `RINGPROF_SCOPE` to the program, or choose its samples.";
  if (tree.count === 1)
    fill(
      "flame-detail",
      advice(whole.count === 1 ? none : "It is not in the graph of this time.", ""),
    );
}

/** @param {PageData} page */
function showSources(page) {
  const kinds = sampleKinds(page).map((kind) => [
    kind.source,
    sourceTitle(kind) + (kind.exists ? "" : " (none)"),
  ]);
  fillSelect(
    "source",
    new Map(
      /** @type {[string, string][]} */ ([
        ["scopes", page.has_scopes ? "Scopes" : "Scopes (none)"],
        ...kinds,
      ]),
    ),
    sourceName(),
  );
  const isOfScopes = !chosenKind(page);
  byId("idle").parentElement?.toggleAttribute("hidden", !isOfScopes);
  byId("metric").hidden = !isOfScopes || !state.change;
  byId("metric").value = state.change === "1" ? "mean" : (state.change ?? "");
}

/** What the tables were last made from. Making them is most of the cost of a zoom. @type {unknown[]} */
let tableInputs = [];

/** @param {Loaded} loaded @param {TimeWindow[] | null} windows */
function showProfile(loaded, windows) {
  const { page, diff } = loaded;
  const kind = chosenKind(page);
  showSources(page);
  showFlame(loaded);
  byId("changes").hidden = !diff;
  byId("scopes").hidden = Boolean(kind);
  byId("samples").hidden = !kind?.exists;
  if (kind) byId("scope").hidden = true;
  else showScope(loaded, windows);
  const inputs = [page, linkTo({ zoom: undefined }), !selectedRange];
  if (inputs.every((input, i) => input === tableInputs[i])) return;
  tableInputs = inputs;
  if (diff) showChanges(diff);
  if (kind) showSamples(page, kind, treeOf(page));
  else showScopes(page);
  if (kind) showSample(page, kind);
  else fillOrHide("sample");
}
