/* The menu of exports. */

/** A link cannot carry the token. @param {string} link @param {string} stem */
async function download(link, stem) {
  const response = await request(link);
  const ending = /filename="ringprof(.*)"/.exec(
    response.headers.get("Content-Disposition") ?? "",
  )?.[1];
  const href = URL.createObjectURL(await response.blob());
  make("a", { href, download: stem + ending }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

/** As in memcached-4120-cpu-20260301-123045, by the end of the time that it covers. @param {PageData} page @param {string} what */
function fileStem({ ps: { processes }, to }, what) {
  const names = new Set(processes.map(({ name }) => name));
  const parts = [
    names.size === 1 ? processes[0].name.replace(/[^\p{L}\p{N}_-]+/gu, "_") : "all",
    processes.length === 1 && processes[0].pid,
    what,
    localTime(to ?? lastMoment(processes))
      .slice(0, 19)
      .replace(/[-:]/g, "")
      .replace("T", "-"),
  ];
  return parts.filter(Boolean).join("-");
}

/** Of the range that is shown, which the history may widen; or else of the present. It is named by what it has. @param {PageData} page @param {Record<string, string | undefined>} fields @param {string} what */
async function downloadAnew({ from, to }, fields, what) {
  /* A window's edges are rounded to milliseconds, so these lie just inside them. */
  const range = from &&
    to && {
      from: new Date(Date.parse(from) + 1).toISOString(),
      to: new Date(Math.max(Date.parse(to) - 1, Date.parse(from) + 2)).toISOString(),
    };
  const asked = { target: state.target, ...range };
  const covered = await ask("page", { ...asked, parts: "ps" });
  return download(apiLink("export", { ...fields, ...asked }), fileStem(covered, what));
}

/** The very numbers that are shown, for as long as the daemon has kept them. @param {Loaded} loaded @param {Record<string, string | undefined>} fields @param {string} what */
async function downloadShown({ page, kept }, fields, what) {
  try {
    if (kept)
      return await download(
        apiLink("export", { ...fields, target: state.target, ...kept }),
        fileStem(page, what),
      );
  } catch (error) {
    if (!(error instanceof Refusal && error.code === "no_history")) throw error;
  }
  return downloadAnew(page, fields, what);
}

/** Stacks are those of the source in view, and the menu says which. @param {Loaded} loaded */
function showDownloads(loaded) {
  const { page } = loaded;
  const source = viewName() === "profile" ? sourceName() : defaultSource;
  const kind = sampleKinds(page).find((at) => at.source === source);
  const isByThread = viewName() === "profile" && flameKey(page).endsWith("_by_thread");
  /** @type {(format: string, text: string, start: () => Promise<void>) => HTMLElement} */
  const item = (format, text, start) =>
    textButton(format, text, () => start().catch((error) => alert(troubleOf(null, error))));
  const ofSource = {
    ...sourceFields(source),
    idle: kind ? undefined : state.idle,
    threads: isByThread ? "true" : undefined,
  };
  const what = (kind?.name ?? "scopes") + (isByThread ? "-by-thread" : "");
  /** @type {(format: string, text: string) => HTMLElement} */
  const stacks = (format, text) =>
    item(format, text, () => downloadShown(loaded, { format, ...ofSource }, what));
  /** The page has not loaded all that these hold. @type {(format: string, text: string) => HTMLElement} */
  const whole = (format, text) => item(format, text, () => downloadAnew(page, { format }, ""));
  const hasStacks = kind ? kind.exists : page.has_scopes;
  fill(
    "formats",
    hasStacks && make("h3", {}, sourceTitle(kind), isByThread && ", by thread"),
    hasStacks && stacks("pprof", "pprof"),
    hasStacks && stacks("speedscope", "speedscope"),
    hasStacks && stacks("folded", "Folded stacks"),
    make(
      "h3",
      {},
      page.from ? "The whole profile of this range" : "The whole profile, as it is now",
    ),
    whole("html", "This page, as one file"),
    whole("trace", "Trace JSON"),
    whole("prometheus", "Prometheus text"),
  );
}
