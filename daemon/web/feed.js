/* Loading again, as the view changes and as time passes. */

const REFRESH_MS = 2000;
const TREND_REFRESH_MS = 5000;
/* Loads come further apart where a snapshot would cost a host more than this part of a core. */
const COST_PARTS = 400;
/* By then the history has all that it will get of a moment. */
const SETTLED_MS = 70000;

function isPaused() {
  return byId("pause").getAttribute("aria-pressed") === "true";
}

/** Data that is loaded anew when its key changes, and again after a while. @template Data */
class Feed {
  /** @param {() => Promise<Data>} fetchData @param {(data: Data | null, tookMs: number) => number} restMs */
  constructor(fetchData, restMs) {
    this.fetchData = fetchData;
    this.restMs = restMs;
    /** @type {Data | null} */
    this.data = null;
    /** @type {Error | null} */
    this.error = null;
    this.key = "";
    this.isCurrent = false;
    this.turn = 0;
    this.timer = 0;
    /** When `data` came, and since when the daemon has owed an answer, or 0. */
    this.loadedAt = 0;
    this.askedAt = 0;
    this.tookMs = 0;
  }

  /** Gives whether that takes a load. @param {unknown} wanted */
  follow(wanted) {
    if (JSON.stringify(wanted) === this.key) return false;
    this.key = JSON.stringify(wanted);
    this.reload();
    return true;
  }

  reload() {
    this.isCurrent = false;
    this.refresh();
  }

  async refresh() {
    const turn = ++this.turn;
    const start = performance.now();
    this.askedAt ||= Date.now();
    clearTimeout(this.timer);
    const [outcome] = await Promise.allSettled([this.fetchData()]);
    if (turn !== this.turn) return;
    this.error = outcome.status === "rejected" ? outcome.reason : null;
    /* While the daemon is out of reach, the last numbers stay. */
    if (outcome.status === "fulfilled") [this.data, this.loadedAt] = [outcome.value, Date.now()];
    else if (this.error instanceof Refusal || !this.isCurrent) this.data = null;
    this.isCurrent = true;
    this.askedAt = 0;
    show();
    /* A load that failed, or one alone that was slow, tells of an outage and not of what loads cost. */
    const tookMs = this.error ? 0 : performance.now() - start;
    this.rest(this.restMs(this.error ? null : this.data, Math.min(tookMs, this.tookMs)));
    this.tookMs = tookMs;
  }

  /** @param {number} ms */
  rest(ms) {
    const isHeld = () => document.hidden || isDragging || isPaused();
    if (ms < Infinity)
      this.timer = setTimeout(() => (isHeld() ? this.rest(250) : this.refresh()), ms);
  }
}

/** Whether the range that is shown can no longer change. @param {PageData} page */
function isOver(page) {
  const to = Date.parse(state.to ?? "");
  return Boolean(page.to) && (Date.parse(page.to ?? "") >= to || Date.now() > to + SETTLED_MS);
}

const pageFeed = new Feed(load, (loaded, tookMs) => {
  if (loaded && isOver(loaded.page)) return Infinity;
  const costMs = ((loaded?.page.answer_cpu_ns ?? 0) / 1e6) * (loaded?.diff ? 3 : 1);
  return Math.max(REFRESH_MS, COST_PARTS * costMs, 3 * tookMs);
});

/** @type {Feed<TimeWindow[]>} */
const trendFeed = new Feed(
  /** @returns {Promise<TimeWindow[]>} */
  async () => (await ask("trend", trendFields())).windows,
  (windows, tookMs) =>
    trendFeed.error instanceof Refusal && trendFeed.error.code === "no_history"
      ? Infinity
      : Math.max(windows?.length ? TREND_REFRESH_MS : REFRESH_MS, 20 * tookMs),
);

function followState() {
  const sameWhateverTheDefault = { ...pageFields(), parts: viewName(), tid: 0, duration_ns: 0 };
  const hasCall = pageFeed.data?.page.stalls && findCall(pageFeed.data.page.stalls);
  const choices = viewName() === "profile" ? [state.source, state.threads] : [];
  const isLoading = pageFeed.follow([
    sameWhateverTheDefault,
    choices,
    diffFields() && [state.change, state.baseFrom, state.baseTo],
  ]);
  if (!isLoading && viewName() === "slow" && state.call && !hasCall) pageFeed.reload();
  trendFeed.follow(trendFields());
}
