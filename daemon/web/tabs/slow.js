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
    make("td", { class: "text name" }, indented(event.name, event.depth), thread || null),
    make("td", {}, showTook(event)),
    make("td", { class: "faint" }, showTime(event.usual_ns)),
    make("td", { class: "track" }, bar),
  );
}

/** @param {string} text */
function groupRow(text) {
  return make("tr", { class: "group" }, make("td", { colspan: 4 }, text));
}

/** @param {Frame} frame */
function showFrame(frame) {
  const name = frame.function ?? `${frame.module ?? "?"}+0x${frame.offset?.toString(16)}`;
  return showName(frame.file ? `${name}  ${frame.file.split("/").pop()}:${frame.line}` : name);
}

/** @param {string} subject @param {Look} look */
function showLook(subject, { stack, wait, cut_short }) {
  if (!stack && !wait) return false;
  const what = wait && [wait.kind, wait.syscall, wait.path].filter(Boolean).join(", ");
  const frames = (stack ?? []).map(showFrame).reverse();
  return make(
    "div",
    { class: "scroll look" },
    make("p", {}, what ? `${subject} waited (${showName(what)}):` : `${subject} ran here:`),
    make("pre", {}, [...frames, ...(cut_short ? ["(cut short)"] : [])].join("\n")),
  );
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
  if (call.tag) facts.push(`tag ${showName(call.tag)}`);
  if (call.blocked_ns !== null)
    facts.push(`blocked ${showTime(call.blocked_ns)}`, `preempted ${showTime(call.preempted_ns)}`);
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
    showLook("It mostly", call),
    call.holder &&
      showLook(`The holder, ${showName(call.holder.name)} ${call.holder.tid},`, call.holder),
    call.meanwhile?.length === 0 && advice("No other thread was in a long call meanwhile.", "note"),
  );
}

/** @param {Loaded} loaded */
function showSlow({ page }) {
  const search = state.search?.toLowerCase() ?? "";
  const calls = (page.slow?.calls ?? []).filter((call) =>
    `${call.name} ${call.tag ?? ""}`.toLowerCase().includes(search),
  );
  const chosen = calls.find((call) => callKey(call) === state.call) ?? calls[0];
  /** @type {Column<SlowCall>[]} */
  const columns = [
    {
      title: "Call",
      style: "text name",
      cell: (call) => [textButton(callKey(call), showName(call.name)), kindBadge(call.kind)],
    },
    { title: "Took", cell: showTook },
    { title: "When", cell: (call) => showMoment(call.time) },
    calls.some((call) => call.tag)
      ? { title: "Tag", style: "text name", cell: (call) => call.tag && showName(call.tag) }
      : { title: "", cell: () => "" },
  ];
  const filter =
    search &&
    make(
      "div",
      { class: "bar" },
      `Only “${state.search}”`,
      textButton("all", "Show all", () => go({ search: undefined })),
    );
  const rows = table(columns, calls, {
    pick: (call) => go({ call: callKey(call) }),
    style: (call) => (call === chosen ? "chosen" : ""),
  });
  fill(
    "calls",
    filter,
    chosen
      ? rows
      : advice("No such call has ended in this time. Choose a longer range, or another process."),
  );
  byId("timeline").hidden = !chosen;
  if (chosen) showTimeline(chosen);
}
