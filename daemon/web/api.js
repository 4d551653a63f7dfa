/* The data: from the daemon, or from inside the file. docs/socket.md has the fields. */

/**
 * @typedef {{ calls: number, untimed: number, open: number, total_ns: number, self_ns: number,
 *   mean_ns: number | null, p50_ns: number | null, p99_ns: number | null, max_ns: number | null,
 *   total_error_ns?: number, self_error_ns?: number, calls_error?: number }} Statistics
 * @typedef {Statistics & { name: string, kind: string }} Scope
 * @typedef {Statistics & { from: string, to: string, busy_ns: number }} TimeWindow
 * @typedef {{ code: string, message: string }} Notice
 * @typedef {{ pid: number | null, name: string, state: string, threads: number, processes: number,
 *   resident_bytes: number | null,
 *   memory_bytes: number, budget: string, cost_ppm: number, sample: number, started: string,
 *   time: string, warnings: Notice[] }} Process
 * @typedef {{ name: string, depth: number, start_ns: number, duration_ns: number, open: boolean,
 *   untimed: boolean, approximate: boolean, usual_ns?: number | null, age_ns?: number, tid?: number }} CallEvent
 * @typedef {{ name: string, tid: number, events: CallEvent[] }} Lane
 * @typedef {{ function: string | null, module: string | null, file: string | null,
 *   line: number | null, offset: number | null }} Frame
 * @typedef {{ stack: Frame[] | null, cut_short: boolean,
 *   wait: { kind: string, syscall: string | null, path: string | null } | null }} Look
 * @typedef {Look & { name: string, kind: string, tag: string | null, pid: number, tid: number, thread: string,
 *   time: string, duration_ns: number, usual_ns: number | null, untimed: boolean, approximate: boolean,
 *   blocked_ns: number | null, preempted_ns: number | null, omitted_calls: number,
 *   holder: (Look & { tid: number, name: string }) | null,
 *   omitted_ns: number, cause: number | null, events: CallEvent[], meanwhile: Lane[] | null }} SlowCall
 * @typedef {{ name: string, tag?: string | null, kind?: string, age_ns: number | null,
 *   approximate?: boolean }} OpenCall
 * @typedef {"scopes" | "scopes_by_thread" | `samples${string}`} FlameKey
 * @typedef {{ name: string, unit: string }} SampleKind
 * @typedef {Partial<Record<FlameKey, number[]>> & { names: string[], from?: string, to?: string,
 *   base_from?: string, base_to?: string, sample_kinds: SampleKind[],
 *   window_ns?: number, warnings?: Notice[], answer_cpu_ns: number, ps: { processes: Process[] },
 *   report?: { total_ns: number, total_error_ns?: number, timed_only: boolean, idle_ns: number,
 *     stale: boolean, missing_processes?: number, scopes: Scope[] },
 *   histograms?: { name: string, kind: string, buckets: number[] }[], slow?: { calls: SlowCall[] },
 *   now?: { threads: { name: string, tid: number, open: OpenCall[] }[], spans: OpenCall[] },
 *   recent?: { threads: Lane[] } }} PageData
 * @typedef {{ page: PageData, baseline?: PageData, processes: Process[], baseTrouble?: string }} Loaded
 */

const embedded = /** @type {PageData | null} */ (
  JSON.parse(document.getElementById("data")?.textContent ?? "null")
);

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
  localStorage.setItem("token", token.trim().replaceAll(" ", "+"));
  history.replaceState(null, "", location.pathname + location.hash);
}

/** @param {string} link */
async function request(link) {
  /* Without the user and password that the page's own URL may have, which fetch refuses. */
  const url = new URL(link, location.origin + location.pathname);
  const token = localStorage.getItem("token");
  const response = await fetch(url, {
    signal: AbortSignal.timeout(30000),
    headers: token ? { Authorization: `Bearer ${token}` } : {},
  });
  if (response.status === 401) localStorage.removeItem("token");
  if (!response.ok) throw new Refusal((await response.json()).error);
  return response;
}

/** @param {string} query @param {Record<string, string | undefined>} fields @returns {Promise<any>} */
async function ask(query, fields) {
  return (await request(apiLink(query, fields))).json();
}

/** A link cannot carry the token. @param {string} link */
async function download(link) {
  const response = await request(link);
  const name = /filename="(.*)"/.exec(response.headers.get("Content-Disposition") ?? "")?.[1];
  const href = URL.createObjectURL(await response.blob());
  make("a", { href, download: name ?? "" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

function rangeFields() {
  return { target: state.target, last: state.last, from: state.from, to: state.to };
}

/** Of the kind of sample that is chosen, or of the first. @param {boolean} threads @returns {FlameKey} */
function samplesKey(threads) {
  return `samples${state.source?.match(/_\w+/)?.[0] ?? ""}${threads ? "_by_thread" : ""}`;
}

/** Each kind, with the value of `source` that chooses it. */
function sampleKinds() {
  const kinds = pageFeed.data?.page.sample_kinds ?? [];
  return kinds.map((kind, at) => ({ ...kind, source: at ? `samples_${kind.name}` : "samples" }));
}

function chosenKind() {
  return sampleKinds().find(({ source }) => source === samplesKey(false));
}

/** The history keeps the threads of scopes merged. @returns {FlameKey} */
function flameKey() {
  if (state.source) return samplesKey(Boolean(state.threads));
  return state.threads && !hasRange() ? "scopes_by_thread" : "scopes";
}

/** What the view needs. While this stays the same, so does the data. */
function pageFields() {
  const parts = { slow: "slow", samples: samplesKey(true), now: "now,recent", hosts: "ps" };
  const part = Object.entries(parts).find(([view]) => view === state.view)?.[1];
  if (part === "ps") return { parts: part };
  if (part)
    return { ...(state.view === "now" ? { target: state.target } : rangeFields()), parts: part };
  const histograms = state.scope === undefined ? "" : ",histograms";
  return {
    ...rangeFields(),
    parts: `report,${flameKey()}${histograms}`,
    name: state.scope,
    idle: state.idle,
  };
}

/** The baseline that was kept, or as long a time just before. @param {PageData} page */
function askBaseline(page) {
  const range = state.baseFrom
    ? { from: state.baseFrom, to: state.baseTo }
    : { from: page.base_from, to: page.base_to };
  return ask("page", { target: state.target, parts: flameKey(), idle: state.idle, ...range });
}

/** @returns {Promise<Loaded>} */
async function load() {
  if (embedded) return { page: embedded, processes: embedded.ps.processes };
  const [page, ps] = await Promise.all([ask("page", pageFields()), ask("ps", {})]);
  const loaded = { page, processes: ps.processes };
  if (!state.change || !page.from || !page.report) return loaded;
  try {
    return { ...loaded, baseline: await askBaseline(page) };
  } catch (error) {
    if (error instanceof Refusal) return { ...loaded, baseTrouble: error.message };
    throw error;
  }
}

/** The stretch that the charts over time cover: the range, and enough around it to drag another. */
function trendFields() {
  const agoMs = state.from ? Date.now() - Date.parse(state.from) : 0;
  const wide = ["6h", "24h", "7d"].includes(state.last ?? "") ? state.last : "1h";
  const last = agoMs > 3000000 ? `${Math.ceil(agoMs / 3000000)}h` : wide;
  return { target: state.target, last, name: state.scope, span: state.span };
}
