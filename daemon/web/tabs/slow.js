/* The slowest calls, each as a timeline with the other threads beside it. */

/** @param {SlowCall} call */
function callKey(call) {
  return `${call.time} ${call.tid} ${call.duration_ns}`;
}

/** @param {{ duration_ns: number, untimed: boolean, approximate: boolean, open?: boolean }} call */
function showTook(call) {
  const mark = call.approximate && !call.open ? "~" : call.untimed || call.open ? "≥ " : "";
  return mark + showTime(call.duration_ns);
}

/** @param {SlowCall} call @param {CallEvent} event @param {string} style */
function timelineRow(call, event, style) {
  const [from, to] = [event.start_ns, event.start_ns + event.duration_ns].map(
    (ns) => 100 * Math.min(Math.max(ns / (call.duration_ns || 1), 0), 1),
  );
  const bar = make("i", {
    title: `From ${event.start_ns < 0 ? "−" : "+"}${showTime(Math.abs(event.start_ns))}`,
  });
  bar.style.left = `min(${from}%, 100% - 2px)`;
  bar.style.width = `${to - from}%`;
  const thread =
    call.kind === "span" &&
    event.depth === 1 &&
    event.tid &&
    make("span", { class: "badge" }, `on ${event.tid}`);
  return make(
    "tr",
    { class: style },
    make(
      "td",
      { class: "text name" },
      make("div", {}, nameLabel(event.name, event.depth), thread || null),
    ),
    make("td", {}, showTook(event)),
    make("td", { class: "faint" }, showTime(event.usual_ns)),
    make("td", { class: "track" }, bar),
  );
}

/** @param {string} text */
function groupRow(text) {
  return make("tr", { class: "group" }, make("td", { colspan: 4 }, text));
}

/** @param {SlowCall} call */
function causeParts(call) {
  const { wait, holder } = call;
  const doing = holder?.wait ? `waiting ${waitInWords(holder.wait)}` : "running";
  return [
    (wait || call.stack) &&
      lookPart(wait ? `It waited ${waitInWords(wait)}` : "It mostly ran here", call),
    holder
      ? lookPart(
          `${holderTitle(wait)} ${showName(holder.name)} ${holder.tid}, which was ${doing}`,
          holder,
        )
      : wait?.holder_tid
        ? make("h3", {}, `${holderTitle(wait)} thread ${wait.holder_tid}`)
        : null,
  ];
}

/** @param {SlowCall} call */
function showTimeline(call) {
  const rows = [{ ...call, depth: 0, start_ns: 0, open: false }, ...call.events].map((event, i) =>
    timelineRow(call, event, call.cause === i - 1 ? "cause" : ""),
  );
  if (call.omitted_calls) {
    const cells = [
      `${showCount(call.omitted_calls)} shorter calls`,
      showTime(call.omitted_ns),
      "",
      "",
    ];
    rows.push(
      make(
        "tr",
        { class: "faint" },
        ...cells.map((text, i) => make("td", { class: !i && "text" }, text)),
      ),
    );
  }
  for (const lane of call.meanwhile ?? []) {
    rows.push(
      groupRow(`Meanwhile, ${showName(lane.name)} ${lane.tid}`),
      ...lane.events.map((event) => timelineRow(call, event, "other")),
    );
  }
  const facts = [
    showMoment(call.time, 23),
    `${showName(call.thread)} ${call.tid}`,
    `pid ${call.pid}`,
  ];
  if (call.tag) facts.push(`tag ${showTag(call)}`);
  const rough = call.estimated ? "~" : "";
  if (call.blocked_ns !== null)
    facts.push(
      `blocked ${rough}${showTime(call.blocked_ns)}`,
      `preempted ${rough}${showTime(call.preempted_ns)}`,
    );
  const titles = ["Scope", "Took", "Usual", showTime(call.duration_ns)].map((text, i) =>
    make("th", { class: !i && "text" }, text),
  );
  fill(
    "timeline",
    make("h2", {}, `${showName(call.name)} took ${showTook(call)}`),
    make("p", { class: "faint" }, facts.join(" · ")),
    make(
      "div",
      { class: "scroll" },
      make("table", {}, make("thead", {}, make("tr", {}, ...titles)), make("tbody", {}, ...rows)),
    ),
    ...causeParts(call),
    call.meanwhile?.length === 0 && advice("No other thread was in a long call meanwhile.", "note"),
  );
}

/** The one that the link names. @param {Stalls} stalls */
function findCall({ calls, linked }) {
  return [...calls, ...linked].find((call) => callKey(call) === state.call);
}

/** @param {Loaded} loaded */
function showSlow({ page: { stalls } }) {
  if (!stalls) return;
  const { calls, omitted, repeats } = stalls;
  const chosen = state.call ? findCall(stalls) : calls[0];
  /** @type {Column<SlowCall>[]} */
  const columns = [
    {
      title: "Call",
      style: "text name lines",
      cell: (call) => [nameButton(call.name), kindBadge(call.kind), tagLabel(call)],
    },
    { title: "Took", cell: showTook },
    { title: "When", cell: (call) => showMoment(call.time) },
  ];
  const rows = table("calls", columns, calls, {
    noun: "call",
    omitted,
    key: callKey,
    pick: (call) => go({ call: callKey(call) }),
    style: (call) => (chosen && callKey(call) === callKey(chosen) ? "chosen" : ""),
  });
  const none = searchText()
    ? "None of the calls that are kept has that in its name or tag. Each name keeps only its slowest, and Now has those that are still open."
    : "No timed call has ended in this time.";
  fill(
    "calls",
    calls.length ? rows : advice(none),
    repeats > 0 &&
      advice(
        `Not listed: ${counted(repeats, "call")} around or inside the same stalls. A search for their names finds them.`,
        "note",
      ),
  );
  const gone = `The call that this link names, of ${showName(state.call?.split(" ")[0] ?? "")}, is not among those that are kept for this process and range.`;
  if (chosen) showTimeline(chosen);
  else fill("timeline", make("p", { class: "empty" }, gone));
  byId("timeline").hidden = !chosen && !state.call;
}
