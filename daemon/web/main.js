/* The frame: its controls, and loading again as the view changes and as time passes. */

const REFRESH_MS = 2000;
const TREND_REFRESH_MS = 5000;
/* Loads come further apart where a snapshot would cost a host more than this part of a core. */
const COST_PARTS = 400;

/** @type {Record<string, [string, (loaded: Loaded, windows: TimeWindow[] | null) => void]>} */
const views = {
  profile: ["Profile", showProfile],
  slow: ["Slow calls", showSlow],
  samples: ["Samples", showSamples],
  now: ["Now", showNow],
  hosts: ["Hosts", showHosts],
};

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
  }

  /** @param {unknown} wanted */
  follow(wanted) {
    if (JSON.stringify(wanted) === this.key) return;
    this.key = JSON.stringify(wanted);
    this.isCurrent = false;
    this.refresh();
  }

  async refresh() {
    const turn = ++this.turn;
    const start = performance.now();
    clearTimeout(this.timer);
    const [outcome] = await Promise.allSettled([this.fetchData()]);
    if (turn !== this.turn) return;
    this.error = outcome.status === "rejected" ? outcome.reason : null;
    /* While the daemon is out of reach, the last numbers stay. */
    if (outcome.status === "fulfilled") this.data = outcome.value;
    else if (this.error instanceof Refusal || !this.isCurrent) this.data = null;
    this.isCurrent = true;
    show();
    this.rest(this.restMs(this.error ? null : this.data, performance.now() - start));
  }

  /** @param {number} ms */
  rest(ms) {
    const isHeld = () =>
      document.hidden || isDragging || byId("pause").getAttribute("aria-pressed") === "true";
    if (ms < Infinity)
      this.timer = setTimeout(() => (isHeld() ? this.rest(250) : this.refresh()), ms);
  }
}

const pageFeed = new Feed(load, (loaded, tookMs) => {
  if (embedded || (loaded && state.to && state.view !== "now" && state.view !== "hosts"))
    return Infinity;
  const costMs = ((loaded?.page.answer_cpu_ns ?? 0) / 1e6) * (loaded?.baseline ? 2 : 1);
  return Math.max(REFRESH_MS, COST_PARTS * costMs, 3 * tookMs);
});

/** @type {Feed<TimeWindow[]>} */
const trendFeed = new Feed(
  /** @returns {Promise<TimeWindow[]>} */
  async () => (embedded ? [] : (await ask("trend", trendFields())).windows),
  (windows, tookMs) =>
    embedded || trendFeed.error instanceof Refusal
      ? Infinity
      : Math.max(windows?.length ? TREND_REFRESH_MS : REFRESH_MS, 20 * tookMs),
);

function viewName() {
  return state.view && Object.hasOwn(views, state.view) ? state.view : "profile";
}

/** @param {Process[]} processes */
function showTargets(processes) {
  const choices = new Map([["", "All live processes"]]);
  for (const process of processes) {
    choices.set(process.name, showName(process.name));
    if (process.pid && process.state !== "exited") {
      choices.set(
        String(process.pid),
        `\u2003${showName(process.name)}, pid ${process.pid}${process.state === "died" ? ", died" : ""}`,
      );
    }
  }
  if (state.target && !choices.has(state.target)) choices.set(state.target, showName(state.target));
  const select = byId("target");
  /* Changing the options would close the list under the user's hand. */
  if (select.textContent !== [...choices.values()].join("")) {
    select.replaceChildren(...[...choices].map(([value, text]) => new Option(text, value)));
  }
  select.value = state.target ?? "";
}

function showDownloads() {
  const formats = {
    pprof: "pprof",
    speedscope: "speedscope",
    folded: "Folded stacks",
    trace: "Trace JSON",
    prometheus: "Prometheus text",
    html: "This page, as one file",
  };
  const samples = state.source || state.view === "samples" ? "true" : undefined;
  const kind = samples && state.source?.split("_")[1];
  const links = Object.entries(formats).map(([format, text]) => {
    const href = apiLink("export", { ...rangeFields(), format, samples, kind });
    const link = make("a", { href, "data-key": format }, text);
    link.addEventListener("click", (event) => {
      event.preventDefault();
      download(href).catch((error) => alert(troubleOf(null, error)));
    });
    return link;
  });
  fill("formats", ...links);
}

function showControls() {
  const tabs = Object.entries(views).map(([name, [title]]) =>
    make(
      "a",
      {
        href: linkTo({ view: name === "profile" ? undefined : name }),
        "aria-current": name === viewName() && "page",
        "data-key": name,
      },
      title,
    ),
  );
  fill("tabs", ...tabs);
  byId("range").value = state.from ? "between" : (state.last ?? "");
  byId("between").hidden = !state.from;
  for (const key of /** @type {const} */ (["from", "to"])) {
    const ms = Date.parse(state[key] ?? "");
    if (document.activeElement !== byId(key))
      byId(key).value = ms ? localTime(ms).slice(0, 19) : "";
  }
  byId("source").value = state.source ? samplesKey(false) : "";
  byId("search").value = state.search ?? "";
  for (const key of /** @type {const} */ (["threads", "idle", "change"]))
    byId(key).checked = Boolean(state[key]);
  if (!embedded) showDownloads();
}

/** @param {PageData} page */
function summarise({ ps: { processes }, report, from, to, window_ns }) {
  const [first] = processes;
  const names = new Set(processes.map((process) => process.name));
  const count = processes.reduce((sum, process) => sum + process.processes, 0);
  const who = showName(first.name) + (names.size > 1 ? " and others" : "");
  const facts = [count > 1 ? `${showCount(count)} processes` : `pid ${first.pid}`];
  if (from && to) facts.push(`${showMoment(from)} to ${showMoment(to)} (${showTime(window_ns)})`);
  else if (count === 1)
    facts.push(
      `${first.state} at ${showMoment(first.time)}`,
      `up ${showTime((Date.parse(first.time) - Date.parse(first.started)) * 1e6)}`,
    );
  if (report)
    facts.push(
      `${report.total_error_ns ? "~" : ""}${showTime(report.total_ns)} in scopes`,
      `${showTime(report.idle_ns)} idle`,
    );
  document.title = `${who} · ringprof`;
  return [make("b", {}, who), make("span", { class: "faint" }, ` · ${facts.join(" · ")}`)];
}

/** @param {Loaded | null} loaded @param {Error | null} error */
function troubleOf(loaded, error) {
  if (error instanceof Refusal && error.code === "no_token")
    return "The daemon has another token now. Open the link that it printed.";
  if (error instanceof Refusal) return error.message[0].toUpperCase() + error.message.slice(1);
  if (error)
    return "Cut off from the daemon. Check that `ringprofd --http` is running; this page keeps trying.";
  if (loaded && !loaded.processes.length && !loaded.page.ps.processes.length) {
    return "No process is attached. Start a program that links libringprof; if one is running, `ringprof doctor PID` says why it is missing.";
  }
  if (loaded && !loaded.page.ps.processes.length)
    return "No process is running. Choose one that has ended, above or under Hosts.";
  const missing = loaded?.page.report?.missing_processes;
  if (missing)
    return `The calls of ${missing} process${missing === 1 ? "" : "es"} are missing: the daemon was stopped, or past one of its caps.`;
  if (loaded?.page.report?.stale)
    return "A process gave no consistent answer within a second, so calls may be missing.";
  return loaded?.page.warnings?.[0]?.message ?? "";
}

function show() {
  if (isDragging || !pageFeed.isCurrent) return;
  const { data: loaded, error } = pageFeed;
  for (const { name, source } of sampleKinds().slice(byId("source").children.length - 1))
    byId("source").append(new Option(`Samples: ${name}`, source, false, source === state.source));
  const hasData = Boolean(loaded?.page.ps.processes.length);
  const windows = trendFeed.isCurrent ? trendFeed.data : null;
  const trouble = troubleOf(loaded, error);
  fill("trouble", advice(trouble, ""));
  byId("trouble").hidden = !trouble;
  document.body.classList.toggle("cut-off", Boolean(error && loaded));
  showTargets(loaded?.processes ?? []);
  const hasView = viewName() === "hosts" ? Boolean(loaded?.processes.length) : hasData;
  for (const name of Object.keys(views))
    byId(`view-${name}`).hidden = name !== viewName() || !hasView;
  byId("overview").hidden =
    viewName() === "hosts" || viewName() === "now" || !(hasData || hasRange());
  fill("summary", ...(loaded && hasData ? summarise(loaded.page) : []));
  if (trendFeed.isCurrent && !byId("overview").hidden) {
    fill("strip", windows?.length ? busyChart(windows, byId("strip").clientWidth, loaded) : null);
  }
  if (loaded && hasView) views[viewName()][1](loaded, windows);
}

function update() {
  showControls();
  pageFeed.follow(embedded ? 0 : [pageFields(), state.change, state.baseFrom, state.baseTo]);
  trendFeed.follow(embedded ? 0 : trendFields());
  show();
}

/** @param {string} id @param {(input: HTMLInputElement) => void} action */
function on(id, action, event = "change") {
  byId(id).addEventListener(event, () => action(byId(id)));
}

function wireRange() {
  const noRange = { last: undefined, from: undefined, to: undefined };
  on("range", ({ value }) =>
    value === "between"
      ? goToRange(Date.now() - 300000, Date.now())
      : go({ ...noRange, last: value || undefined }),
  );
  for (const id of ["from", "to"]) {
    on(id, () => {
      const [from, to] = [byId("from"), byId("to")].map((input) => Date.parse(input.value));
      if (from < to) goToRange(from, to);
    });
  }
  on(
    "all-time",
    () => go({ ...noRange, baseFrom: undefined, baseTo: undefined, change: undefined }),
    "click",
  );
  on(
    "as-baseline",
    () => go({ ...noRange, last: "1m", baseFrom: state.from, baseTo: state.to, change: "1" }),
    "click",
  );
  on("change", ({ checked }) =>
    go({
      change: checked ? "1" : undefined,
      baseFrom: undefined,
      baseTo: undefined,
      ...(checked && !hasRange() && { last: "1m" }),
    }),
  );
}

function wireTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  /** @type {(isDark: boolean) => void} */
  const apply = (isDark) => {
    document.documentElement.classList.toggle("dark", isDark);
    byId("theme").textContent = isDark ? "Light" : "Dark";
    show();
  };
  system.addEventListener("change", () => apply(system.matches));
  on("theme", () => apply(!document.documentElement.classList.contains("dark")), "click");
  apply(system.matches);
}

function start() {
  document.body.classList.toggle("file", Boolean(embedded));
  wireRange();
  wireTheme();
  on("target", ({ value }) => go({ target: value || undefined, zoom: undefined, call: undefined }));
  on("source", ({ value }) => go({ source: value || undefined, zoom: undefined }));
  on("threads", ({ checked }) => go({ threads: checked ? "1" : undefined, zoom: undefined }));
  on("idle", ({ checked }) => go({ idle: checked ? "1" : undefined }));
  on("search", ({ value }) => go({ search: value || undefined }, true), "input");
  on("unzoom", () => go({ zoom: undefined }), "click");
  on(
    "pause",
    (button) =>
      button.setAttribute("aria-pressed", String(button.getAttribute("aria-pressed") !== "true")),
    "click",
  );
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") byId("downloads").removeAttribute("open");
    if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    byId("search").focus();
  });
  addEventListener("click", (event) => {
    if (!(event.target instanceof Element && event.target.closest("summary")))
      byId("downloads").removeAttribute("open");
  });
  addEventListener("resize", show);
  addEventListener("hashchange", () => {
    readState();
    update();
  });
  keepToken();
  readState();
  if (embedded && !location.hash && !embedded.scopes?.length && embedded.samples?.length)
    state.source = "samples";
  update();
}

start();
