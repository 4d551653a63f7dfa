/* The daemon's data. docs/socket.md has the fields, and daemon/export/page_tables.h the flat arrays. */

/**
 * @typedef {{ calls: number, untimed: number, open: number, total_ns: number, self_ns: number,
 *   mean_ns: number | null, p50_ns: number | null, p99_ns: number | null, max_ns: number | null,
 *   total_error_ns?: number, self_error_ns?: number, calls_error?: number }} Statistics
 * @typedef {Statistics & { name: string, kind: string, calls_at_least?: 0 | 1 }} Scope
 * @typedef {Statistics & { from: string, to: string, busy_ns: number, cpu_ns: number,
 *   resident_bytes: number | null }} TimeWindow
 * @typedef {{ windows: TimeWindow[] }} Trend
 * @typedef {{ code: string, message: string }} Notice
 * @typedef {{ function: string | null, module: string | null, file: string | null,
 *   line: number | null, offset: number | null }} Frame
 * @typedef {{ tag: string | null, tag_cut?: true, tag_replaced?: true }} Tagged
 * @typedef {{ kind: string, syscall: string | null, path: string | null, holder_tid: number | null }} Wait
 * @typedef {{ stack: Frame[] | null, cut_short: boolean, wait?: Wait | null }} Look
 * @typedef {{ pid: number | null, name: string, state: string, threads: number, processes: number,
 *   resident_bytes: number | null, memory_bytes: number, budget: string, cost_ppm: number,
 *   sample: number, heap: number, heap_hooks: boolean, shed_names: number,
 *   missing_processes: number,
 *   started: string, time: string, warnings: Notice[], exit_signal: number | null,
 *   attached_from_outside: boolean,
 *   crash: (Look & { signal: number, tid: number, thread: string | null,
 *     address: number | null }) | null }} Process
 * @typedef {{ name: string, depth: number, start_ns: number, duration_ns: number, open: boolean,
 *   untimed: boolean, approximate: boolean, usual_ns?: number | null, age_ns?: number, tid?: number }} CallEvent
 * @typedef {{ name: string, tid: number, events: CallEvent[] }} Lane
 * @typedef {Look & Tagged & { name: string, kind: string, pid: number, tid: number, thread: string,
 *   time: string, duration_ns: number, usual_ns: number | null, untimed: boolean, approximate: boolean,
 *   blocked_ns: number | null, preempted_ns: number | null, estimated: boolean,
 *   omitted_calls: number,
 *   holder: (Look & { tid: number, name: string }) | null, stand_in?: number | null,
 *   omitted_ns: number, cause: number | null, events: CallEvent[], meanwhile: Lane[] | null }} SlowCall
 * @typedef {{ calls: SlowCall[], linked: SlowCall[], omitted: number, repeats: number }} Stalls
 * @typedef {Tagged & { name: string, kind?: string, age_ns: number | null,
 *   approximate?: boolean }} OpenCall
 * @typedef {Lane & Look & { pid: number, state: string, fiber: boolean, place?: number, open: OpenCall[],
 *   waited_ns?: number | null, holder?: SlowCall["holder"] }} Thread
 * @typedef {{ threads: Thread[], omitted_threads: number, omitted_spans: number, warnings: Notice[],
 *   spans: (OpenCall & { pid: number, tid: number })[], deadlocks: number[][] }} Threads
 * @typedef {{ name: string, unit: string, exists: boolean, name_notes: string[],
 *   line_notes: string[], warnings?: Notice[] }} SampleKind
 * @typedef {{ total_ns: number, total_error_ns?: number, timed_only: boolean, idle_ns: number,
 *   stale: boolean, missing_processes: number, sampled_functions?: boolean, interval_bytes: number }} Totals
 * @typedef {{ names: string[], from?: string, to?: string, window_ns?: number,
 *   sample_kinds: SampleKind[], has_scopes: boolean, warnings?: Notice[], answer_cpu_ns: number,
 *   ps: { processes: Process[] }, totals: Totals, stalls?: Stalls, threads?: Threads, trend?: Trend,
 *   histograms?: { name: string, kind: string, buckets: number[] }[] }} PageData
 * @typedef {Partial<Statistics> & { value?: number, samples?: number, calls_at_least?: true }} Side
 * @typedef {{ name: string, kind: string, verdict: string, metric?: Metric, keeps_growing?: true,
 *   before: Side | null, after: Side | null }} Change
 * @typedef {keyof Statistics | "value"} Metric
 * @typedef {{ from: string, to: string, length_ns: number }} Stretch
 * @typedef {{ metric: Metric, unit?: string, rates: boolean, before: Stretch, after: Stretch,
 *   scopes: Change[] }} Diff
 * @typedef {{ page: PageData, processes: Process[], diff?: Diff, diffTrouble?: string, gap?: string,
 *   kept?: { viewer: string, serial: string } }} Loaded
 */

class Refusal extends Error {
  /** @param {Notice} notice */
  constructor(notice) {
    super(notice.message);
    this.code = notice.code;
  }
}

/** @param {string} query @param {Record<string, string | undefined>} fields */
function apiLink(query, fields) {
  const given = /** @type {[string, string][]} */ (
    Object.entries(fields).filter(([, value]) => value !== undefined)
  );
  return `api/${query}?${new URLSearchParams(given)}`;
}

/** Takes the token out of the link, so that the page's own URL is safe to share. */
function keepToken() {
  const token = new URLSearchParams(location.search).get("token");
  if (embedded || token === null) return;
  stored("token", token.trim().replaceAll(" ", "+"));
  history.replaceState(null, "", location.pathname + location.hash);
}

/** @param {string} link */
async function request(link) {
  /* Without the user and password that the page's own URL may have, which fetch refuses. */
  const url = new URL(link, location.origin + location.pathname);
  const token = stored("token");
  const response = await fetch(url, {
    signal: AbortSignal.timeout(30000),
    headers: { "X-Requested-With": "fetch", ...(token && { Authorization: `Bearer ${token}` }) },
  });
  if (response.status === 401 && token === stored("token")) stored("token", null);
  if (!response.ok) throw new Refusal((await response.json()).error);
  return response;
}

/** @param {string} query @param {Record<string, string | undefined>} fields @returns {Promise<any>} */
async function ask(query, fields) {
  return (await request(apiLink(query, fields))).json();
}

/** @type {WeakMap<object, Map<string, any>>} */
const worked = new WeakMap();

/** Works a thing out once for as long as its owner lasts. @template Made @param {object} owner @param {string} key @param {() => Made} work @returns {Made} */
function once(owner, key, work) {
  const things = worked.get(owner) ?? new Map();
  worked.set(owner, things);
  if (!things.has(key)) things.set(key, work());
  return things.get(key);
}

/** One of a source's flat arrays. @param {PageData} page @param {string} key @returns {any[]} */
function numbersOf(page, key) {
  return Reflect.get(page, key) ?? [];
}

function rangeFields() {
  return { target: state.target, last: state.last, from: state.from, to: state.to };
}

/** What is shown until a source is chosen: scopes, or for want of them samples. */
let defaultSource = "scopes";

/** Each with the value of `source` that chooses it. @param {PageData} page */
function sampleKinds(page) {
  return page.sample_kinds.map((kind, at) => ({
    ...kind,
    source: at ? `samples_${kind.name}` : "samples",
  }));
}

/** Gives whether it has changed. @param {PageData} page */
function chooseDefaultSource(page) {
  const before = defaultSource;
  const kind = !page.has_scopes && sampleKinds(page).find(({ exists }) => exists);
  defaultSource = kind ? kind.source : "scopes";
  return defaultSource !== before;
}

function sourceName() {
  return state.source ?? defaultSource;
}

/** Undefined for scopes. @param {PageData} page */
function chosenKind(page) {
  return sampleKinds(page).find(({ source }) => source === sourceName());
}

/** The fields that make `diff` and `export` take that source. @param {string} source */
function sourceFields(source) {
  return source === "scopes" ? {} : { samples: "true", kind: source.split("_")[1] };
}

/** The history keeps the threads of scopes merged. @param {PageData} [page] */
function flameKey(page) {
  const isMerged = sourceName() === "scopes" && (page ? page.from : hasRange());
  return sourceName() + (state.threads && !isMerged ? "_by_thread" : "");
}

/** Slow calls and threads are too many to load, so the daemon searches them. */
function pageFields() {
  const list = { search: searchText() || undefined, limit: String(rowLimit()) };
  const [, tid, duration_ns] = /^\S+ (\d+) (\d+)$/.exec(state.call ?? "") ?? [];
  if (viewName() === "hosts") return { parts: "ps" };
  if (viewName() === "now") return { target: state.target, parts: "threads", ...list };
  if (viewName() === "slow")
    return { ...rangeFields(), parts: "stalls", ...list, tid, duration_ns };
  const histograms = state.scope === undefined ? "" : ",histograms";
  return {
    ...rangeFields(),
    parts: `${flameKey()},${sourceName()}_rows${histograms}`,
    name: state.scope,
    idle: state.idle,
  };
}

/** With the baseline that was kept, or as long a time just before. */
function diffFields() {
  if (!state.change || !hasRange() || viewName() !== "profile") return null;
  return {
    ...rangeFields(),
    ...sourceFields(sourceName()),
    base_from: state.baseFrom,
    base_to: state.baseTo,
    metric: sourceName() === "scopes" && state.change !== "1" ? state.change : undefined,
  };
}

/** The processes, which can still be chosen when the target or the range has nothing. @type {Process[]} */
let knownProcesses = [];

/** By these two the daemon keeps what it last sent to this page, for its downloads. */
const VIEWER = String(1 + Math.floor(Math.random() * 2 ** 31));
let loads = 0;

/** @returns {Promise<Pick<Loaded, "page" | "kept">>} */
async function loadPage() {
  const kept = isOfThePresent() ? undefined : { viewer: VIEWER, serial: String(++loads) };
  return { page: await ask("page", { ...pageFields(), ...kept }), kept };
}

/** @returns {Promise<Loaded>} */
async function load() {
  const [first, ps] = await Promise.allSettled([loadPage(), ask("ps", {})]);
  if (ps.status === "fulfilled") knownProcesses = ps.value.processes;
  if (first.status === "rejected") throw first.reason;
  const isOther =
    chooseDefaultSource(first.value.page) && !state.source && viewName() === "profile";
  const loaded = { ...(isOther ? await loadPage() : first.value), processes: knownProcesses };
  const fields = diffFields();
  try {
    return { ...loaded, diff: fields ? await ask("diff", fields) : undefined };
  } catch (error) {
    if (error instanceof Refusal) return { ...loaded, diffTrouble: error.message };
    throw error;
  }
}

/** The stretch that the charts over time cover: the range, and enough around it to drag another. */
function trendFields() {
  const fields = { target: state.target, name: state.scope, span: state.span };
  const [from, to] = [state.from, state.to].map((text) => Date.parse(text ?? ""));
  const around = Math.max((to - from) / 2, 30000);
  if (from < to)
    return {
      ...fields,
      from: new Date(from - around).toISOString(),
      to: new Date(to + around).toISOString(),
    };
  const twice = state.last?.replace(/\d+(\.\d+)?/g, (number) => String(2 * Number(number)));
  return { ...fields, last: twice ?? "1h" };
}
