/* The processes and their health; and what one is inside now, or was when it died. */

/** @param {Process} process */
function isRunning(process) {
  return process.state === "live" || process.state === "stale";
}

/** @param {Process} process */
function targetOf(process) {
  return String(process.pid ?? process.name);
}

/** @param {Process} process */
function hostLink(process) {
  const died = process.state === "died";
  const anew = {
    zoom: undefined,
    scope: undefined,
    call: undefined,
    last: undefined,
    from: undefined,
    to: undefined,
  };
  const href = linkTo({
    ...anew,
    target: embedded ? undefined : targetOf(process),
    view: died ? "now" : undefined,
  });
  return make(
    "a",
    { href, "data-key": targetOf(process) },
    showName(process.name),
    died && " · last moments",
  );
}

/** @param {Loaded} loaded */
function showHosts({ processes }) {
  /** @type {Record<string, string>} */
  const tones = { live: "good", stale: "bad", died: "bad", exited: "faint" };
  /** @type {(show: (process: Process) => string) => (process: Process) => string} */
  const ifRunning = (show) => (process) => (isRunning(process) ? show(process) : "–");
  /** @type {Column<Process>[]} */
  const columns = [
    { title: "Pid", cell: (process) => String(process.pid ?? `${process.processes} ended`) },
    { title: "Name", style: "text", cell: hostLink },
    {
      title: "State",
      style: "text",
      cell: (process) => make("span", { class: tones[process.state] }, `● ${process.state}`),
    },
    {
      title: "Up",
      cell: (process) => showTime((Date.parse(process.time) - Date.parse(process.started)) * 1e6),
    },
    { title: "Threads", cell: ifRunning((process) => showCount(process.threads)) },
    { title: "Memory", cell: ifRunning((process) => showBytes(process.memory_bytes)) },
    { title: "Cost", cell: ifRunning((process) => showShare(process.cost_ppm, 1e6)) },
    { title: "Budget", cell: ifRunning((process) => process.budget) },
    {
      title: "Sampling",
      cell: ifRunning((process) => (process.sample ? `${process.sample} Hz` : "off")),
    },
    {
      title: "Health",
      style: "text prose",
      cell: (process) =>
        process.warnings.length
          ? process.warnings.map((warning) => advice(warning.message, "bad"))
          : "Nothing amiss",
    },
  ];
  const order = ["died", "stale", "live", "exited"];
  fill(
    "hosts",
    table(
      columns,
      [...processes].sort((a, b) => order.indexOf(a.state) - order.indexOf(b.state)),
    ),
  );
}

/** @typedef {{ thread: string, name: string, depth: number, kind?: string, first: string, second?: string }} MomentRow */

/** @param {MomentRow[]} rows @param {string[]} titles */
function momentsTable(rows, titles) {
  /** @type {(Column<MomentRow> | false)[]} */
  const columns = [
    { title: "Thread", style: "text", cell: (row) => row.thread },
    {
      title: "Scope",
      style: "text name",
      cell: (row) => [indented(row.name, row.depth), kindBadge(row.kind)],
    },
    { title: titles[0], cell: (row) => row.first },
    titles.length > 1 && { title: titles[1], cell: (row) => row.second },
  ];
  return rows.length ? table(columns, rows) : advice("No live thread has entered a scope.");
}

/** @param {Loaded} loaded */
function showNow({ page }) {
  /** @type {(thread: { name: string, tid: number }, index: number) => string} */
  const label = (thread, index) => (index ? "" : `${showName(thread.name)} ${thread.tid}`);
  /** @type {OpenCall} */
  const outside = { name: "(no scope)", age_ns: null };
  /** @type {(call: OpenCall) => string} */
  const tagged = (call) => (call.tag ? `${call.name} · ${call.tag}` : call.name);
  const inside = (page.now?.threads ?? []).flatMap((thread) =>
    (thread.open.length ? thread.open : [outside]).map((call, i) => ({
      ...call,
      name: tagged(call),
      thread: label(thread, i),
      depth: i,
      first: (call.approximate ? "~" : "") + showTime(call.age_ns),
    })),
  );
  const spans = (page.now?.spans ?? []).map((span) => ({
    thread: "",
    name: tagged(span),
    kind: "span",
    depth: 0,
    first: showTime(span.age_ns),
  }));
  const recent = (page.recent?.threads ?? []).flatMap((thread) =>
    thread.events.map((event, i) => ({
      ...event,
      thread: label(thread, i),
      first: showTime(event.age_ns),
      second: showTook(event),
    })),
  );
  const { processes } = page.ps;
  const died = processes.length === 1 && processes[0].state === "died";
  const title = died
    ? `When it died, at ${showMoment(processes[0].time)}`
    : "What each thread is inside";
  const why = died && processes[0].warnings.map((warning) => advice(warning.message, "bad"));
  fill(
    "inside",
    make("h2", {}, title),
    ...(why || []),
    momentsTable([...inside, ...spans], ["For"]),
  );
  fill("recent", make("h2", {}, "Last calls"), momentsTable(recent, ["Ago", "Took"]));
}
