/* What a process is inside now, or was when it died. */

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
