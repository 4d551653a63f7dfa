/* The controls for the range of time. */

const EDGES = /** @type {const} */ (["from", "to"]);
/* The history's own edges lie this near to those of a drag. */
const NEAR_MS = 2500;

/** The fields that have been typed in, and not yet taken. @type {Set<"from" | "to">} */
const edited = new Set();

/** @param {PageData | undefined} page */
function showRange(page) {
  if (state.last && !byId("range").querySelector(`option[value="${CSS.escape(state.last)}"]`))
    byId("range").append(new Option(`Last ${state.last}`, state.last));
  byId("range").value = state.from ? "between" : (state.last ?? "");
  byId("range").hidden = isOfThePresent();
  byId("between").hidden = !state.from;
  fill("zone", zoneOf(Date.parse(state.to ?? "") || Date.now()));
  for (const key of EDGES.filter((edge) => !edited.has(edge))) {
    const [asked, covered] = [state[key], page?.[key]].map((text) => Date.parse(text ?? ""));
    const ms = Math.abs(covered - asked) < NEAR_MS ? covered : asked;
    const text = ms ? localTime(ms).slice(0, 19) : "";
    if (Date.parse(byId(key).value) !== Date.parse(text)) byId(key).value = text;
  }
}

function forgetTyping() {
  edited.clear();
  fillOrHide("range-error");
}

function takeTyping() {
  if (!edited.size) return;
  const [from, to] = EDGES.map((key) =>
    Date.parse(edited.has(key) ? byId(key).value : (state[key] ?? "")),
  );
  const isWhole = Math.min(from, to) > Date.parse("2000-01-01");
  if (isWhole && from < to) return goToRange(from, to);
  fillOrHide(
    "range-error",
    `${isWhole ? "From must be earlier than To" : "Give From and To a whole date and time"}. The range is still the one before.`,
  );
}

function wireRange() {
  const noBaseline = { baseFrom: undefined, baseTo: undefined };
  on("range", ({ value }) =>
    value === "between"
      ? goToRange(Date.now() - 300000, Date.now())
      : go({ ...NO_RANGE, last: value || undefined }),
  );
  for (const key of EDGES) on(key, () => edited.add(key), "input");
  on("between", takeTyping, "submit");
  byId("between").addEventListener("focusout", ({ relatedTarget }) => {
    if (
      document.hasFocus() &&
      !byId("between").contains(/** @type {Node | null} */ (relatedTarget))
    )
      takeTyping();
  });
  const widen = () => {
    const [from, to] = EDGES.map((key) => Date.parse(state[key] ?? ""));
    if (from < to)
      goToRange(from - 2 * (to - from), Math.max(Math.min(to + 2 * (to - from), Date.now()), to));
  };
  on("wider", widen, "click");
  on("all-time", () => go({ ...NO_RANGE, ...noBaseline, change: undefined }), "click");
  on(
    "as-baseline",
    () => go({ ...NO_RANGE, last: "1m", baseFrom: state.from, baseTo: state.to, change: "1" }),
    "click",
  );
  on("change", ({ checked }) =>
    go({
      change: checked ? "1" : undefined,
      ...noBaseline,
      ...(checked && !hasRange() && { last: "1m" }),
    }),
  );
  on("metric", ({ value }) => go({ change: value }));
}
