/* The frame: its controls, and which view is shown. */

/* The daemon is asked once typing has paused for that long. */
const TYPING_MS = 200;

/** Each has a title, what its search looks at, and the function that shows it.
 * @type {Record<string, [string, string, (loaded: Loaded, windows: TimeWindow[] | null) => void]>} */
const views = {
  profile: ["Profile", "Search", showProfile],
  slow: ["Slow calls", "Name or tag", showSlow],
  now: ["Now", "Filter", showNow],
  hosts: ["Hosts", "Name, pid or state", showHosts],
};

/** Of those in view, some may be known to the history alone. @param {Process[]} processes @param {Process[]} inView */
function showTargets(processes, inView) {
  const choices = new Map([["", embedded ? "All processes" : "All live processes"]]);
  /** @type {(process: Process) => number} */
  const rank = (process) => Number(!isRunning(process));
  for (const process of [...processes].sort(
    (a, b) => a.name.localeCompare(b.name) || rank(a) - rank(b),
  )) {
    if (!embedded) choices.set(nameTarget(process.name), showName(process.name));
    const text = `\u2003${showName(process.name)}, pid ${process.pid}${isRunning(process) ? "" : `, ${process.state}`}`;
    if (process.pid && !choices.has(String(process.pid))) choices.set(String(process.pid), text);
  }
  for (const { name } of embedded ? [] : inView) choices.set(nameTarget(name), showName(name));
  if (state.target && !choices.has(state.target)) choices.set(state.target, showName(state.target));
  fillSelect("target", choices, state.target ?? "");
  byId("target").hidden = Boolean(embedded) && processes.length < 2;
}

function showControls() {
  const tabs = Object.entries(views).map(([name, [title]]) => {
    const left = name === viewName() ? {} : { search: undefined, rows: undefined };
    const href = linkTo({ ...left, view: name === "profile" ? undefined : name });
    return make(
      "a",
      { href, "aria-current": name === viewName() && "page", "data-key": name },
      title,
    );
  });
  fill("tabs", ...tabs);
  const [search, bar] = [byId("search"), byId(`bar-${viewName()}`)];
  if (search.parentElement !== bar) bar.append(search);
  search.placeholder = `${views[viewName()][1]}  ( / )`;
  search.value = state.search ?? "";
  for (const key of /** @type {const} */ (["threads", "callers", "idle", "change"]))
    byId(key).checked = Boolean(state[key]);
}

/** @param {PageData} page */
function summarise({ ps: { processes }, totals, has_scopes, from, to, window_ns }) {
  const [first] = processes;
  const names = new Set(processes.map((process) => process.name));
  const count = processes.reduce((sum, process) => sum + process.processes, 0);
  const who = showName(first.name) + (names.size > 1 ? " and others" : "");
  const facts = [count > 1 ? `${showCount(count)} processes` : `pid ${first.pid}`];
  const ended = processes.reduce((sum, at) => sum + (isRunning(at) ? 0 : at.processes), 0);
  if (count > 1 && ended) facts[0] += `, of which ${showCount(ended)} ended`;
  if (from && to) facts.push(`${showInterval(from, to)} (${showTime(window_ns)})`);
  else if (count === 1)
    facts.push(
      `${first.state} at ${showMoment(first.time)}`,
      `${first.attached_from_outside ? "sampled for" : "up"} ${showTime((Date.parse(first.time) - Date.parse(first.started)) * 1e6)}`,
    );
  if (has_scopes)
    facts.push(
      `${totals.total_error_ns ? "~" : ""}${showTime(totals.total_ns)} in scopes`,
      `${showTime(totals.idle_ns)} idle`,
    );
  document.title = `${who} · ringprof`;
  return [make("b", {}, who), make("span", { class: "faint" }, ` · ${facts.join(" · ")}`)];
}

function show() {
  if (isDragging || !(embedded || pageFeed.isCurrent)) return;
  const loaded = embedded ? loadFromFile(embedded) : pageFeed.data;
  const windows = embedded ? trendFromFile(embedded) : trendFeed.isCurrent ? trendFeed.data : null;
  const hasData = Boolean(loaded?.page.ps.processes.length);
  const hasView = viewName() === "hosts" ? Boolean(loaded?.processes.length) : hasData;
  showNotices(loaded, pageFeed.error);
  showTargets(loaded?.processes ?? knownProcesses, loaded?.page.ps.processes ?? []);
  showRange(loaded?.page);
  for (const name of Object.keys(views))
    byId(`view-${name}`).hidden = name !== viewName() || !hasView;
  byId("overview").hidden = isOfThePresent() || !(hasData || hasRange());
  fill("summary", ...(loaded && hasData ? summarise(loaded.page) : []));
  if ((embedded || trendFeed.isCurrent) && !byId("overview").hidden)
    fill(
      "strip",
      windows?.length ? overviewChart(windows, byId("strip").clientWidth, loaded) : null,
    );
  byId("downloads").hidden = !hasData;
  if (loaded && hasData && !embedded) showDownloads(loaded);
  if (loaded && hasView) views[viewName()][2](loaded, windows);
  if (loaded && hasView) revealChanges();
  followScrolling();
}

function update() {
  forgetTyping();
  showControls();
  if (!embedded) followState();
  show();
}

function wireTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  /** @type {(isDark: boolean) => void} */
  const apply = (isDark) => {
    document.documentElement.classList.toggle("dark", isDark);
    byId("theme").textContent = isDark ? "Light" : "Dark";
    show();
  };
  const follow = () => apply(stored("theme") ? stored("theme") === "dark" : system.matches);
  const toggle = () => {
    const isDark = !document.documentElement.classList.contains("dark");
    stored("theme", isDark === system.matches ? null : isDark ? "dark" : "light");
    apply(isDark);
  };
  system.addEventListener("change", follow);
  on("theme", toggle, "click");
  follow();
}

function wireSearch() {
  let timer = 0;
  const take = () => {
    const left = viewName() === "profile" ? {} : { call: undefined, thread: undefined };
    go({ search: byId("search").value || undefined, ...left }, true);
  };
  const onInput = () => {
    clearTimeout(timer);
    if (embedded || !["slow", "now"].includes(viewName())) take();
    else timer = setTimeout(take, TYPING_MS);
  };
  on("search", onInput, "input");
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    byId("search").focus();
  });
}

function wireControls() {
  on("target", ({ value }) => go({ ...ANEW, target: value || undefined, source: undefined }));
  on("source", ({ value }) => go({ ...ANEW, source: value, sort: undefined }));
  for (const key of ["threads", "callers"])
    on(key, ({ checked }) => go({ [key]: checked ? "1" : undefined, zoom: undefined }));
  on("idle", ({ checked }) => go({ idle: checked ? "1" : undefined }));
  on("unzoom", () => go({ zoom: undefined }), "click");
  on("pause", (button) => button.setAttribute("aria-pressed", String(!isPaused())), "click");
  const logIn = () => {
    stored("token", byId("token").value.trim());
    pageFeed.reload();
    trendFeed.reload();
  };
  on("login", logIn, "submit");
  addEventListener(
    "keydown",
    ({ key }) => key === "Escape" && byId("downloads").removeAttribute("open"),
  );
  addEventListener("click", (event) => {
    if (!(event.target instanceof Element && event.target.closest("summary")))
      byId("downloads").removeAttribute("open");
  });
}

function start() {
  document.body.classList.toggle("file", Boolean(embedded));
  keepToken();
  readState();
  wireRange();
  wireSearch();
  wireControls();
  addEventListener("resize", show);
  addEventListener("hashchange", () => {
    readState();
    update();
  });
  /* Selected text has been held as it was. */
  document.addEventListener("selectionchange", () => {
    const wasSelected = Boolean(selectedRange);
    noteSelection();
    if (wasSelected && !selectedRange) setTimeout(show);
  });
  wireTheme();
  if (!embedded) setInterval(showDataAge, AGE_TICK_MS);
  update();
}

start();
