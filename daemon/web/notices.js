/* What stands above every view: trouble, deaths and exits; and the age of old numbers. */

const MOST_DEATHS = 3;
/* With all live processes in view, a death is told for this long. */
const NEWS_MS = 3600000;
/* Numbers are old, and the daemon is late, after that long. */
const OLD_MS = 5000;
const LATE_MS = 3000;
const AGE_TICK_MS = 500;

/** @param {Loaded | null} loaded @param {Error | null} error */
function troubleOf(loaded, error) {
  if (error instanceof Refusal && error.code === "no_token")
    return "The daemon has another token now. Open the link that it printed, or give the text of `http.token` from its state folder.";
  if (error instanceof Refusal) return error.message[0].toUpperCase() + error.message.slice(1);
  if (error)
    return "Cut off from the daemon. Check that `ringprofd --http` is running; this page keeps trying.";
  if (loaded?.gap) return loaded.gap;
  if (embedded && !loaded?.page.ps.processes.length) return "This file has no such process.";
  if (loaded && !loaded.processes.length && !loaded.page.ps.processes.length) {
    return "No process is attached. Start a program that links libringprof; if one is running, `ringprof doctor PID` says why it is missing. For those that ran before this daemon, choose a range of time.";
  }
  if (loaded && !loaded.page.ps.processes.length && viewName() !== "hosts")
    return "No process is running. Choose one that has ended, above or under Hosts.";
  const missing = loaded?.page.totals.missing_processes;
  if (missing)
    return `The calls of ${counted(missing, "process")} are missing: the daemon was stopped or killed, or past one of its caps.`;
  if (loaded?.page.totals.stale)
    return "A process gave no consistent answer within a second, so calls may be missing.";
  return loaded?.page.warnings?.[0]?.message ?? "";
}

/** Of the target, the latest first. @param {Loaded} loaded @param {(ms: number) => boolean} isWanted */
function endsOf({ page, processes }, isWanted, ending = "died") {
  const all = new Map(
    [...page.ps.processes, ...processes].map((process) => [
      `${process.pid} ${process.started}`,
      process,
    ]),
  );
  return [...all.values()]
    .filter(({ pid, name }) =>
      [undefined, String(pid), name, `name:${name}`].includes(state.target),
    )
    .filter(({ state, time }) => state === ending && isWanted(Date.parse(time)))
    .sort((a, b) => b.time.localeCompare(a.time));
}

/** @param {Process} process */
function deathLine(process) {
  const signal = process.crash?.signal ?? process.exit_signal;
  const who = `${showName(process.name)}, pid ${process.pid},`;
  return make(
    "p",
    {},
    make(
      "b",
      {},
      `${who} died at ${showMoment(process.time)}${signal ? `, of ${showSignal(signal)}` : ""}. `,
    ),
    hostLink(process, "Its last moments", "now"),
  );
}

/** @param {Loaded | null} loaded */
function showDeaths(loaded) {
  const from =
    Date.parse(loaded?.page.from ?? "") || (state.target || embedded ? 0 : Date.now() - NEWS_MS);
  const end = viewName() === "now" ? undefined : (state.to ?? embedded?.to);
  const to = Date.parse(end ?? "") + 2000 || Infinity;
  const isInView =
    viewName() === "hosts" ||
    (viewName() === "now" && state.target && loaded?.page.ps.processes.length === 1);
  const deaths = loaded && !isInView ? endsOf(loaded, (ms) => ms >= from && ms <= to) : [];
  const all = make(
    "a",
    { href: linkTo({ view: "hosts", search: "died" }) },
    `${MOST_DEATHS} of ${showCount(deaths.length)} deaths`,
  );
  fillOrHide(
    "deaths",
    ...deaths.slice(0, MOST_DEATHS).map(deathLine),
    deaths.length > MOST_DEATHS && make("p", {}, all),
  );
}

/** Of the processes in view. The summary tells of a lone one's, unless it has a range to tell of. @param {Loaded | null} loaded */
function showExits(loaded) {
  if (!loaded || isOfThePresent()) return fillOrHide("exits");
  const { ps, from } = loaded.page;
  const exits = endsOf({ ...loaded, processes: [] }, () => true, "exited");
  const [last] = exits;
  if (!last || (ps.processes.length === 1 && last.pid && !from)) return fillOrHide("exits");
  const count = exits.reduce((sum, process) => sum + process.processes, 0);
  const who = `${showName(last.name)}${last.pid ? `, pid ${last.pid},` : ""}`;
  const runs = loaded.processes.some((process) => isRunning(process) && process.name === last.name);
  fillOrHide(
    "exits",
    `${who} ${last.missing_processes ? "was last seen" : "exited"} at ${showMoment(last.time)}${count > 1 ? `, the last of ${showCount(count)} that ended` : ""}.`,
    !runs && !embedded && " No process of that name is running.",
  );
}

function showDataAge() {
  const { data, error, loadedAt, askedAt } = pageFeed;
  /** @type {(ms: number) => string} */
  const since = (ms) => {
    const seconds = Math.floor((Date.now() - ms) / 1000);
    return seconds < 100 ? `${seconds} s` : showTime(seconds * 1e9);
  };
  const isLate = askedAt > 0 && Date.now() - askedAt > LATE_MS;
  const isFinal = data && pageFeed.isCurrent && isOver(data.page);
  const isOld =
    data && !isFinal && (isLate || error || isPaused() || Date.now() - loadedAt > OLD_MS);
  const parts = [
    isPaused() && "Paused.",
    isLate && `The daemon has not answered for ${since(askedAt)}.`,
    isOld && `These numbers are ${since(loadedAt)} old.`,
  ];
  fillOrHide("age", parts.filter(Boolean).join(" "));
  document.body.classList.toggle("cut-off", isLate || Boolean(error && data));
}

/** @param {Loaded | null} loaded @param {Error | null} error */
function showNotices(loaded, error) {
  const trouble = troubleOf(loaded, error);
  fillOrHide("trouble", trouble && advice(trouble, ""));
  byId("login").hidden = !(error instanceof Refusal && error.code === "no_token");
  showDeaths(loaded);
  showExits(loaded);
  showDataAge();
}
